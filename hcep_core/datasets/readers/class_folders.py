"""Datasets laid out as class folders."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset, SkippedFile
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.datasets.reading import Reading
from hcep_core.datasets.split_names import split_of, splits_among
from hcep_core.errors import HcepError, name_some
from hcep_core.headings import column_key
from hcep_core.tables import path_parts

Folder = tuple[str, ...]
_CONTAINERS = ("images", "image", "imgs", "img", "jpegimages", "photos", "pictures", "jpg", "jpeg", "png")
_NOT_PHOTOS = ("masks", "mask", "labels", "annotations", "segmentations")
_NO_CLASS = ("unknown", "unlabeled", "unlabelled", "none", "all", "allclasses", "0")


class Place(NamedTuple):
    """What a folder means: the path of its class, which is empty if it has none, and its split."""

    path: Folder
    split: int


@dataclass(frozen=True)
class Layout:
    """What the folders say of each image."""

    places: dict[str, Place]
    outside: dict[str, int]
    """The images in no class, with their splits."""
    warnings: list[str]

    @property
    def has_classes(self) -> bool:
        return len({place.path for place in self.places.values()}) > 1

    def with_images(self, found: dict[str, int]) -> "Layout":
        """With some of those outside taken in, as something else gives their labels."""
        places = self.places | {name: Place((), split) for name, split in found.items()}
        return replace(self, places=places, outside={n: split for n, split in self.outside.items() if n not in found})

    @property
    def unused_folders(self) -> list[str]:
        return sorted({"/".join(name.split("/")[:-1][:3]) or "." for name in self.outside})

    def leaving_out(self, dataset: Dataset) -> Dataset:
        """The dataset, with what the folders leave out listed."""
        skipped = [SkippedFile(file=name, reason="it lies outside every class folder") for name in self.outside]
        dataset = replace(dataset, warnings=(*self.warnings, *dataset.warnings), skipped=[*dataset.skipped, *skipped])
        if not skipped:
            return dataset
        return dataset.warn(
            f"The images in {name_some(self.unused_folders, 3)} are in no class folder of a split, and are left out. "
            "`hcep add` takes them in without labels."
        )


def read_class_folders(listing: Listing, layout: Layout | None = None) -> Dataset:
    layout = layout or lay_out(images_in(listing))
    if not layout.places and not layout.outside:
        raise HcepError("No images were found. Give a folder or zip of images, with a folder for each class if any.")
    files = list(layout.places)
    splits = [place.split for place in layout.places.values()]
    dataset = labelled(
        ["/".join(place.path) for place in layout.places.values()],
        splits,
        files,
        read=lambda number: listing.read(files[number]),
    )
    reading = Reading(
        labels_from="the folders" if dataset.is_labelled else None,
        splits_from="the folders" if max(splits) != UNSPLIT else None,
        unused=layout.unused_folders,
    )
    return layout.leaving_out(replace(dataset, reading=reading))


def images_in(listing: Listing) -> list[str]:
    return [name for name in listing.names if _is_image(listing, name)]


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


def lay_out(images: Sequence[str]) -> Layout:
    """Nesting is the hierarchy. Wrapper folders go; split folders may lie above the classes or inside them."""
    parts = {folder: path_parts(folder) for folder in {name.rpartition("/")[0] for name in images}}
    folder_of = {name: parts[name.rpartition("/")[0]] for name in images}
    folders = set(parts.values())
    in_splits = _in_splits(folders)
    places = _classes_of(folders, in_splits)
    split_by_folder = {folder: place.split for folder, place in in_splits.items()}

    paths = {place.path for place in places.values()}
    groups = {path[:end] for path in paths for end in range(1, len(path))}
    warnings = []
    if mixed := sorted("/".join(path) for path in paths & groups):
        warnings.append(f"Images lie beside the sub-folders of {name_some(mixed)}. They form a class of their own.")
    return Layout(
        {name: places[folder] for name, folder in folder_of.items() if folder in places},
        {name: split_by_folder.get(folder, UNSPLIT) for name, folder in folder_of.items() if folder not in places},
        warnings,
    )


def splits_in_paths(names: Sequence[str]) -> list[int]:
    folders = [tuple(name.split("/")[:-1]) for name in names]
    places = _in_splits(set(folders))
    return [places[folder].split if folder in places else UNSPLIT for folder in folders]


def _classes_of(folders: set[Folder], in_splits: dict[Folder, Place]) -> dict[Folder, Place]:
    """The place of each folder that holds images, leaving out those that are no class."""
    places = in_splits or {folder: Place(folder, UNSPLIT) for folder in folders}
    is_any_outside = any(folder and folder not in places for folder in folders)
    photos = _without_masks(places)
    classes = _without_wrappers(_without_containers(photos))
    names = {"/".join(place.path) for place in classes.values()}
    if not is_any_outside and len(names) < 2 and all(split_of(name) is not None for name in names):
        unsplit = {folder: Place((), UNSPLIT) for folder in folders if folder not in places}
        return unsplit | {folder: Place((), place.split) for folder, place in photos.items()}
    return _without_unlabelled_splits(classes)


def _in_splits(folders: set[Folder]) -> dict[Folder, Place]:
    """The folders that lie in a split, each without that part of its path. Empty if there are no split folders."""
    splits = splits_among({part for folder in folders for part in folder})
    depths = _first_depths(folders, splits, start=0)

    def count(depths: dict[Folder, int]) -> int:
        return len({splits[folder[depth]] for folder, depth in depths.items()})

    # A lone class that happens to be called "test" or "training" is no split.
    if count(depths) < 2 and all(depth == len(folder) - 1 for folder, depth in depths.items()):
        return {}
    # In test/train/..., an outer folder that all share is a wrapper, whatever it is called.
    inner = _first_depths(depths, splits, start=_shared_depth(depths))
    depths = inner if count(inner) > 1 else depths

    below = defaultdict(set)
    for folder, depth in depths.items():
        below[folder[: depth + 1]].add(folder[depth + 1 : depth + 2])
    places = {}
    for folder, depth in depths.items():
        split = splits[folder[depth]]
        inside = folder[depth + 1 :]
        # Unpacking train.zip into a folder of its name gives train/train/.
        if inside and len(below[folder[: depth + 1]]) == 1 and splits.get(inside[0]) == split:
            inside = inside[1:]
        places[folder] = Place(folder[:depth] + inside, split)
    return places


def _first_depths(folders: Iterable[Folder], splits: dict[str, int], start: int) -> dict[Folder, int]:
    depths = {}
    for folder in folders:
        for depth in range(start, len(folder)):
            if folder[depth] in splits:
                depths[folder] = depth
                break
    return depths


def _shared_depth(folders: Iterable[Folder]) -> int:
    """How many leading parts all the folders share."""
    depth = 0
    for parts in zip(*folders, strict=False):
        if len(set(parts)) > 1:
            break
        depth += 1
    return depth


def _ends_in(path: Folder, words: tuple[str, ...]) -> bool:
    return bool(path) and column_key(path[-1]) in words


def _without_masks(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """``masks`` is no class where it lies beside ``images``."""
    parents = {place.path[:-1] for place in places.values() if _ends_in(place.path, _CONTAINERS[:5])}
    return {
        folder: place
        for folder, place in places.items()
        if not (_ends_in(place.path, _NOT_PHOTOS) and place.path[:-1] in parents)
    }


def _without_containers(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """A last folder that is alone in its parent is no class, if it is ``images`` or every class has one like it."""
    paths = {place.path for place in places.values() if place.path}
    children = defaultdict(set)
    for place in places.values():
        for depth, part in enumerate(place.path):
            children[place.split, place.path[:depth]].add(part)
    is_shared = len(paths) > 1 and len({path[-1] for path in paths}) == 1 and min(map(len, paths)) > 1

    def trimmed(place: Place) -> Place:
        is_alone = len(children[place.split, place.path[:-1]]) == 1
        is_container = is_shared or _ends_in(place.path, _CONTAINERS)
        return Place(place.path[:-1], place.split) if is_alone and is_container else place

    return {folder: trimmed(place) for folder, place in places.items()}


def _without_wrappers(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """Drop the outer folders that all classes share, and the places that are then left with no path."""
    while True:
        places = {folder: place for folder, place in places.items() if place.path}
        tops = {place.path[0] for place in places.values()}
        nested = any(len(place.path) > 1 for place in places.values())
        if len(tops) != 1 or not nested:
            return places
        places = {folder: Place(place.path[1:], place.split) for folder, place in places.items()}


def _without_unlabelled_splits(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """Loaders need a folder around unlabelled test images, so people make up one: ``test/unknown``."""
    paths = defaultdict(set)
    for place in places.values():
        paths[place.split].add(place.path)
    trained = {column_key(path[-1]) for path in paths.pop(TRAIN, ())}

    def is_made_up(place: Place) -> bool:
        if len(trained) < 2 or place.split == TRAIN or column_key(place.path[-1]) in trained:
            return False
        is_alone = len(paths[place.split]) == 1
        return is_alone and (place.split == TEST or _ends_in(place.path, _NO_CLASS))

    return {folder: place for folder, place in places.items() if not is_made_up(place)}
