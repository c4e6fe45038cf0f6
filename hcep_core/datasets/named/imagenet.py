"""ImageNet-1k in its usual layouts, and Imagenette."""

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import TEST, TRAIN, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import has_image_suffix, list_folder
from hcep_core.datasets.named.layouts import columns, find, search
from hcep_core.errors import HcepError
from hcep_core.hierarchy.wordnet import is_wnid


class _Image(NamedTuple):
    file: str
    wnid: str
    split: int
    read: Callable[[], bytes]


def read_imagenet(root: Path) -> Dataset:
    """Training images in wnid folders or wnid tars. The validation images become the test split."""
    train = find(root, "train/n????????*").parent
    images = _training_images(train)
    val = train.parent / "val"
    if val.is_dir():
        images += _validation_images(root, val, sorted({image.wnid for image in images}))
    files, labels, split, readers = zip(*images, strict=True)
    return labelled(labels, split, files, read=lambda number: readers[number]())


def _training_images(train: Path) -> list[_Image]:
    images = []
    for place in sorted(path for path in train.iterdir() if is_wnid(path.stem)):
        for name, read in _images_in(place):
            images.append(_Image(f"train/{place.stem}/{name}", place.stem, TRAIN, read))
    return images


def _validation_images(root: Path, val: Path, wnids: list[str]) -> list[_Image]:
    """In wnid folders, or in one flat folder with their labels elsewhere."""
    found = _images_in(val)
    flat = [name for name, _ in found if "/" not in name]
    listed = _flat_labels(root, flat, wnids) if flat else {}
    return [_Image(f"val/{name}", listed.get(name) or name.split("/")[0], TEST, read) for name, read in found]


def _images_in(place: Path) -> list[tuple[str, Callable[[], bytes]]]:
    """Each image of a folder or a tar, with what reads it."""
    if place.is_dir():
        names = [name for name in list_folder(place).names if has_image_suffix(name)]
        return [(name, partial(read_image_file, place / name)) for name in names]
    with tarfile.open(place, "r:") as archive:
        members = [member for member in archive if member.isfile() and has_image_suffix(member.name)]
    members.sort(key=lambda member: member.name)
    return [(member.name, partial(_read_span, place, member.offset_data, member.size)) for member in members]


def _read_span(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _flat_labels(root: Path, names: list[str], wnids: list[str]) -> dict[str, str]:
    """From Kaggle's solution file, the devkit, or Caffe's list."""
    if solution := search(root, "LOC_val_solution.csv"):
        by_stem = dict(row[0].split(",") for row in columns(solution)[1:])
        return {name: by_stem[Path(name).stem] for name in names}
    if truth := search(root, "ILSVRC2012_validation_ground_truth.txt"):
        return _devkit_labels(truth, names)
    if listed := search(root, "val.txt"):
        indices = dict(columns(listed))
        return {name: wnids[int(indices[name])] for name in names}
    raise HcepError(
        "The validation images are in one folder, with no labels. Put the devkit, val.txt or "
        f"LOC_val_solution.csv under '{root}'."
    )


def _devkit_labels(truth: Path, names: list[str]) -> dict[str, str]:
    """Line k of ``truth`` holds the class id of the image whose name ends in k."""
    from scipy.io import loadmat

    synsets = loadmat(truth.with_name("meta.mat"), squeeze_me=True)["synsets"]
    wnid_of = {int(synset[0]): str(synset[1]) for synset in synsets}  # these ids are not in wnid order
    ids = [row[0] for row in columns(truth)]
    labels = {}
    for name in names:
        line = int(Path(name).stem[-8:])
        labels[name] = wnid_of[int(ids[line - 1])]
    return labels
