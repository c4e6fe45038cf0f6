"""Turning the columns about some images into a dataset, for tables and for arrays alike."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from hcep_core.datasets.attributes import looks_like_attribute
from hcep_core.datasets.dataset import PROBABILITIES, SHAPES, TAGS, UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import (
    DROP,
    Classes,
    classes_of,
    is_formula_error,
    is_marked_dropped,
    labelled,
    tidy_labels,
)
from hcep_core.datasets.predictions import read_predictions
from hcep_core.datasets.readers.tabular.roles import (
    NAME_HEADING,
    RowName,
    are_numerals,
    likeliest_label,
    listed,
    one_to_one,
    read_attributes,
    read_concepts,
    read_splits,
)
from hcep_core.datasets.reading import Choices, Reading, ReadingError, is_none
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import LABEL, OTHER_LABEL, RANKS, named, numbered_levels
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame


_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class ImageRows:
    """Columns about some images, with what is known from elsewhere. Every sequence has an item for each image."""

    source: str
    """For messages, with its quotation marks."""
    files: Sequence[str]
    cells: "DataFrame"
    row_name: RowName
    splits: Sequence[int] | None = None
    """For rows to which no column gives one."""
    labels: Sequence[str] | None = None
    """From the folders. They come before a column's."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    """For labels that are numbers."""
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    """For labels that are names already: their numbers in the source."""
    are_arrays: bool = False
    """A program wrote the cells, so their letter case counts, and a word such as NA is a class."""

    def column(self, name: str | None) -> list[str]:
        """Blank if there is no such column."""
        return self.cells[name].tolist() if name in self.cells else [""] * len(self.files)


def to_dataset(rows: ImageRows, reading: Reading, choices: Choices) -> Dataset:
    """Read each column in its role. The caller adds the images themselves."""
    lacks_labels = choices.get("label") is None and not (rows.labels or reading.label or reading.levels)
    # The images are taken as unlabelled only if no other column could hold classes.
    likeliest = likeliest_label(rows.cells[reading.facts]) if lacks_labels else None
    is_measurement = are_numerals(rows.column(likeliest)) and len(set(rows.column(likeliest))) > _MOST_NUMBERED_CLASSES
    if likeliest and not (reading.concepts and is_measurement):
        seen = listed([*reading.columns, *filter(None, [reading.embeddings]), *reading.unused])
        raise ReadingError(
            f"{rows.source} has no column named 'label'. Its columns are {seen}. "
            f"Choose one as the --label-column, such as '{likeliest}', or rename it 'label'. "
            "Choose none to build without labels.",
            reading,
        )
    try:
        classes = _classes(rows, reading)
        splits, split_warnings = read_splits(reading.split or "", rows.column(reading.split), rows.row_name)
        if rows.splits:
            splits = [other if own == UNSPLIT else own for own, other in zip(splits, rows.splits, strict=True)]
        if choices.get("concepts") is None and not rows.are_arrays:
            reading = _with_attributes(rows, reading, classes.labels)
        concept_cells = rows.cells[list(dict.fromkeys(reading.concepts))]
        attributes = read_attributes(concept_cells)
        concept_cells = concept_cells.drop(columns=list(attributes))
        values, concept_warnings = read_concepts(concept_cells, rows.row_name)
        wants_tags = not choices.get("objects") and not any(map(is_none, choices.get("concepts") or ()))
        tags = _tags(rows, reading, list(concept_cells)) if wants_tags else {}
        values = np.column_stack([values, *tags.values()])
        values, concept_names = check_concepts(values, [*concept_cells, *tags], len(rows.files))
        dataset = labelled(classes.labels, splits, rows.files, names=classes.names)
    except HcepError as error:
        raise ReadingError(str(error), reading) from error
    warnings = [*classes.warnings, *split_warnings, *concept_warnings]
    if like_splits := [name for name in reading.concepts if split_of(name) is not None]:
        warnings.append(f"{name_some(like_splits)} is taken as a concept. If it is a split, choose the --split-column.")
    if tags:
        warnings.append(f"Some images have several labels, so each label is a concept too: {name_some(tags, 5)}.")
    facts = {
        name: rows.column(name)
        for name in [*reading.facts, *attributes, reading.group, SHAPES]
        if name and name in rows.cells
    }
    numbering = {**_class_numbers(rows, reading), **rows.class_numbers, **rows.class_names}
    if reading.facts:
        warnings.append(
            f"Columns that are kept as facts about each image, and otherwise ignored: {name_some(reading.facts, 8)}."
        )
    dataset = replace(
        dataset,
        concepts=values if concept_names else None,
        concept_names=concept_names,
        attributes=attributes,
        facts=facts,
        class_numbers=numbering,
        group=reading.group,
        reading=reading,
        warnings=(*warnings, *dataset.warnings),
    )
    return dataset if is_none(choices.get("prediction")) else _with_predictions(dataset, rows.cells)


