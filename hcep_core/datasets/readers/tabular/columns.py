"""Columns of concepts and of splits, however their cells are written."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hcep_core.datasets.dataset import SPLITS, TEST, TRAIN, UNSPLIT, VAL
from hcep_core.datasets.readers.tabular.table import Columns
from hcep_core.datasets.split_names import split_of, splits_mentioned
from hcep_core.files.headings import column_key, named
from hcep_core.files.text import loose
from hcep_core.runtime.errors import HcepError, name_some

# MERGED Columns of yes and no, however they are written.
_TRUTH = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
_TRUTH |= dict.fromkeys(("", "nan", "na", "n/a", "#n/a", "?", "-", "unknown", "null"), np.nan)
_TICKS = frozenset("xX✓✔✅☑√")
_ONE_HOT_SHARE = 0.8


class Concepts(NamedTuple):
    values: dict[str, list[float]]
    warnings: list[str]


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(re.sub(",00?$", "", cell).replace("−", "-"))
    return None


def truth(cell: str) -> float | None:
    """1, 0, NaN for unknown, or None for anything else."""
    number = _number(cell)
    return number if number in (0, 1) else _TRUTH.get(cell.casefold())


def truths(cells: Sequence[str]) -> dict[str, float | None]:
    """What each cell of a column means. -1 is absent, or unknown where there are zeros too."""
    meanings = {cell: truth(cell) for cell in set(cells)}
    if (ticks := meanings.keys() & _TICKS) and meanings.keys() <= {*ticks, ""}:
        return {cell: float(cell in ticks) for cell in meanings}
    minus_one = np.nan if 0 in meanings.values() else 0.0
    return {cell: minus_one if _number(cell) == -1 else meaning for cell, meaning in meanings.items()}


def looks_like_concept(cells: Sequence[str]) -> bool:
    """A few odd words are slips, to be named. Odd numbers make it a count, and a constant says nothing."""
    counts = Counter(cells)
    meanings = truths(cells)
    odd = [cell for cell, meaning in meanings.items() if meaning is None]
    if len(counts) < 2 or any(_number(cell) is not None for cell in odd):
        return False
    return sum(counts[cell] for cell, meaning in meanings.items() if meaning in (0, 1)) > sum(
        map(counts.__getitem__, odd)
    )


def read_concepts(columns: Columns, where: Callable[[int], str]) -> Concepts:
    """``where`` names a row for a message."""
    values = {}
    never_absent = []
    doubtful = []
    for name, cells in columns.items():
        meanings = truths(cells)
        known = {cell: meaning for cell, meaning in meanings.items() if meaning is not None}
        if len(known) < len(meanings):
            row = next(row for row, cell in enumerate(cells) if cell not in known)
            raise HcepError(
                f"{where(row)} has '{cells[row]}' for the concept '{name}'. Use 1 or 0, yes or no, true or false, "
                "or leave it blank. Or choose the concepts with --concept-column."
            )
        values[name] = [known[cell] for cell in cells]
        if "" in known and 0 not in known.values():
            never_absent.append(name)
        if any(_number(cell) == -1 and meaning != 0 for cell, meaning in known.items()):
            doubtful.append(name)
    warnings = []
    if never_absent:
        warnings.append(
            f"The concept {name_some(never_absent)} is never absent, as blank means unknown. Write 0 for no."
        )
    if doubtful:
        warnings.append(f"The concept {name_some(doubtful)} has both 0 and -1, so -1 is taken as unknown.")
    return Concepts(values, warnings)


def one_hot_labels(columns: Columns) -> list[str] | None:
    """The heading that is marked in each row, if nearly every row marks exactly one. Several are joined."""
    if len(columns) < 2:
        return None
    marked: list[list[str]] = [[] for _ in next(iter(columns.values()))]
    for name, cells in columns.items():
        meanings = truths(cells)
        for own, cell in zip(marked, cells, strict=True):
            if meanings[cell] == 1:
                own.append(name)
    if sum(len(own) == 1 for own in marked) < _ONE_HOT_SHARE * sum(map(bool, marked)):
        return None
    if sum(map(bool, marked)) < _ONE_HOT_SHARE * len(marked):
        return None
    return ["|".join(name for name in own if name != "Unlabeled") for own in marked]  # Roboflow's word for none


# MERGED A column of splits, as words, numbers or a flag.
_BLANK = ("", "nan", "#n/a", "<na>", "null", "none", "unassigned")
_MOST_WORDS = 8


def _flagged_split(heading: str) -> int | None:
    """For ``test``, ``is_test`` or ``test_mask``."""
    return split_of(loose(heading).removeprefix("is").removesuffix("mask"))


def is_flag(heading: str) -> bool:
    """Such as ``is_valid``. A plain ``train`` may be a concept."""
    return _flagged_split(heading) is not None and split_of(heading) is None


def with_flags_joined(columns: Columns, chosen: Sequence[str]) -> Columns:
    """Columns of yes and no for two or three splits become one column of splits, if no row is in two."""
    flags = {name: split for name in columns if (split := _flagged_split(name)) is not None}
    if named(flags, list(map(column_key, chosen))):
        return columns
    if len(flags) < 2 or len(set(flags.values())) < len(flags):
        return columns
    unmarked = "" if TRAIN in flags.values() else SPLITS[TRAIN]
    meanings = [truths(columns[name]) for name in flags]
    cells = []
    for row in zip(*(columns[name] for name in flags), strict=True):
        marks = [own[cell] for own, cell in zip(meanings, row, strict=True)]
        if None in marks or marks.count(1) > 1:
            return columns
        marked = [SPLITS[split] for split, mark in zip(flags.values(), marks, strict=True) if mark == 1]
        cells.append(marked[0] if marked else unmarked)
    return {name: own for name, own in columns.items() if name not in flags} | {" / ".join(flags): cells}


def holds_split_words(cells: Sequence[str]) -> bool:
    """Each mentions a split, and one says nothing else."""
    words = set(cells) - {""}
    if len(words) > _MOST_WORDS or all(split_of(word) is None for word in words):
        return False
    splits = splits_mentioned(words)
    return len(splits) == len(words) and len(set(splits.values())) > 1


def could_be_splits(cells: Sequence[str]) -> bool:
    """Not the names of card sets, say."""
    words = {cell for cell in cells if cell.casefold() not in _BLANK}
    return not words or bool(splits_mentioned(words)) or len(_coded("", Counter(words))) == len(words)


def read_splits(heading: str, cells: Sequence[str], where: Callable[[int], str]) -> tuple[list[int], list[str]]:
    """With a warning that says how they were taken, if they could be taken otherwise."""
    counts = Counter(cell for cell in cells if cell.casefold() not in _BLANK)
    meanings = splits_mentioned(counts)
    warnings = []
    if counts and not meanings:
        meanings = _coded(heading, counts)
        is_usual = {cell.removesuffix(".0") for cell in counts} == {"0", "1", "2"}
        if not (is_usual and meanings[counts.most_common(1)[0][0]] == TRAIN):
            said = ", ".join(f"'{cell}' is {SPLITS[split]}" for cell, split in sorted(meanings.items()))
            warnings.append(f"The column '{heading}' is taken as the split: {said}. If not, choose the --split-column.")
    for row, cell in enumerate(cells):
        if cell in counts and cell not in meanings:
            raise HcepError(
                f"{where(row)} has the split '{cell}'. Use train, val or test, or choose the --split-column."
            )
    return [meanings.get(cell, UNSPLIT) for cell in cells], warnings


def _coded(heading: str, counts: Counter[str]) -> dict[str, int]:
    marks = {cell: truth(cell) for cell in counts}
    if set(marks.values()) <= {0, 1}:
        marked = splits_mentioned([heading]).get(heading, _flagged_split(heading))
        if marked is None:  # both orders are in use, and training is the larger part
            return {cell: TRAIN if marks[cell] == marks[counts.most_common(1)[0][0]] else TEST for cell in counts}
        other = TEST if marked == TRAIN else TRAIN
        return {cell: marked if meaning else other for cell, meaning in marks.items()}
    numbers = {cell: cell.removesuffix(".0") for cell in counts}
    if len(counts) == 2 and set(numbers.values()) == {"1", "2"}:
        return {cell: TRAIN if cell == counts.most_common(1)[0][0] else TEST for cell in counts}
    order = "123" if set(numbers.values()) == {"1", "2", "3"} else "012"
    codes = dict(zip(order, (TRAIN, VAL, TEST), strict=True))
    return {cell: codes[number] for cell, number in numbers.items() if number in codes}
