"""Datasets laid out as class folders."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace

from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset, SkippedFile
from hcep_core.datasets.labels import labelled, means_unlabelled
from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.datasets.reading import Reading
from hcep_core.datasets.split_names import Folder, Place, children_of, places_in_splits, split_of
from hcep_core.files.headings import column_key
from hcep_core.files.text import loose, path_parts
from hcep_core.runtime.errors import HcepError, name_some

LEVEL_MARK = " › "
"""Between the levels of a path that is written as one folder's name."""
_IMAGES = ("images", "image", "imgs", "img", "jpegimages")
_CONTAINERS = (*_IMAGES, "photos", "pictures", "jpg", "jpeg", "png")
MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentations", "segmentationclass", "segmentationobject")
_NO_CLASS = ("unknown", "none", "all", "allclasses", "0")


@dataclass(frozen=True)
class Layout:
    """What the folders say of each image."""

    places: dict[str, Place]
    """The class and split of each image that lies in a class folder."""
    outside: dict[str, int]
    """The images in no class, with their splits."""
    warnings: list[str]

    @property
    def images(self) -> set[str]:
        return {*self.places, *self.outside}

    @property
    def has_classes(self) -> bool:
        return len({place.path for place in self.places.values()}) > 1

    @property
    def class_names(self) -> set[str]:
        return {place.path[-1] for place in self.places.values() if place.path}

    def with_images(self, found: dict[str, int]) -> "Layout":
        """The layout with these images from outside the class folders too, as a table gives their labels."""
        places = self.places | {name: Place((), split) for name, split in found.items()}
        return replace(self, places=places, outside={n: split for n, split in self.outside.items() if n not in found})

    @property
    def unused_folders(self) -> list[str]:
        return sorted({"/".join(name.split("/")[:-1][:3]) or "." for name in self.outside})

    def report(self, dataset: Dataset) -> Dataset:
        """The dataset with the layout's warnings, and with the images in no class listed as skipped."""
        skipped = [SkippedFile(file=name, reason="it lies outside every class folder") for name in self.outside]
        dataset = replace(dataset, warnings=(*self.warnings, *dataset.warnings), skipped=[*dataset.skipped, *skipped])
        if not skipped:
            return dataset
        return dataset.warn(
            f"The images in {name_some(self.unused_folders, 3)} are in no class folder of a split, and are left out. "
            "`hcep add` takes them in without labels."
        )


def read_class_folders(listing: Listing, layout: Layout | None = None) -> Dataset:
    layout = layout or find_layout(listing)
    if not layout.images:
        others = f", only {name_some(listing.names, 3)}. If one is the dataset, give that" if listing.names else ""
        raise HcepError(f"No images were found{others}. Give a folder or zip of images, with a folder for each class.")
    if not layout.places:
        raise HcepError(
            "No labelled images were found: some of the folders "
            f"{name_some(layout.unused_folders)} are taken as splits, and hold no class folders. "
            "Move the other folders away, or rename those if they are classes."
        )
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
    return layout.report(replace(dataset, reading=reading))


def find_layout(listing: Listing) -> Layout:
    """Nesting is the hierarchy. Wrapper folders go; split folders may lie above the classes or inside them."""
    images = [name for name in listing.names if _is_image(listing, name)]
    parts = {
        folder: path_parts(folder.replace(LEVEL_MARK, "/")) for folder in {name.rpartition("/")[0] for name in images}
    }
    folder_of = {name: parts[name.rpartition("/")[0]] for name in images}
    folders = {folder for folder in parts.values() if not any(map(_holds_masks_of_split, folder))}
    in_splits = places_in_splits(folders)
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


def _holds_masks_of_split(name: str) -> bool:
    """Such as ``train_masks``."""
    words = loose(name).split()
    return len(words) > 1 and words[-1] in ("mask", "masks") and split_of(" ".join(words[:-1])) is not None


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
    classes = _without_unlabelled_splits(classes)
    return {folder: Place((), own.split) if means_unlabelled(own.path[-1]) else own for folder, own in classes.items()}


def _ends_in(path: Folder, words: tuple[str, ...]) -> bool:
    return bool(path) and column_key(path[-1]) in words


def _without_masks(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """``masks`` is no class where it lies beside ``images``."""
    parents = {place.path[:-1] for place in places.values() if _ends_in(place.path, _IMAGES)}
    return {
        folder: place
        for folder, place in places.items()
        if not (_ends_in(place.path, MASK_FOLDERS) and place.path[:-1] in parents)
    }


def _without_containers(places: dict[Folder, Place]) -> dict[Folder, Place]:
    """A last folder that is alone in its parent is no class, if it is ``images`` or every class has one like it."""
    paths = {place.path for place in places.values() if place.path}
    splits = {place.split for place in places.values()}
    children = {split: children_of(place.path for place in places.values() if place.split == split) for split in splits}
    is_shared = len(paths) > 1 and len({path[-1] for path in paths}) == 1 and min(map(len, paths)) > 1

    containers = _CONTAINERS if all(_ends_in(path, _CONTAINERS) for path in paths) else _IMAGES

    def trimmed(place: Place) -> Place:
        is_alone = len(children[place.split].get(place.path[:-1], ())) == 1
        is_container = is_shared or _ends_in(place.path, containers)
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
        name = place.path[-1]
        if len(trained) < 2 or place.split == TRAIN or column_key(name) in trained or means_unlabelled(name):
            return False
        is_alone = len(paths[place.split]) == 1
        return is_alone and (place.split == TEST or _ends_in(place.path, _NO_CLASS))

    return {folder: place for folder, place in places.items() if not is_made_up(place)}
