"""The role of each column (label, level, split, group, prediction, concept or fact), and what its cells mean."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from hcep_core.datasets.attributes import values_of
from hcep_core.datasets.dataset import OWN_FACT, SPLITS, TEST, TRAIN, UNSPLIT, VAL
from hcep_core.datasets.groups import guess_group_column
from hcep_core.datasets.labels import says_yes_or_no
from hcep_core.datasets.reading import Choices, Reading, ReadingError, chosen_columns, is_name
from hcep_core.datasets.split_names import split_of, splits_mentioned
from hcep_core.files import headings
from hcep_core.files.headings import column_key, first_named, named
from hcep_core.files.text import loose
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame

Column = Collection[str]
RowName = Callable[[int], str]
"""Names a row, from 0, for a message."""

_ROW_NUMBERS = ("column1", "index", "row", "unnamed:0", *headings.ID)
NAME_HEADING = re.compile("name|label|class|categor|text|species|word|title")
_NUMERAL = re.compile(r"-?\d+(\.0)?")
_BARE_LEVEL = re.compile(r"[lL]\d+")
_MAX_PARENTS = 1.5
"""For each class, on average. A few classes may share a name."""
_TRUTH = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
_TRUTH |= dict.fromkeys(("", "nan", "na", "n/a", "#n/a", "?", "-", "unknown", "null"), np.nan)
_TICKS = frozenset("xX✓✔✅☑√")
_MOST_TYPING_ERRORS = 2
"""Of one spelling. A word that recurs more often among yes and no is a third value."""
_MOST_VALUES = 50
_MIN_ONE_HOT_SHARE = 0.8
_NO_SPLIT = ("", "nan", "#n/a", "<na>", "null", "none", "unassigned")
_MAX_SPLIT_WORDS = 8
_MOST_LISTED = 200


def assign_roles(cells: "DataFrame", known: Reading, choices: Choices, source: str, is_list: bool = False) -> Reading:
    """Add to what is ``known`` the roles that the user chose, and guess the rest from the headings and cells.

    A list has no header, and its label is the first column beside the file.
    """
    reading = _as_chosen(replace(known, columns=visible(cells)), choices, source)

    def free() -> "DataFrame":
        single = [reading.file, reading.label, reading.split, reading.group, reading.prediction, reading.dropped]
        return cells[reading.columns].drop(columns=[*single, *reading.levels, *reading.concepts], errors="ignore")

    for name in named(free(), ["dropped"]):
        if "labelled_by" in cells or says_yes_or_no(cells[name]):  # in an export, another word is a mistake
            reading = replace(reading, dropped=name)
    if choices.get("prediction") is None:
        is_export = "labelled_by" in cells  # whose 'predicted' is this classifier's answer
        reading = replace(reading, prediction=first_named(free(), headings.PREDICTION[: -1 if is_export else None]))
    if choices.get("split") is None:
        reading = replace(reading, split=_guess_split(free()))
    if choices.get("label") is None:
        reading = replace(reading, label=_label_of_list(free()) if is_list else _guess_label(free()))
    labels = cells[reading.label] if reading.label else [""] * len(cells)
    if choices.get("levels") is None and reading.label and any(labels):
        reading = replace(reading, levels=_guess_levels(free(), labels, reading.label))
    if choices.get("concepts") is None and not is_list:
        reading = replace(reading, concepts=_columns_where(free(), _looks_like_concept))
    if choices.get("group") is None:
        reading = replace(reading, group=first_named(free(), headings.GROUP) or guess_group_column(free(), labels))
    return replace(reading, facts=list(free()))


def _as_chosen(known: Reading, choices: Choices, source: str) -> Reading:
    def column(name: str | None) -> str | None:
        found = column_called(known.columns, name) if name else None
        if found is None and is_name(name):
            raise ReadingError(f"{source} has no column '{name}'. Its columns are {listed(known.columns)}.", known)
        return found

    def columns(names: Sequence[str] | None) -> list[str]:
        return list(filter(None, map(column, names or ())))

    return replace(
        known,
        label=column(choices.get("label")),
        levels=columns(choices.get("levels")),
        split=column(choices.get("split")),
        group=column(choices.get("group")),
        prediction=column(choices.get("prediction")),
        concepts=columns(choices.get("concepts")),
    )


def column_called(columns: Collection[str], name: str) -> str | None:
    """The heading as typed, or in other letter case or spacing."""
    return name if name in columns else first_named(columns, [column_key(name)])


def listed(columns: Iterable[str]) -> str:
    return name_some(visible(columns), _MOST_LISTED) or "none"


def visible(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if not name.startswith(OWN_FACT)]


def are_numerals(column: Iterable[str]) -> bool:
    values = set(column) - {"", "nan"}
    return bool(values) and all(map(_NUMERAL.fullmatch, values))


def are_distinct(column: Column) -> bool:
    return len(set(column)) == len(column)


def one_to_one(first: Column, second: Column) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _columns_where(cells: "DataFrame", fits: Callable[[Column], bool]) -> list[str]:
    """The headings of the columns that fit, apart from those that number the rows."""
    numbering = [name for name in named(cells, _ROW_NUMBERS) if are_distinct(cells[name])]
    return [name for name in cells if name not in numbering and fits(cells[name])]


def likeliest_label(cells: "DataFrame") -> str | None:
    """Of columns with no known role, the one with the fewest values above one. Any could hold classes, if not blank."""
    counts = {name: len(set(cells[name])) for name in _columns_where(cells, any)}
    return min(counts, key=lambda name: (counts[name] < 2, counts[name]), default=None)


def _label_of_list(cells: "DataFrame") -> str | None:
    """The first column that does not just number the rows, or else the first."""
    labels = (name for name, column in cells.items() if not (are_numerals(column) and are_distinct(column)))
    return next(chain(labels, cells), None)


def _guess_label(cells: "DataFrame") -> str | None:
    """A column that is called the label, or else the finest level. Names are preferred to their numbers."""
    levels = _level_columns(cells)
    ranks = [name for name in levels if column_key(name) not in ("group", "parent")]
    others = named(cells, headings.OTHER_LABEL)
    if named(cells, ["x"]):
        others = [name for name in others if column_key(name) != "y"]
    label = next(chain(named(cells, headings.LABEL), ranks, others), None)
    if label is None:
        return None
    if label in levels:
        for finer in levels[levels.index(label) + 1 :]:
            if headings.numbered_levels([finer]) or _lies_above(cells[label], cells[finer]):
                label = finer
    if not are_numerals(cells[label]):
        return label
    names = [name for name in cells if NAME_HEADING.search(column_key(name)) and not are_numerals(cells[name])]
    return next((name for name in names if one_to_one(cells[label], cells[name])), label)


def _guess_levels(cells: "DataFrame", labels: Column, label: str) -> list[str]:
    """The columns of the groups above the labels, from the top down."""
    measurements = [name for name in cells if _BARE_LEVEL.fullmatch(name) and not _lies_above(cells[name], labels)]
    cells = cells.drop(columns=measurements)
    if numbered := headings.numbered_levels([*cells, label]):
        return numbered[: numbered.index(label)] if label in numbered else numbered
    above = [name for name in _level_columns(cells) if _lies_above(cells[name], labels)]
    return [name for name in above if not (are_numerals(cells[name]) and one_to_one(cells[name], labels))]


def _level_columns(cells: "DataFrame") -> list[str]:
    """The columns that are named as levels. Yes and no make a concept, even under the heading "group"."""
    if numbered := headings.numbered_levels(cells):
        return numbered
    ranks = [name for name in named(cells, headings.RANKS) if None in map(_truth, set(cells[name]))]
    return [name for name in ranks if column_key(name) != "order" or not are_numerals(cells[name])]


def _lies_above(upper: Column, lower: Column) -> bool:
    """Whether nearly every value of the lower column comes with one value of the upper."""
    pairs = {pair for pair in zip(upper, lower, strict=True) if all(pair)}
    return bool(pairs) and len(pairs) <= _MAX_PARENTS * len({value for _, value in pairs})


def read_attributes(cells: "DataFrame") -> dict[str, list[str]]:
    """Of the concept columns, those that say more than yes and no, with their values."""
    attributes = {name: values_of(column) for name, column in cells.items() if _has_other_values(column)}
    for name, values in attributes.items():
        if not 2 <= len(values) <= _MOST_VALUES:
            raise HcepError(
                f"The column '{name}' cannot be a concept, as it holds {name_some(values, 3) or 'no value'}. "
                f"A concept is yes or no, or has from 2 to {_MOST_VALUES} values."
            )
    return attributes


def _has_other_values(column: Column) -> bool:
    meanings = _truths(column)
    others = Counter(cell for cell in column if meanings[cell] is None)
    recurs = max(others.values(), default=0) > _MOST_TYPING_ERRORS
    return bool(values_of(others)) and (recurs or not _looks_like_concept(column))


def read_concepts(cells: "DataFrame", row_name: RowName) -> tuple[np.ndarray, list[str]]:
    """The columns as (n, k) of 0, 1 and NaN, and warnings."""
    never_absent = []
    three_valued = []
    for name, column in cells.items():
        meanings = _truths(column)
        if None in meanings.values():
            row = [meanings[cell] for cell in column].index(None)
            raise HcepError(
                f"{row_name(row)} has '{column.iloc[row]}' for the concept '{name}'. Use 1 or 0, yes or no, true or "
                "false, or leave it blank. Or choose the concepts with --concept-column."
            )
        if "" in meanings and 0 not in meanings.values():
            never_absent.append(name)
        if any(_number(cell) == -1 and meaning != 0 for cell, meaning in meanings.items()):
            three_valued.append(name)
    warnings = []
    if never_absent:
        warnings.append(
            f"The concept {name_some(never_absent)} is never absent, as blank means unknown. Write 0 for no."
        )
    if three_valued:
        warnings.append(f"The concept {name_some(three_valued)} has both 0 and -1, so -1 is taken as unknown.")
    return _truth_matrix(cells), warnings


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(re.sub(",00?$", "", cell).replace("−", "-"))
    return None


def _truth(cell: str) -> float | None:
    """1, 0, NaN for unknown, or None for anything else."""
    number = _number(cell)
    return number if number in (0, 1) else _TRUTH.get(cell.casefold())


def _truths(column: Column) -> dict[str, float | None]:
    """What each cell means in its column. -1 is absent, or unknown where there are zeros too."""
    meanings = {cell: _truth(cell) for cell in set(column)}
    if (ticks := meanings.keys() & _TICKS) and meanings.keys() <= {*ticks, ""}:
        return {cell: float(cell in ticks) for cell in meanings}
    minus_one = np.nan if 0 in meanings.values() else 0.0
    return {cell: minus_one if _number(cell) == -1 else meaning for cell, meaning in meanings.items()}


def _truth_matrix(cells: "DataFrame") -> np.ndarray:
    """(n, k) of 0, 1 and NaN."""
    values = np.empty(cells.shape, np.float32)
    for place, (_, column) in enumerate(cells.items()):
        meanings = _truths(column)
        values[:, place] = [meanings[cell] for cell in column]
    return values


def _is_yes_no(column: Column) -> bool:
    meanings = set(_truths(column).values())
    return None not in meanings and bool(meanings & {0, 1})


def _looks_like_concept(column: Column) -> bool:
    """Mostly yes or no, as a few other words are typing errors. Other numbers make it a count."""
    counts = Counter(column)
    meanings = _truths(counts)
    others = [cell for cell in counts if meanings[cell] is None]
    if len(counts) < 2 or any(_number(cell) is not None for cell in others):
        return False
    n_answers = sum(count for cell, count in counts.items() if meanings[cell] in (0, 1))
    return n_answers > sum(counts[cell] for cell in others)


def one_hot_labels(cells: "DataFrame") -> tuple[list[str], list[str]] | None:
    """The yes/no columns, and the heading that each row marks, if nearly every row marks one. Several are joined."""
    names = _columns_where(cells, _is_yes_no)
    marks = _truth_matrix(cells[names]) == 1
    n_marked = marks.any(1).sum()
    n_single = (marks.sum(1) == 1).sum()
    if len(names) < 2 or n_marked < _MIN_ONE_HOT_SHARE * len(marks) or n_single < _MIN_ONE_HOT_SHARE * n_marked:
        return None
    classes = np.array(names)
    marks &= classes != "Unlabeled"  # Roboflow's word for none
    return names, ["|".join(classes[row]) for row in marks]


def read_splits(heading: str, column: Column, row_name: RowName) -> tuple[list[int], list[str]]:
    """Each row's split, and a warning that says how codes were taken, if they could be taken otherwise."""
    counts = _split_counts(column)
    meanings = splits_mentioned(counts)
    warnings = []
    if counts and not meanings:
        meanings = _split_codes(heading, counts)
        is_usual = {cell.removesuffix(".0") for cell in counts} == {"0", "1", "2"}
        if not (is_usual and meanings[counts.most_common(1)[0][0]] == TRAIN):
            said = ", ".join(f"'{cell}' is {SPLITS[split]}" for cell, split in sorted(meanings.items()))
            warnings.append(f"The column '{heading}' is taken as the split: {said}. If not, choose the --split-column.")
    for row, cell in enumerate(column):
        if cell in counts and cell not in meanings:
            raise HcepError(
                f"{row_name(row)} has the split '{cell}'. Use train, val or test, or choose the --split-column."
            )
    return [meanings.get(cell, UNSPLIT) for cell in column], warnings


