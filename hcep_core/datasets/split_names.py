"""Which split the name of a folder, a table or a cell means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from hcep_core.datasets.dataset import TEST, TRAIN, VAL

_EVALUATION = 3
"""Test, or validation where there is a test beside it."""
_WORDS = {
    "train": TRAIN, "training": TRAIN, "trainval": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "dev": VAL,
    "validate": VAL, "test": TEST, "testing": TEST, "holdout": TEST, "eval": _EVALUATION, "evaluation": _EVALUATION,
}  # fmt: skip
_FILLERS = frozenset({"set", "data", "dataset", "split", "image", "images", "img", "imgs", "folder", "dir", "files"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_TRAIN_AND_VAL = re.compile(r"train[\W_]?val(id(ation)?)?", re.IGNORECASE)
_RUN_TOGETHER = re.compile(rf"({'|'.join(_WORDS)})({'|'.join(sorted(_FILLERS))})")


@lru_cache(4096)
def _parse(name: str) -> tuple[int | None, tuple[str, ...]]:
    """The one split that a name mentions, and its other words. Digits are no words."""
    words = [_RUN_TOGETHER.sub(r"\1", word.casefold()) for word in _WORD.findall(unicodedata.normalize("NFKC", name))]
    splits = {_WORDS[word] for word in words if word in _WORDS}
    others = tuple(word for word in words if word not in _WORDS and word not in _FILLERS)
    return (splits.pop() if len(splits) == 1 else None), others


def split_of(name: str) -> int | None:
    """For a name that says nothing else, such as ``Train`` or ``test_images``."""
    split, others = _parse(name)
    return None if others or split is None else min(split, TEST)


def other_words(name: str) -> str:
    """``cats`` of ``cats_train``."""
    return " ".join(_parse(name)[1])


def is_train_and_val(name: str) -> bool:
    return _TRAIN_AND_VAL.search(name) is not None


def splits_mentioned(names: Iterable[str]) -> dict[str, int]:
    """For names of tables and cells, in which any mention counts."""
    splits = {name: _parse(_TRAIN_AND_VAL.sub("train", name))[0] for name in names}
    return _settled({name: split for name, split in splits.items() if split is not None})


def splits_among(names: Iterable[str]) -> dict[str, int]:
    """For folders. ``seg_train`` is a split beside ``seg_test``; ``bullet_train`` beside ``test_tube`` is a class."""
    alike: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name in names:
        split, others = _parse(name)
        if split is not None:
            alike[others][name] = split
    found: dict[str, int] = {}
    for others, splits in alike.items():
        if not others or len(set(splits.values())) > 1:
            found |= splits
    return _settled(found)


def _settled(splits: dict[str, int]) -> dict[str, int]:
    meaning = VAL if TEST in splits.values() else TEST
    return {name: meaning if split == _EVALUATION else split for name, split in splits.items()}
