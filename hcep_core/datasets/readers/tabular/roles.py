"""What each column is for: as the user chose, or else as its name and its cells suggest."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from hcep_core.datasets.groups import guess_group_column
from hcep_core.datasets.labels import says_yes_or_no
from hcep_core.datasets.readers.tabular.columns import (
    could_be_splits,
    holds_split_words,
    is_flag,
    looks_like_concept,
    truth,
    truths,
)
from hcep_core.datasets.readers.tabular.table import Columns
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError
from hcep_core.files import headings
from hcep_core.files.headings import column_key, named
from hcep_core.runtime.errors import name_some

_ROW_NAMES = ("column1", "index", "row", "unnamed:0", *headings.ID)
_NAMING = re.compile("name|label|class|categor|text|species|word|title")
_NUMERAL = re.compile(r"-?\d+(\.0)?")
_BARE_LEVEL = re.compile(r"[lL]\d+")
_MOST_PARENTS = 1.5
"""For each class, on average. A few may share a name."""
_MOST_LISTED = 20


def column_called(columns: Iterable[str], name: str) -> str | None:
    """As typed, or in other letter case or spacing."""
    columns = list(columns)
    return name if name in columns else next(iter(named(columns, [column_key(name)])), None)


def listed(columns: Iterable[str]) -> str:
    return name_some(columns, _MOST_LISTED) or "none"


def are_numerals(cells: Iterable[str]) -> bool:
    values = set(cells) - {"", "nan"}
    return bool(values) and all(map(_NUMERAL.fullmatch, values))


def _chosen(columns: Columns, names: Sequence[str], source: str) -> list[str]:
    found = []
    for name in names:
        if column := column_called(columns, name):
            found.append(column)
        elif name.casefold() not in (NONE, ""):
            raise ReadingError(f"{source} has no column '{name}'. Its columns are {listed(columns)}.")
    return found


def assign_roles(columns: Columns, file: str | None, choices: Choices, source: str, is_list: bool = False) -> Reading:
    """A list has no header, and its label is the first column beside the file."""
    reading = _as_chosen(columns, file, choices, source)

    def free() -> Columns:
        taken = {
            file,
            reading.label,
            reading.split,
            reading.group,
            reading.prediction,
            reading.dropped,
            *reading.levels,
        }
        return {name: cells for name, cells in columns.items() if name not in taken and name not in reading.concepts}

    for name in named(free(), ["dropped"]):
        if "labelled_by" in columns or says_yes_or_no(columns[name]):  # in an export, another word is a mistake
            reading = replace(reading, dropped=name)
    if choices.get("prediction") is None:
        reading = replace(reading, prediction=next(iter(named(free(), headings.PREDICTION)), None))
    if choices.get("split") is None:
        reading = replace(reading, split=_guess_split(free()))
    if choices.get("label") is None:
        reading = replace(reading, label=_label_of_list(free()) if is_list else _guess_label(free()))
    if choices.get("levels") is None and reading.label and any(columns[reading.label]):
        reading = replace(reading, levels=_guess_levels(free(), columns[reading.label], reading.label))
    if choices.get("concepts") is None:
        reading = replace(reading, concepts=[] if is_list else yes_no_columns(free(), looks_like_concept))
    if choices.get("group") is None:
        labels = columns[reading.label] if reading.label else [""] * max(map(len, columns.values()), default=0)
        group = next(iter(named(free(), headings.GROUP)), None) or guess_group_column(free(), labels)
        reading = replace(reading, group=group)
    return replace(reading, facts=list(free()))


def _as_chosen(columns: Columns, file: str | None, choices: Choices, source: str) -> Reading:
    def one(name: str | None) -> str | None:
        return next(iter(_chosen(columns, [name or ""], source)), None)

    return Reading(
        columns=list(columns),
        file=file,
        label=one(choices.get("label")),
        levels=_chosen(columns, choices.get("levels") or (), source),
        split=one(choices.get("split")),
        group=one(choices.get("group")),
        prediction=one(choices.get("prediction")),
        concepts=_chosen(columns, choices.get("concepts") or (), source),
    )


def is_yes_no(cells: Sequence[str]) -> bool:
    meanings = set(truths(cells).values())
    return None not in meanings and bool(meanings & {0, 1})


def yes_no_columns(columns: Columns, fits: Callable[[Sequence[str]], bool] = is_yes_no) -> list[str]:
    return [name for name, cells in columns.items() if not _numbers_rows(name, cells) and fits(cells)]


def _numbers_rows(name: str, cells: Sequence[str]) -> bool:
    return column_key(name) in _ROW_NAMES and len(set(cells)) == len(cells)


def could_be_labels(columns: Columns) -> list[str]:
    """Any column could, but for one that is blank or numbers the rows."""
    return [name for name, cells in columns.items() if any(cells) and not _numbers_rows(name, cells)]


def _guess_split(columns: Columns) -> str | None:
    flags = [name for name, cells in columns.items() if is_flag(name) and is_yes_no(cells)]
    labels = named(columns, headings.LABEL)
    worded = (name for name, cells in columns.items() if name not in labels and holds_split_words(cells))
    headed = [n for n in named(columns, headings.SPLIT) if column_key(n) == "split" or could_be_splits(columns[n])]
    return next(chain(headed, flags, worded), None)


def _ladder(columns: Columns) -> list[str]:
    """The columns that are named as levels. Yes and no make a concept, even under the heading "group"."""
    if numbered := headings.numbered_levels(columns):
        return numbered
    ranks = [name for name in named(columns, headings.RANKS) if any(truth(c) is None for c in set(columns[name]))]
    return [name for name in ranks if column_key(name) != "order" or not are_numerals(columns[name])]


def _lies_above(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Whether nearly every value of the lower column comes with one value of the upper."""
    pairs = {pair for pair in zip(upper, lower, strict=True) if all(pair)}
    return bool(pairs) and len(pairs) <= _MOST_PARENTS * len({value for _, value in pairs})


