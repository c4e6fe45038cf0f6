"""Which split a name means, and which folders of a tree are splits."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, VAL
from hcep_core.files.text import shared_depth

_EVALUATION = 3
"""Test, or validation where there is a test beside it."""
_WORDS = {
    "train": TRAIN, "training": TRAIN, "trainval": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "dev": VAL,
    "validate": VAL, "test": TEST, "testing": TEST, "holdout": TEST, "eval": _EVALUATION, "evaluation": _EVALUATION,
}  # fmt: skip
_FILLERS = frozenset({"set", "data", "dataset", "split", "image", "images", "img", "imgs", "folder", "dir", "files"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
TRAIN_AND_VAL = re.compile(r"train[\W_]?val(id(ation)?)?", re.IGNORECASE)
_RUN_TOGETHER = re.compile(rf"({'|'.join(_WORDS)})({'|'.join(sorted(_FILLERS))})")
Folder = tuple[str, ...]


class Place(NamedTuple):
    """What a folder means: the path of its class, which is empty if it has none, and its split."""

    path: Folder
    split: int


def split_of(name: str) -> int | None:
    """The split of a name that says nothing else, such as ``Train`` or ``test_images``."""
    split, others = _parse(name)
    return None if others or split is None else min(split, TEST)


def splits_mentioned(names: Iterable[str]) -> dict[str, int]:
    """The split of each name that mentions one, whatever else it says. For tables and cells."""
    splits = {name: _parse(TRAIN_AND_VAL.sub("train", name))[0] for name in names}
    return _resolve_evaluation({name: split for name, split in splits.items() if split is not None})


@lru_cache(4096)
def _parse(name: str) -> tuple[int | None, tuple[str, ...]]:
    """The one split that a name mentions, and its other words. Digits are no words."""
    words = [_RUN_TOGETHER.sub(r"\1", word.casefold()) for word in _WORD.findall(unicodedata.normalize("NFKC", name))]
    splits = {_WORDS[word] for word in words if word in _WORDS}
    others = tuple(word for word in words if word not in _WORDS and word not in _FILLERS)
    return (splits.pop() if len(splits) == 1 else None), others


def _other_words(name: str) -> str:
    """``cats`` of ``cats_train``."""
    return " ".join(_parse(name)[1])


def _resolve_evaluation(splits: dict[str, int]) -> dict[str, int]:
    meaning = VAL if TEST in splits.values() else TEST
    return {name: meaning if split == _EVALUATION else split for name, split in splits.items()}


def splits_in_paths(names: Sequence[str]) -> list[int]:
    """Each file's split, by the folders that it lies in."""
    folders = [tuple(name.split("/")[:-1]) for name in names]
    places = places_in_splits(set(folders))
    return [places[folder].split if folder in places else UNSPLIT for folder in folders]


def places_in_splits(folders: set[Folder]) -> dict[Folder, Place]:
    """The folders that lie in a split, each without that part of its path. Empty if there are no split folders."""
    children = children_of(folders)
    splits = _split_folders({part for folder in folders for part in folder})
    splits |= _missing_splits(children, splits)
    depths = _first_depths(folders, splits, start=0)
    if _are_classes(depths, splits, children):
        return {}
    # In test/train/..., an outer folder that all share is a wrapper, whatever it is called.
    inner = _first_depths(depths, splits, start=shared_depth(depths))
    if _count_splits(inner, splits) > 1:
        depths = inner

    subjects = defaultdict(set)
    for folder, depth in depths.items():
        subjects[folder[:depth], splits[folder[depth]]].add(_other_words(folder[depth]))
    places = {}
    for folder, depth in depths.items():
        above = folder[:depth]
        name = folder[depth]
        inside = folder[depth + 1 :]
        # Unpacking train.zip into a folder of its name gives train/train/.
        if inside and len(children[(*above, name)]) == 1 and splits.get(inside[0]) == splits[name]:
            inside = inside[1:]
        # cats_train beside dogs_train names the class too.
        if not inside and _other_words(name) and len(subjects[above, splits[name]] - {""}) > 1:
            inside = (_other_words(name),)
        places[folder] = Place(above + inside, splits[name])
    return places


def children_of(folders: Iterable[Folder]) -> dict[Folder, set[str]]:
    """The names of the sub-folders of each folder that lies above one of these."""
    children = defaultdict(set)
    for folder in folders:
        for depth, part in enumerate(folder):
            children[folder[:depth]].add(part)
    return dict(children)


def _split_folders(names: Iterable[str]) -> dict[str, int]:
    """``seg_train`` is a split beside ``seg_test``, but ``bullet_train`` beside ``test_tube`` is a class."""
    alike: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name in names:
        split, others = _parse(name)
        if split is not None:
            alike[others][name] = split
    found: dict[str, int] = {}
    for others, splits in alike.items():
        if not others or len(set(splits.values())) > 1:
            found |= splits
    return _resolve_evaluation(found)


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
    """For each folder that has one, the position of its first part from ``start`` on that is a split."""
    depths = {}
    for folder in folders:
        for depth in range(start, len(folder)):
            if folder[depth] in splits:
                depths[folder] = depth
                break
    return depths
