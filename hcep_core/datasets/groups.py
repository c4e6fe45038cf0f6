"""Groups of related images, such as one patient's, which belong in the same split."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import names_a_group

_NEARLY_ALL = 0.9
_BLANK = ("", "nan", "n/a", "na", "<na>", "none", "null", "unknown", "?", "-")
_SUBJECT = re.compile(r"(?<![a-z])(patient|subject|participant|lesion)[ _-]?(?:id)?[ _-]?(\d+)")
_CLIP = re.compile(
    r".*?(?<![a-z])(?:clip|video|vid|seq|sequence|burst)[ _-]?\d+|.*[^/](?=(?:frame|slice|burst)[ _-]?\d+)|.*(?=\.rf\.)"
)
"""Up to a clip's number, or to a frame's, or to the mark on Roboflow's augmented copies."""
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})[^\d/]*")


@dataclass(frozen=True)
class Groups:
    numbers: np.ndarray
    """(n,), from 0. Most images are a group of their own."""
    kinds: tuple[str, ...] = ()
    """The reasons for which images were grouped, in words."""

    def joined(self, pairs: np.ndarray, kind: str, labels: np.ndarray | None = None) -> "Groups":
        """Merge the groups of each pair of rows (k, 2). ``kind`` is the reason.

        Give the ``labels`` if the pairs are a guess: a group that would hold nearly all of a class is then not formed.
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        if not len(pairs):
            return self
        count = len(self.numbers)
        links = coo_array((np.ones(len(pairs)), tuple(self.numbers[pairs].T)), (count, count))
        numbers = connected_components(links, directed=False)[1][self.numbers]
        if labels is not None:
            (groups, classes), sizes = np.unique(np.stack([numbers, labels + 1]), axis=1, return_counts=True)
            too_large = groups[sizes >= np.maximum(_NEARLY_ALL * np.bincount(labels + 1)[classes], 2)]
            numbers = np.where(np.isin(numbers, too_large), count + self.numbers, numbers)
        numbers = np.unique(numbers, return_inverse=True)[1]
        if numbers.max() == self.numbers.max():
            return self
        return Groups(numbers, tuple(dict.fromkeys([*self.kinds, kind])))


def named_groups(dataset: Dataset) -> Groups:
    """The groups that the group column and the files' names give, with no look at the images."""
    groups = Groups(np.arange(len(dataset)))
    if dataset.group and dataset.group in dataset.facts:
        pairs = _pairs_sharing(_group_keys(dataset.facts[dataset.group]))
        groups = groups.joined(pairs, f"the images of one '{dataset.group}'")
    if not dataset.guesses_groups:
        return groups
    files = list(map(_without_splits, dataset.files))
    subjects = (match and (match[1], int(match[2][:18])) for match in map(_SUBJECT.search, files))
    groups = groups.joined(_pairs_sharing(subjects), "files that name one subject", dataset.labels)
    clips = (match and match[0] for match in map(_CLIP.match, files))
    return groups.joined(_pairs_sharing(clips), "files that name one clip or original", dataset.labels)


def guess_group_column(columns: Mapping[str, Sequence[str]], labels: Collection[object]) -> str | None:
    """The coarsest column that is named like a group: the patient, not the lesion. Not one that repeats the labels."""
    sizes = {}
    for name in filter(names_a_group, columns):
        keys = _group_keys(columns[name])
        if len(set(zip(keys, labels, strict=True))) > len(set(labels)) and len(set(keys)) > 1:
            sizes[name] = len(_pairs_sharing(keys))
    return max(sizes, key=sizes.__getitem__, default=None)


def numbered_series(files: Sequence[str]) -> list[np.ndarray]:
    """The rows of each set of files whose names differ only in their last number, in the order of that."""
    series: dict[str, list[tuple[int, int]]] = {}
    for row, file in enumerate(files):
        stem, _, suffix = _without_splits(file).rpartition(".")
        if suffix.isalnum() and (match := _LAST_NUMBER.fullmatch(stem)):
            series.setdefault(match[1], []).append((int(match[2]), row))
    return [np.array([row for _, row in sorted(each)]) for each in series.values() if len(each) > 1]


def _pairs_sharing(keys: Iterable[Hashable]) -> np.ndarray:
    """(k, 2): each row with the first that has its key, unless that is None."""
    firsts: dict[Hashable, int] = {}
    pairs = [(row, firsts.setdefault(key, row)) for row, key in enumerate(keys) if key is not None]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], np.int64).reshape(-1, 2)


def _group_keys(cells: Iterable[str]) -> list[str | None]:
    keys = (cell.strip().casefold().removesuffix(".0") for cell in cells)
    return [None if key in _BLANK else key for key in keys]


def _without_splits(file: str) -> str:
    *folders, name = file.casefold().split("/")
    return "/".join([*(folder for folder in folders if split_of(folder) is None), name])
