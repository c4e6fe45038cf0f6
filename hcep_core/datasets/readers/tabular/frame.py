"""From columns about some images to a dataset. Tables and embeddings files share this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import (
    DROP,
    Classes,
    classes_of,
    is_formula_error,
    is_marked_dropped,
    labelled,
    tidy_labels,
)
from hcep_core.datasets.readers.tabular.columns import read_concepts, read_splits
from hcep_core.datasets.readers.tabular.roles import are_numerals, could_be_labels, listed, one_to_one
from hcep_core.datasets.readers.tabular.table import Columns
from hcep_core.datasets.reading import Reading, ReadingError
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import LABEL, RANKS, named, numbered_levels
from hcep_core.files.text import clean
from hcep_core.runtime.errors import name_some


@dataclass(frozen=True)
class Frame:
    """Every sequence has an item for each image."""

    source: str
    """For messages, with its quotation marks."""
    files: Sequence[str]
    columns: Columns
    where: Callable[[int], str]
    """Names a row for a message."""
    splits: Sequence[int] | None = None
    """From elsewhere, for rows to which no column gives one."""
    labels: Sequence[str] | None = None
    """From the folders. They come before a column's."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    """For labels that are numbers."""
    are_arrays: bool = False
    """A program wrote the cells, so their letter case counts, and a word is a word however blank it sounds."""


def check_no_misnamed_labels(frame: Frame, reading: Reading) -> None:
    """Without a label column, the images are taken as unlabelled only if no other could hold classes."""
    suspects = could_be_labels({name: frame.columns[name] for name in reading.facts})
    if suspects and not reading.label and not reading.levels:
        raise ReadingError(
            f"{frame.source} has no column named 'label'. Its columns are {listed(reading.columns)}. "
            f"Choose one as the --label-column, such as '{min(suspects, key=lambda name: _fit(frame, name))}', "
            "or rename it 'label'. Choose none to build without labels.",
            reading,
        )


def _fit(frame: Frame, name: str) -> tuple[bool, int]:
    count = len(set(frame.columns[name]))
    return count < 2, count


def to_dataset(frame: Frame, reading: Reading) -> Dataset:
    """The caller adds the images themselves."""
    classes = _classes(frame, reading)
    splits, split_warnings = _splits(frame, reading)
    concepts = read_concepts({name: frame.columns[name] for name in reading.concepts}, frame.where)
    matrix = np.array(list(concepts.values.values())).reshape(-1, len(frame.files)).T
    values, concept_names = check_concepts(matrix, list(concepts.values), len(frame.files))
    warnings = [*classes.warnings, *split_warnings, *concepts.warnings]
    if like_splits := [name for name in reading.concepts if split_of(name) is not None]:
        warnings.append(f"{name_some(like_splits)} is taken as a concept. If it is a split, choose the --split-column.")
    if reading.facts:
        warnings.append(
            f"Columns that are kept as facts about each image, and otherwise ignored: {name_some(reading.facts, 8)}."
        )
    dataset = labelled(
        classes.labels,
        splits,
        frame.files,
        concepts=values if concept_names else None,
        concept_names=concept_names,
        predictions=_predictions(frame, reading),
        warnings=warnings,
        names=classes.names,
    )
    facts = {name: frame.columns[name] for name in [*reading.facts, *filter(None, [reading.group])]}
    return replace(dataset, facts=facts, group=reading.group, reading=reading)


def broken_rows(frame: Frame, reading: Reading) -> dict[int, str]:
    """Those to leave out, and why. A failed formula is neither a label nor a blank."""
    cells = frame.columns[reading.label] if reading.label and not frame.labels else []
    errors = set(filter(is_formula_error, set(cells)))
    reasons = {row: f"its label is the spreadsheet error {cell}" for row, cell in enumerate(cells) if cell in errors}
    dropped = [row for row, cell in enumerate(cells) if cell == DROP]
    if reading.dropped:
        dropped += [row for row, cell in enumerate(frame.columns[reading.dropped]) if is_marked_dropped(cell)]
    return reasons | dict.fromkeys(dropped, "the table marks it as dropped")


def _tidy_column(frame: Frame, cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """A word such as NA is a class in an array, where it names the image's folder, and where someone gave it."""
    if frame.are_arrays:
        classes = set(cells) if len(set(cells)) > 1 else set()
    else:
        givers = frame.columns.get("labelled_by", [""] * len(cells))
        rows = zip(cells, frame.files, givers, strict=True)
        classes = {cell for cell, file, by in rows if by or f"/{cell}/" in f"/{file}"}
    return tidy_labels(["" if cell == DROP else cell for cell in cells], not frame.are_arrays, classes)


def _classes(frame: Frame, reading: Reading) -> Classes:
    tidied = [_tidy_column(frame, frame.columns[name]) for name in reading.levels]
    levels = [cells for cells, _ in tidied]
    labels, warnings = _tidy_column(frame, frame.columns[reading.label] if reading.label else [""] * len(frame.files))
    warnings += [warning for _, own in tidied for warning in own]
    labels = [frame.class_names.get(label, label) for label in labels]
    if frame.labels:
        labels = [own or label for own, label in zip(frame.labels, labels, strict=True)]
        return classes_of(labels, levels, may_end_early=False) if levels else Classes(labels, {}, [])
    if reading.label is None:
        return classes_of(labels, levels, may_end_early=True)
    heading = [reading.label]
    is_level = bool(numbered_levels(heading) or named(heading, RANKS)) and not named(heading, LABEL)
    classes = classes_of(labels, levels, may_end_early=is_level)
    return replace(classes, warnings=[*warnings, *classes.warnings])


def _splits(frame: Frame, reading: Reading) -> tuple[Sequence[int], list[str]]:
    otherwise = frame.splits or [UNSPLIT] * len(frame.files)
    if reading.split is None:
        return otherwise, []
    splits, warnings = read_splits(reading.split, frame.columns[reading.split], frame.where)
    return [other if split == UNSPLIT else split for split, other in zip(splits, otherwise, strict=True)], warnings


def _numbers_beside(frame: Frame, reading: Reading) -> dict[str, str]:
    """Where one column numbers the labels that another names, a model's answers may be those numbers."""
    labels = frame.columns[reading.label] if reading.label else []
    for name in reading.facts:
        numbers = frame.columns[name]
        if labels and not are_numerals(labels) and are_numerals(numbers) and one_to_one(numbers, labels):
            return {number.removesuffix(".0"): label for number, label in zip(numbers, labels, strict=True)}
    return {}


def _predictions(frame: Frame, reading: Reading) -> list[str] | None:
    if reading.prediction is None:
        return None
    cells = frame.columns[reading.prediction]
    names = {**_numbers_beside(frame, reading), **frame.class_names}
    answers = {cell: names.get(cell.removesuffix(".0"), clean(cell)) for cell in set(cells)}
    return [answers[cell] for cell in cells]
