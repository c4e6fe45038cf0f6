"""Which folders are splits, and what is left of a path without them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hcep_core.datasets.dataset import UNSPLIT
from hcep_core.datasets.split_names import other_words, splits_among, splits_mentioned

Folder = tuple[str, ...]


class Place(NamedTuple):
    """What a folder means: the path of its class, which is empty if it has none, and its split."""

    path: Folder
    split: int


def splits_in_paths(names: Sequence[str]) -> list[int]:
    folders = [tuple(name.split("/")[:-1]) for name in names]
    places = places_in_splits(set(folders))
    return [places[folder].split if folder in places else UNSPLIT for folder in folders]


def places_in_splits(folders: set[Folder]) -> dict[Folder, Place]:
    """The folders that lie in a split, each without that part of its path. Empty if there are no split folders."""
    children = _children(folders)
    splits = splits_among({part for folder in folders for part in folder})
    splits |= _missing_splits(children, splits)
    depths = _first_depths(folders, splits, start=0)
    if _are_classes(depths, splits, children):
        return {}
    # In test/train/..., an outer folder that all share is a wrapper, whatever it is called.
    inner = _first_depths(depths, splits, start=_shared_depth(depths))
    if _count_splits(inner, splits) > 1:
        depths = inner

    subjects = defaultdict(set)
    for folder, depth in depths.items():
        subjects[folder[:depth], splits[folder[depth]]].add(other_words(folder[depth]))
    places = {}
    for folder, depth in depths.items():
        above = folder[:depth]
        name = folder[depth]
        inside = folder[depth + 1 :]
        # Unpacking train.zip into a folder of its name gives train/train/.
        if inside and len(children[(*above, name)]) == 1 and splits.get(inside[0]) == splits[name]:
            inside = inside[1:]
        # cats_train beside dogs_train names the class too.
        if not inside and other_words(name) and len(subjects[above, splits[name]] - {""}) > 1:
            inside = (other_words(name),)
        places[folder] = Place(above + inside, splits[name])
    return places


def _children(folders: Iterable[Folder]) -> dict[Folder, set[str]]:
    children = defaultdict(set)
    for folder in folders:
        for depth, part in enumerate(folder):
            children[folder[:depth]].add(part)
    return dict(children)


def _missing_splits(children: dict[Folder, set[str]], splits: dict[str, int]) -> dict[str, int]:
    """``train_aug`` beside ``test`` is a split if there is no plainer one, and it holds the same classes."""
    found = {}
    for parent, names in children.items():
        known = names & splits.keys()
        if not known:
            continue
        taken = {splits[name] for name in known}
        classes = {child for name in known for child in children.get((*parent, name), ())}
        for name, split in splits_mentioned(names).items():
            if split not in taken and len(classes & children.get((*parent, name), set())) > 1:
                found[name] = split
    return found


def _are_classes(depths: dict[Folder, int], splits: dict[str, int], children: dict[Folder, set[str]]) -> bool:
    """Classes may be called "test" or "training". They hold no folders, and are alone or fewer than the others."""
    if any(depth < len(folder) - 1 for folder, depth in depths.items()):
        return False
    if _count_splits(depths, splits) < 2:
        return True
    siblings = [name for parent in {folder[:-1] for folder in depths} for name in children[parent]]
    return 2 * sum(name in splits for name in siblings) < len(siblings)


def _count_splits(depths: dict[Folder, int], splits: dict[str, int]) -> int:
    return len({splits[folder[depth]] for folder, depth in depths.items()})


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