def _split_counts(column: Iterable[str]) -> Counter[str]:
    return Counter(cell for cell in column if cell.casefold() not in _NO_SPLIT)


def _split_codes(heading: str, counts: Counter[str]) -> dict[str, int]:
    """The splits of yes and no, or of numbers. Two codes are used in both orders, so the commoner one trains."""
    commonest = counts.most_common(1)[0][0]
    marks = {cell: _truth(cell) for cell in counts}
    if set(marks.values()) <= {0, 1}:
        marked = splits_mentioned([heading]).get(heading, _flagged_split(heading))
        if marked is None:
            return {cell: TRAIN if marks[cell] == marks[commonest] else TEST for cell in counts}
        other = TEST if marked == TRAIN else TRAIN
        return {cell: marked if mark else other for cell, mark in marks.items()}
    numbers = {cell: cell.removesuffix(".0") for cell in counts}
    if len(counts) == 2 and set(numbers.values()) == {"1", "2"}:
        return {cell: TRAIN if cell == commonest else TEST for cell in counts}
    order = "123" if set(numbers.values()) == {"1", "2", "3"} else "012"
    codes = dict(zip(order, (TRAIN, VAL, TEST), strict=True))
    return {cell: codes[number] for cell, number in numbers.items() if number in codes}


def _flagged_split(heading: str) -> int | None:
    """The split of ``test``, ``is_test`` or ``test_mask``."""
    return split_of(loose(heading).removeprefix("is").removesuffix("mask"))


