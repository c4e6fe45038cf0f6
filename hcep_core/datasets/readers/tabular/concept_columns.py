"""Columns of yes and no, however they are written."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hcep_core.datasets.readers.tabular.table import Columns
from hcep_core.errors import HcepError, name_some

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
