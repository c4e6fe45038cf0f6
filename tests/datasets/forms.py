"""24 images in four classes, to be saved in the forms that people use."""

import io

from hcep_core.datasets.dataset import SPLITS
from tests.samples import image_bytes

ALL = range(24)
NAMES = ["apple", "pear", "bus", "tank"]
WNIDS = ["n07742313", "n07753592", "n04146614", "n04389033"]
IMAGES = [image_bytes((60 * (n // 6), 90, 200 - 50 * (n // 6)), n) for n in ALL]
LABEL = [NAMES[n // 6] for n in ALL]
GROUP = ["fruit" if n < 12 else "vehicle" for n in ALL]
PATH = [f"{GROUP[n]}/{LABEL[n]}" for n in ALL]
NUMBER = [str(n // 6) for n in ALL]
SPLIT = ["train", "train", "train", "train", "val", "test"] * 4
HALVES = ["train" if split == "train" else "test" for split in SPLIT]
PARTS = {split: [n for n in ALL if SPLIT[n] == split] for split in SPLITS}
TRAINING = PARTS["train"]
OTHERS = [n for n in ALL if n not in TRAINING]


def fill(pattern, n, **more):
    columns = {"label": LABEL, "group": GROUP, "split": SPLIT, "half": HALVES, "number": NUMBER} | more
    return pattern.format(n=n, wnid=WNIDS[n // 6], **{name: cells[n] for name, cells in columns.items()})


def images(pattern, which=ALL, **more):
    return {fill(pattern, n, **more): IMAGES[n] for n in which}


def table(header, row, which=ALL, **more):
    return "\n".join([*filter(None, [header]), *(fill(row, n, **more) for n in which), ""])


def flat(header, row, **more):
    """Images in one folder, and a table whose first column names them."""
    return images("images/{n}.png") | {"labels.csv": table(f"file,{header}", "images/{n}.png," + row, **more)}


def saved(save, *array, **arrays):
    buffer = io.BytesIO()
    save(buffer, *array, **arrays)
    return buffer.getvalue()


def numbers(dataset):
    """Which image each row is, by its content."""
    return [IMAGES.index(dataset.read(number)) for number in dataset.numbers.tolist()]


def labels(dataset):
    classes = [*dataset.tree.classes, None]
    return {n: classes[label] for n, label in zip(numbers(dataset), dataset.labels, strict=True)}


def splits(dataset):
    return {n: [*SPLITS, None][split] for n, split in zip(numbers(dataset), dataset.split, strict=True)}


def of(values, which=ALL):
    return {n: values[n] for n in which}
