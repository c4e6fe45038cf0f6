"""Datasets laid out as class folders."""

import os
from collections import Counter
from itertools import takewhile

from hcep_core.datasets.dataset import UNSPLIT, Dataset, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.errors import HcepError, name_some
from hcep_core.tables import clean

Folder = tuple[str, ...]


def read_class_folders(listing: Listing) -> Dataset:
    """Nesting is the hierarchy. Wrapper folders go; split folders may lie above the classes or inside them."""
    images = [name for name in listing.names if has_image_suffix(name) or not os.path.splitext(name)[1]]
    images = [name for name in images if has_image_suffix(name) or _looks_like_image(listing, name)]
    if not images:
        raise HcepError("No images were found. Give a folder or zip with one folder of images for each class.")
    folders = {name: tuple(filter(None, map(clean, name.split("/")[:-1]))) for name in images}
    places, warnings = _interpret(Counter(folders.values()))
    skipped = [*listing.skipped]
    skipped += [{"file": n, "reason": "it lies outside every class folder"} for n in images if folders[n] not in places]
    if strays := sorted({*listing.names} - {*images}):
        warnings.append(f"Files that are not images were passed over: {name_some(strays, 3)}.")
    files = [name for name in images if folders[name] in places]
    labels, split = [places[folders[name]][0] for name in files], [places[folders[name]][1] for name in files]
    return labelled(
        labels, split, files, read=lambda n: listing.read(files[n]), warnings=tuple(warnings), skipped=skipped
    )


def _looks_like_image(listing: Listing, name: str) -> bool:
    from hcep_core.backbones.images import ImageError, decode_image

    try:
        decode_image(listing.read(name))
    except ImageError:
        return False
    return True


def _interpret(counts: Counter[Folder]) -> tuple[dict[Folder, tuple[str, int]], list[str]]:
    """The label and split of each folder that holds images, leaving out those that are no class."""
    marks = {f: next((i for i, part in enumerate(f) if split_of(part) is not None), None) for f in counts}
    marked = {folder: mark for folder, mark in marks.items() if mark is not None}
    warnings = []
    # A lone class that happens to be called "test" or "training" is no split.
    if len({split_of(f[mark]) for f, mark in marked.items()}) < 2 and all(len(f) == m + 1 for f, m in marked.items()):
        marked = {}
    if marked:
        # In test/train/..., an outer folder that all share is a wrapper, whatever it is called.
        outer = sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*marked, strict=False)))
        inner = {f: next((i for i in range(outer, len(f)) if split_of(f[i]) is not None), None) for f in marked}
        if len({split_of(f[i]) for f, i in inner.items() if i is not None}) > 1:
            marked = {folder: mark for folder, mark in inner.items() if mark is not None}
        found = {f: (f[:mark] + f[mark + 1 :], split_of(f[mark]) or 0) for f, mark in marked.items()}
        if outside := sorted("/".join(folder[:2]) for folder in counts if folder not in marked and folder):
            warnings.append(
                f"Images outside the train, val and test folders were left out: {name_some({*outside}, 3)}."
            )
    else:
        found = {folder: (folder, UNSPLIT) for folder in counts}
    while len(tops := {path[0] for path, _ in found.values() if path}) == 1:
        if not any(len(path) > 1 for path, _ in found.values()):
            break
        found = {folder: (path[1:], split) for folder, (path, split) in found.items() if path[:1] == (*tops,)}
    paths = {path for path, _ in found.values() if path}
    groups = {path[:end] for path in paths for end in range(1, len(path))}
    if mixed := sorted("/".join(path) for path in paths & groups):
        warnings.append(f"Images lie beside the sub-folders of {name_some(mixed)}. They form a class of their own.")
    return {folder: ("/".join(path), split) for folder, (path, split) in found.items() if path}, warnings