def _with_predictions(dataset: Dataset, cells: "DataFrame") -> Dataset:
    reading = dataset.reading
    scores = cells[[name for name in (*reading.facts, PROBABILITIES, reading.prediction) if name in cells]]
    found = read_predictions(scores, reading.prediction, dataset.tree.classes, dataset.class_numbers)
    if not found:
        return dataset
    facts = {**dataset.facts, PROBABILITIES: found.probabilities} if any(found.probabilities) else dataset.facts
    dataset = replace(dataset, predictions=found.answers, facts=facts).warn(*found.warnings)
    return dataset.with_reading(prediction=reading.prediction or "the probabilities")


def _tags(rows: ImageRows, reading: Reading, taken: Collection[str]) -> dict[str, np.ndarray]:
    """If an image has several labels, then for each label (n,) of 0 and 1, or NaN where a label is missing."""
    has_objects = TAGS in rows.cells
    cells = rows.column(TAGS) if has_objects else _tidy_column(rows, reading.label)[0]
    if not any("|" in cell for cell in set(cells)):
        return {}
    tags: dict[str, np.ndarray] = defaultdict(
        np.array([0 if cell or has_objects else np.nan for cell in cells], "f4").copy
    )
    for row, cell in enumerate(cells):
        for tag in filter(None, cell.split("|")):
            tags[rows.class_names.get(tag, tag).replace("/", "∕")][row] = 1
    return {name: tags[name] for name in sorted(tags) if name not in taken}


def _with_attributes(rows: ImageRows, reading: Reading, labels: Sequence[str]) -> Reading:
    """The facts that look like attributes become concepts."""
    facts = [name for name in reading.facts if not looks_like_attribute(name, rows.column(name), labels)]
    concepts = {*reading.concepts, *reading.facts} - set(facts)
    return replace(reading, concepts=[name for name in reading.columns if name in concepts], facts=facts)


def rows_to_skip(rows: ImageRows, reading: Reading) -> dict[int, str]:
    """The rows to leave out, and why. A failed formula is neither a label nor a blank."""
    labels = rows.column(None if rows.labels else reading.label)
    errors = set(filter(is_formula_error, set(labels)))
    reasons = {}
    for row, (label, dropped) in enumerate(zip(labels, rows.column(reading.dropped), strict=True)):
        if is_marked_dropped(dropped) or label == DROP:
            reasons[row] = "the table marks it as dropped"
        elif label in errors:
            reasons[row] = f"its label is the spreadsheet error {label}"
    return reasons


def _classes(rows: ImageRows, reading: Reading) -> Classes:
    labels, warnings = _tidy_column(rows, reading.label)
    names = {label: "|".join(rows.class_names.get(own, own) for own in label.split("|")) for label in set(labels)}
    labels = [names[label] for label in labels]
    levels = []
    for name in reading.levels:
        level, level_warnings = _tidy_column(rows, name)
        levels.append(level)
        warnings += level_warnings
    if rows.labels:
        labels = [own or label for own, label in zip(rows.labels, labels, strict=True)]
        return classes_of(labels, levels, may_end_early=False) if levels else Classes(labels, {}, [])
    if reading.label is None:
        return classes_of(labels, levels, may_end_early=True)
    heading = [reading.label]
    is_level = bool(numbered_levels(heading) or named(heading, RANKS)) and not named(heading, LABEL)
    classes = classes_of(labels, levels, may_end_early=is_level)
    return replace(classes, warnings=[*warnings, *classes.warnings])


def _tidy_column(rows: ImageRows, name: str | None) -> tuple[list[str], list[str]]:
    """A word such as NA is a class in an array, where it names the image's folder, and where someone gave it."""
    cells = rows.column(name)
    if rows.are_arrays:
        classes = set(cells) if len(set(cells)) > 1 else set()
    else:
        labellings = zip(cells, rows.files, rows.column("labelled_by"), strict=True)
        classes = {cell for cell, file, by in labellings if by or f"/{cell}/" in f"/{file}"}
    return tidy_labels(["" if cell == DROP else cell for cell in cells], not rows.are_arrays, classes)


def _class_numbers(rows: ImageRows, reading: Reading) -> dict[str, str]:
    """The label of each number, where another column numbers the labels."""
    labels = rows.column(reading.label)
    if reading.label and not are_numerals(labels):
        for numbers in map(rows.column, reading.facts):
            if are_numerals(numbers) and one_to_one(numbers, labels):
                return {number.removesuffix(".0"): label for number, label in zip(numbers, labels, strict=True)}
    return {}


def label_columns(rows: ImageRows, reading: Reading) -> list[str]:
    """Those that change with an image's class: the label, its levels, and any that numbers or names the classes."""
    labels = rows.column(reading.label)
    about_classes = filter(NAME_HEADING.search, map(str.casefold, reading.facts))
    twins = {*about_classes, *named(reading.facts, OTHER_LABEL)}
    same = [name for name in reading.facts if {name, name.casefold()} & twins and one_to_one(rows.column(name), labels)]
    return [reading.label, *reading.levels, *same] if reading.label else []