def _guess_split(cells: "DataFrame") -> str | None:
    """By its heading, or as a flag such as ``is_valid``, or by its cells. A plain ``train`` may be a concept."""
    headed = [n for n in named(cells, headings.SPLIT) if column_key(n) == "split" or _could_be_splits(cells[n])]
    flags = [n for n in cells if _flagged_split(n) is not None and split_of(n) is None and _is_yes_no(cells[n])]
    labels = named(cells, headings.LABEL)
    worded = (name for name in cells if name not in labels and _holds_split_words(cells[name]))
    return next(chain(headed, flags, worded), None)


def _could_be_splits(column: Column) -> bool:
    """A column called "set" may hold the names of card sets, say."""
    words = _split_counts(set(column))
    return not words or bool(splits_mentioned(words)) or len(_split_codes("", words)) == len(words)


def _holds_split_words(column: Column) -> bool:
    """Whether each cell mentions a split, and one says nothing else."""
    words = set(column) - {""}
    if len(words) > _MAX_SPLIT_WORDS or all(split_of(word) is None for word in words):
        return False
    splits = splits_mentioned(words)
    return len(splits) == len(words) and len(set(splits.values())) > 1


def join_split_flags(cells: "DataFrame", choices: Choices) -> "DataFrame":
    """Yes/no columns for two or three splits become one column of splits, unless one is chosen or a row is in two."""
    flags = {name: SPLITS[split] for name in cells if (split := _flagged_split(name)) is not None}
    is_chosen = any(column_called(flags, name) for name in chosen_columns(choices))
    if is_chosen or len(flags) < 2 or not are_distinct(flags.values()):
        return cells
    marks = _truth_matrix(cells[list(flags)]) == 1
    if marks.sum(1).max() > 1 or any(None in _truths(cells[name]).values() for name in flags):
        return cells
    unmarked = "" if "train" in flags.values() else "train"
    splits = np.select(list(marks.T), list(flags.values()), unmarked)
    return cells.drop(columns=list(flags)).assign(**{" / ".join(flags): splits.tolist()})
