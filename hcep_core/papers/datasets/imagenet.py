"""ImageNet-1k in its usual layouts, and Imagenette."""

import io
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import TEST, TRAIN, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import has_image_suffix, list_folder
from hcep_core.hierarchy.wordnet import is_wnid
from hcep_core.papers.datasets.downloads import columns, find, search
from hcep_core.runtime.errors import HcepError

_WNID = "n" + "[0-9]" * 8
_TRAIN_TAR = "*img_train.tar"
_SOLUTION = "LOC_val_solution.csv"
_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


class _Image(NamedTuple):
    file: str
    wnid: str
    split: int
    read: Callable[[], bytes]


def is_readable(copy: Path) -> bool:
    """The official tar of tars takes 140 GB, so it is read where it lies."""
    return copy.is_dir() or copy.match(_TRAIN_TAR)


def read_imagenet(root: Path) -> Dataset:
    """Training images in wnid folders, wnid tars or a tar of those. The validation images become the test split."""
    train = _find_training(root)
    if root.is_file():
        root = root.parent
    images = _training_images(train)
    beside = [train.parent / "val", *sorted((root if train == root else train.parent).glob("*img_val*"))]
    if val := next((place for place in beside if place.is_dir() or place.suffix == ".tar"), None):
        images += _validation_images(root, val, sorted({image.wnid for image in images}))
    files, labels, split, readers = zip(*images, strict=True)
    return labelled(labels, split, files, read=lambda number: readers[number]())


def _find_training(root: Path) -> Path:
    """Kaggle has the same folders twice, once with annotations."""
    if root.is_file():
        return root
    for pattern in (f"*train*/{_WNID}*", _TRAIN_TAR, f"{_WNID}.tar"):
        if found := search(root, pattern, lambda path: "Annotations" not in path.relative_to(root).parts):
            return found if pattern == _TRAIN_TAR else found.parent
    return find(root, f"train/{_WNID}")


def _training_images(train: Path) -> list[_Image]:
    if train.is_dir():
        classes = {place.stem: _images_in(place) for place in sorted(train.iterdir()) if is_wnid(place.stem)}
    else:
        with tarfile.open(train, "r:") as archive:
            tars = {Path(member.name).stem: member.offset_data for member in archive}
        classes = {wnid: _images_in(train, tars[wnid]) for wnid in sorted(filter(is_wnid, tars))}
    return [_Image(f"train/{wnid}/{name}", wnid, TRAIN, read) for wnid, own in classes.items() for name, read in own]


def _validation_images(root: Path, val: Path, wnids: list[str]) -> list[_Image]:
    """In wnid folders, or all together with their labels elsewhere."""
    found = _images_in(val)
    flat = [name for name, _ in found if "/" not in name]
    listed = _flat_labels(root, flat, wnids) if flat else {}
    return [_Image(f"val/{name}", listed.get(name) or name.split("/")[0], TEST, read) for name, read in found]


def _images_in(place: Path, start: int = 0) -> list[tuple[str, Callable[[], bytes]]]:
    """Each image of a folder, or of the tar that begins ``start`` bytes into a file, with what reads it."""
    if place.is_dir():
        names = [name for name in list_folder(place).names if has_image_suffix(name)]
        return [(name, partial(read_image_file, place / name)) for name in names]
    with place.open("rb") as file:
        file.seek(start)
        with tarfile.open(fileobj=file, mode="r:") as archive:
            members = [member for member in archive if member.isfile() and has_image_suffix(member.name)]
    members.sort(key=lambda member: member.name)
    return [
        (member.name.removeprefix("./"), partial(_read_range, place, member.offset_data, member.size))
        for member in members
    ]


def _read_range(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _flat_labels(root: Path, names: list[str], wnids: list[str]) -> dict[str, str]:
    """From Kaggle's solution file or annotations, the devkit, or Caffe's list."""
    beside = root.parent / _SOLUTION
    if solution := beside if root.name == "ILSVRC" and beside.is_file() else search(root, _SOLUTION):
        by_stem = dict(row[0].split(",") for row in columns(solution)[1:])
        return {name: by_stem[Path(name).stem] for name in names}
    if boxes := search(root, "Annotations/CLS-LOC/val"):
        annotations = {name: (boxes / name).with_suffix(".xml") for name in names}
        return {name: ElementTree.parse(path).findtext("object/name", "") for name, path in annotations.items()}
    if truth := search(root, _TRUTH):
        return _devkit_labels(truth.read_bytes(), truth.with_name("meta.mat").read_bytes(), names)
    if packed := search(root, "*devkit_t12*", Path.is_file):
        with tarfile.open(packed) as archive:
            files = {Path(each.name).name: file.read() for each in archive if (file := archive.extractfile(each))}
        return _devkit_labels(files[_TRUTH], files["meta.mat"], names)
    if listed := search(root, "val.txt"):
        indices = dict(columns(listed))
        return {name: wnids[int(indices[name])] for name in names}
    raise HcepError(
        "The validation images are in one folder, with no labels. Put the devkit, val.txt or "
        f"{_SOLUTION} under '{root}'."
    )


def _devkit_labels(truth: bytes, meta: bytes, names: list[str]) -> dict[str, str]:
    """Line k of ``truth`` holds the class id of the image whose name ends in k."""
    from scipy.io import loadmat

    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnid_of = {int(synset[0]): str(synset[1]) for synset in synsets}  # these ids are not in wnid order
    ids = truth.split()
    labels = {}
    for name in names:
        line = int(Path(name).stem[-8:])
        labels[name] = wnid_of[int(ids[line - 1])]
    return labels
