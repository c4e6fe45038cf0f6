"""ImageNet-1k in its usual layouts, and Imagenette."""

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import TEST, TRAIN, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import has_image_suffix, list_folder
from hcep_core.datasets.named.layouts import columns, find, search
from hcep_core.errors import HcepError
from hcep_core.hierarchy.wordnet import is_wnid


def read_imagenet(root: Path) -> Dataset:
    """Training images in wnid folders or wnid tars. The validation images become the test split."""
    train = find(root, "train/n????????*").parent
    entries: list[tuple[str, str, int, Callable[[], bytes]]] = []
    for place in sorted(path for path in train.iterdir() if is_wnid(path.stem)):
        entries += [(f"train/{place.stem}/{name}", place.stem, TRAIN, read) for name, read in _images_in(place)]
    if (val := train.parent / "val").is_dir():
        images = _images_in(val)
        flat = [name for name, _ in images if "/" not in name]
        wnids = _flat_labels(root, flat, sorted({entry[1] for entry in entries})) if flat else {}
        entries += [(f"val/{name}", wnids.get(name) or name.split("/")[0], TEST, read) for name, read in images]
    files, labels, split, readers = zip(*entries, strict=True)
    return labelled(labels, split, files, read=lambda n: readers[n]())


def _images_in(place: Path) -> list[tuple[str, Callable[[], bytes]]]:
    if place.is_dir():
        return [(n, partial(read_image_file, place / n)) for n in list_folder(place).names if has_image_suffix(n)]
    with tarfile.open(place, "r:") as archive:
        members = sorted((m.name, m.offset_data, m.size) for m in archive if m.isfile() and has_image_suffix(m.name))
    return [(name, partial(_read_span, place, start, size)) for name, start, size in members]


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
        from scipy.io import loadmat

        synsets = loadmat(truth.with_name("meta.mat"), squeeze_me=True)["synsets"]
        by_id = {int(synset[0]): str(synset[1]) for synset in synsets}  # these ids are not in wnid order
        ids = columns(truth)
        return {name: by_id[int(ids[int(Path(name).stem[-8:]) - 1][0])] for name in names}
    if listed := search(root, "val.txt"):
        indices = dict(columns(listed))
        return {name: wnids[int(indices[name])] for name in names}
    raise HcepError(
        "The validation images are in one folder, with no labels. Put the devkit, val.txt or "
        f"LOC_val_solution.csv under '{root}'."
    )
