"""Attributes: columns with a few values, such as a colour. Each is a concept with an exclusive child for each value."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from hcep_core.datasets.labels import MISSING, is_formula_error, spelling_key
from hcep_core.files.headings import names_a_record
from hcep_core.files.text import clean

_MOST_GUESSED_VALUES = 20
_FEWEST_ROWS_A_VALUE = 4
_TERM = re.compile(r"[^\d\s|;,.:]+( [^\d\s|;,.:]+){0,3}")
"""A few words. Ids, dates and measurements have digits, and lists and sentences have punctuation."""


def values_of(cells: Collection[str], but: Collection[str] = ()) -> list[str]:
    """The values, each in its commonest spelling. A blank, or a word for one, is no value."""
    spellings: dict[str, str] = {}
    for cell, _ in Counter(cells).most_common():
        spellings.setdefault(_key(cell), clean(cell).removesuffix(".0"))
    return sorted(spellings[key] for key in spellings.keys() - {"", *map(_key, but)})


def looks_like_attribute(heading: str, cells: Collection[str], labels: Collection[str]) -> bool:
    """Whether a few terms recur in it, which are neither about the record nor the ``labels`` by other names."""
    if names_a_record(heading):
        return False
    values = values_of(cells)
    if not 2 <= len(values) <= _MOST_GUESSED_VALUES:
        return False
    keys = {cell: _key(cell) for cell in set(cells)}
    pairs = [(keys[cell], label) for cell, label in zip(cells, labels, strict=True) if keys[cell]]
    repeats_labels = len({pair for pair in pairs if pair[1]}) == len(values) == len(set(labels) - {""})
    n_terms = sum(_TERM.fullmatch(value) is not None for value in values)
    return 2 * n_terms > len(values) and len(pairs) >= _FEWEST_ROWS_A_VALUE * len(values) and not repeats_labels


def attribute_labels(heading: str, values: Sequence[str], cells: Sequence[str]) -> dict[str, np.ndarray]:
    """By path, the labels (n,) of the attribute and of each value. All are NaN where a cell has none of the values."""
    numbers = {_key(value): number for number, value in enumerate(values)}
    found = {cell: numbers.get(_key(cell), np.nan) for cell in set(cells)}
    chosen = np.array([found[cell] for cell in cells], np.float32)
    parent = np.where(np.isnan(chosen), chosen, 1)
    name = clean(heading).replace("/", "∕")
    children = {f"{name}/{value.replace('/', '∕')}": parent * (chosen == n) for n, value in enumerate(values)}
    return {name: parent, **children}


def _key(cell: str) -> str:
    """What the spellings of one value share. It is empty for unknown."""
    cell = clean(cell)
    is_unknown = cell.casefold() in (*MISSING, "unknown") or is_formula_error(cell)
    return "" if is_unknown else spelling_key(cell.removesuffix(".0"))