def _label_of_list(columns: Columns) -> str | None:
    """The first column that does not just number the rows."""
    for name, cells in columns.items():
        if not (are_numerals(cells) and len(set(cells)) == len(cells)):
            return name
    return next(iter(columns), None)


def _guess_label(columns: Columns) -> str | None:
    """A column that is called the label, or else the finest level. Names are preferred to their numbers."""
    ladder = _ladder(columns)
    rungs = [name for name in ladder if column_key(name) not in ("group", "parent")]
    others = named(columns, headings.OTHER_LABEL)
    if named(columns, ["x"]):
        others = [name for name in others if column_key(name) != "y"]
    label = next(iter([*named(columns, headings.LABEL), *rungs[:1], *others]), None)
    if label is None:
        return None
    if label in ladder:
        for finer in ladder[ladder.index(label) + 1 :]:
            if headings.numbered_levels([finer]) or _lies_above(columns[label], columns[finer]):
                label = finer
    if not are_numerals(columns[label]):
        return label
    names = [name for name in columns if _NAMING.search(column_key(name)) and not are_numerals(columns[name])]
    return next((name for name in names if one_to_one(columns[label], columns[name])), label)


def one_to_one(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _guess_levels(columns: Columns, labels: Sequence[str], label: str) -> list[str]:
    # "L1" may be a measurement.
    columns = {n: cells for n, cells in columns.items() if not _BARE_LEVEL.fullmatch(n) or _lies_above(cells, labels)}
    if numbered := headings.numbered_levels([*columns, label]):
        return numbered[: numbered.index(label)] if label in numbered else numbered
    above = [name for name in _ladder(columns) if _lies_above(columns[name], labels)]
    return [name for name in above if not (are_numerals(columns[name]) and one_to_one(columns[name], labels))]
