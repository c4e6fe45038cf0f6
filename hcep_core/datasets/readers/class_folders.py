"""Datasets laid out as class folders."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.datasets.dataset import UNSPLIT, Dataset, SkippedFile, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.errors import HcepError, name_some
from hcep_core.tables import path_parts

Folder = tuple[str, ...]


class _Place(NamedTuple):
    """What a folder means: the path of its class, which is empty in a set with no labels, and its split."""

    path: Folder
    split: int


class _Mark(NamedTuple):
    """The part of a folder's path that names a split."""

    depth: int
    split: int


def read_class_folders(listing: Listing) -> Dataset:
    """Nesting is the hierarchy. Wrapper folders go; split folders may lie above the classes or inside them."""
    images = [name for name in listing.names if _is_image(listing, name)]
    if not images:
        raise HcepError("No images were found. Give a folder or zip of images, with a folder for each class if any.")
    folder_of = {name: path_parts(name.rpartition("/")[0]) for name in images}
    places, warnings = _interpret(set(folder_of.values()))
    files = [name for name in images if folder_of[name] in places]
    outside = [name for name in images if folder_of[name] not in places]
    skipped = [SkippedFile(file=name, reason="it lies outside every class folder") for name in outside]
    if strays := sorted(set(listing.names) - set(images)):
        warnings.append(f"Files that are not images were passed over: {name_some(strays, 3)}.")
    found = [places[folder_of[name]] for name in files]
    return labelled(
        ["/".join(place.path) for place in found],
        [place.split for place in found],
        files,
        read=lambda number: listing.read(files[number]),
        warnings=warnings,
        skipped=[*listing.skipped, *skipped],
    )


def _is_image(listing: Listing, name: str) -> bool:
    """By its suffix, or by its content where it has none."""
    if has_image_suffix(name):
        return True
    if os.path.splitext(name)[1]:
        return False
    try:
        decode_image(listing.read(name))
    except ImageError:
        return False
    return True


def _interpret(folders: set[Folder]) -> tuple[dict[Folder, _Place], list[str]]:
    """The place of each folder that holds images, leaving out those that are no class, and warnings."""
    warnings = []
    marks = _split_marks(folders)
    if marks:
        places = {
            folder: _Place(folder[: mark.depth] + folder[mark.depth + 1 :], mark.split)
            for folder, mark in marks.items()
        }
    else:
        places = {folder: _Place(folder, UNSPLIT) for folder in folders}
    outside = sorted({"/".join(folder[:2]) for folder in folders if folder and folder not in places})
    if outside:
        warnings.append(f"Images outside the train, val and test folders were left out: {name_some(outside, 3)}.")
    classes = _without_wrappers(places)
    if not outside and _names_no_class(classes):
        unsplit = dict.fromkeys(folders, _Place((), UNSPLIT))
        return unsplit | {folder: _Place((), place.split) for folder, place in places.items()}, warnings
    places = classes
    paths = {place.path for place in places.values()}
    groups = {path[:end] for path in paths for end in range(1, len(path))}
    if mixed := sorted("/".join(path) for path in paths & groups):
        warnings.append(f"Images lie beside the sub-folders of {name_some(mixed)}. They form a class of their own.")
    return places, warnings


def _names_no_class(places: dict[Folder, _Place]) -> bool:
    """Whether there is no class folder, or only one that is named like a split."""
    names = {"/".join(place.path) for place in places.values()}
    return len(names) < 2 and all(split_of(name) is not None for name in names)


def _split_marks(folders: set[Folder]) -> dict[Folder, _Mark]:
    """The folders that lie in a split. Empty if the dataset has no split folders."""
    marks = _first_marks(folders, start=0)
    # A lone class that happens to be called "test" or "training" is no split.
    if _count_splits(marks) < 2 and all(mark.depth == len(folder) - 1 for folder, mark in marks.items()):
        return {}
    # In test/train/..., an outer folder that all share is a wrapper, whatever it is called.
    inner = _first_marks(marks, start=_shared_depth(marks))
    return inner if _count_splits(inner) > 1 else marks


def _first_marks(folders: Iterable[Folder], start: int) -> dict[Folder, _Mark]:
    marks = {}
    for folder in folders:
        for depth in range(start, len(folder)):
            split = split_of(folder[depth])
            if split is not None:
                marks[folder] = _Mark(depth, split)
                break
    return marks


def _count_splits(marks: dict[Folder, _Mark]) -> int:
    return len({mark.split for mark in marks.values()})


def _shared_depth(folders: Iterable[Folder]) -> int:
    """How many leading parts all the folders share."""
    depth = 0
    for parts in zip(*folders, strict=False):
        if len(set(parts)) > 1:
            break
        depth += 1
    return depth


def _without_wrappers(places: dict[Folder, _Place]) -> dict[Folder, _Place]:
    """Drop the outer folders that all classes share, and the places that are then left with no path."""
    while True:
        places = {folder: place for folder, place in places.items() if place.path}
        tops = {place.path[0] for place in places.values()}
        nested = any(len(place.path) > 1 for place in places.values())
        if len(tops) != 1 or not nested:
            return places
        places = {folder: _Place(place.path[1:], place.split) for folder, place in places.items()}
