"""Joining matched tables by image, and turning their columns into a dataset. Embeddings files share the second step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from hcep_core.datasets.attributes import looks_like_attribute
from hcep_core.datasets.dataset import TRAIN, UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import (
    DROP,
    Classes,
    classes_of,
    is_formula_error,
    is_marked_dropped,
    labelled,
    tidy_labels,
)
from hcep_core.datasets.listings import has_image_suffix, legible
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.formats import text_frame
from hcep_core.datasets.readers.tabular.matching import Locator, MatchedTable, name_parts
from hcep_core.datasets.readers.tabular.roles import (
    RowName,
    are_distinct,
    are_numerals,
    assign_roles,
    likeliest_label,
    listed,
    one_to_one,
    read_attributes,
    read_concepts,
    read_splits,
)
from hcep_core.datasets.reading import Choices, Reading, ReadingError, is_none
from hcep_core.datasets.split_names import TRAIN_AND_VAL, split_of, splits_in_paths, splits_mentioned
from hcep_core.files.headings import LABEL, RANKS, column_key, named, numbered_levels
from hcep_core.files.text import clean
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame

NameLists = Mapping[str, Mapping[str, str]]
"""By file, the class name that it gives to each number."""

_MAX_SHARE_IN_TWO_SPLITS = 0.1
"""With more of the images in the tables of two splits, those tables are folds."""


@dataclass(frozen=True)
class Selection:
    """The tables to use."""

    primary: Sequence[MatchedTable]
    """Those whose images are the dataset's."""
    extra: Sequence[MatchedTable] = ()
    """Those that only add columns."""
    folders: Layout | None = None
    """Where there is no primary table, the class folders that give the images and labels."""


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
    are_arrays: bool = False
    """A program wrote the cells, so their letter case counts, and a word such as NA is a class."""

    def column(self, name: str | None) -> list[str]:
        """Blank if there is no such column."""
        return self.cells[name].tolist() if name in self.cells else [""] * len(self.files)


def assemble(selection: Selection, locator: Locator, choices: Choices, name_lists: NameLists) -> Dataset:
    """Join the tables, give each column its role, add splits and class names from elsewhere, and make the dataset."""
    tables = [*selection.primary, *selection.extra]
    places = selection.folders.places if selection.folders else {}
    images = list(dict.fromkeys([*places, *(image for table in selection.primary for image in table.images)]))
    file = tables[0].file
    label = next((table.label for table in tables if table.label), "")
    cells = _join(tables, images, file, label)
    names = [table.name for table in tables]
    rows = ImageRows(
        source=name_some(names, 3),
        files=images if places else _file_names(cells[file].tolist(), images, selection.primary),
        cells=cells,
        row_name=lambda row: _first_row_about(images[row], tables),
        labels=["/".join(place.path) for place in places.values()] or None,
    )

    settled = choices.copy()
    if choices.get("label") is None:
        settled["label"] = label
    if places and choices.get("levels") is None:
        settled["levels"] = []
    known = Reading(tables=names, file=file, labels_from="the folders" if places else None)
    reading = assign_roles(cells, known, settled, rows.source, is_list=not any(table.has_header for table in tables))

    warnings: list[str] = []
    if not is_none(choices.get("split")):
        splits, origin, warnings = _splits_by_name(images, tables)
        rows = replace(rows, splits=splits)
        reading = replace(reading, splits_from=origin)
    rows, reading = _with_class_names(rows, reading, images, name_lists)
    warnings += [warning for table in tables for warning in [*table.warnings, *_repeat_warnings(table)]]
    dataset = replace(
        to_dataset(rows, reading, choices),
        read=_image_reader(images, tables, locator),
        skipped=[item for table in selection.primary for item in table.skipped],
    )
    return dataset.warn(*warnings).skip(rows_to_skip(rows, reading))


def _join(tables: Sequence[MatchedTable], images: Sequence[str], file: str, label: str) -> "DataFrame":
    """One row for each image. Of several cells about it under one heading, the first that is not blank counts."""
    import pandas

    index = pandas.Index(images, dtype=object)
    headings: dict[str, str] = {}
    parts = defaultdict(list)
    for table in tables:
        renamed = {name: headings.get(column_key(name), name) for name in table.cells}
        renamed |= {table.label: label, table.file: file}
        for name, column in table.cells.set_axis(index.get_indexer(table.images)).items():
            headings[column_key(renamed[name])] = renamed[name]
            parts[renamed[name]].append(column[column != ""])
    columns = {heading: pandas.concat(own).groupby(level=0).first() for heading, own in parts.items()}
    return text_frame(columns, range(len(images))).fillna("")


def _first_row_about(image: str, tables: Sequence[MatchedTable]) -> str:
    for table in tables:
        if image in table.images:
            return f"Row {table.cells.index[table.images.index(image)]} of '{table.name}'"
    return f"'{image}'"


def _file_names(cells: list[str], images: list[str], tables: Sequence[MatchedTable]) -> list[str]:
    """As a lone table spells them, if that names each file. Otherwise their names in the listing."""
    names = list(map(legible, cells))
    may_stay = len(tables) == 1 or all(table.image_column for table in tables)
    return names if may_stay and are_distinct(names) and all(map(has_image_suffix, names)) else images


def _image_reader(images: Sequence[str], tables: Sequence[MatchedTable], locator: Locator) -> Callable[[int], bytes]:
    """Reads an image by its row, from the table that holds it if one does."""
    inside = {
        image: partial(table.image_column.read, row)
        for table in tables
        if table.image_column and table.image_column.name == table.file
        for row, image in enumerate(table.images)
    }
    return lambda row: inside[images[row]]() if images[row] in inside else locator.read(images[row])


def _repeat_warnings(table: MatchedTable) -> list[str]:
    """About files that have several rows."""
    repeated = [image for image, count in Counter(table.images).items() if count > 1]
    if not repeated:
        return []
    labels = defaultdict(list)
    for image, label in dict.fromkeys(zip(table.images, table.cells.get(table.label, []), strict=False)):
        if label:
            labels[image].append(label)
    conflicts = [image for image in repeated if len(labels[image]) > 1]
    if not conflicts:
        return [f"The file {name_some(repeated, 3)} is on several rows of '{table.name}', and counts once."]
    return [
        f"In '{table.name}', one file has two labels or more: '{conflicts[0]}' has {name_some(labels[conflicts[0]])}. "
        f"Files like that: {len(conflicts):,}. Each keeps its first label. Give each file one row."
    ]


def named_splits(tables: Sequence[MatchedTable]) -> dict[str, int]:
    """The split of each table whose name says one. ``trainval`` gives way to ``train``."""
    meanings = splits_mentioned(part for table in tables for part in name_parts(table))
    words = {table.name: word for table in tables for word in reversed(name_parts(table)) if word in meanings}
    plain = {name: word for name, word in words.items() if not TRAIN_AND_VAL.search(word)}
    has_train = any(meanings[word] == TRAIN for word in plain.values())
    return {name: meanings[word] for name, word in (plain if has_train else words).items()}


def _splits_by_name(
    images: Sequence[str], tables: Sequence[MatchedTable]
) -> tuple[list[int] | None, str | None, list[str]]:
    """Each image's split by its table's name or else by its folders, which of the two that was, and warnings."""
    splits = named_splits(tables)
    found: dict[str, int] = {}
    in_two = set()
    for table in sorted((table for table in tables if table.name in splits), key=lambda table: splits[table.name]):
        split = splits[table.name]
        in_two |= {image for image in table.images if found.setdefault(image, split) != split}
    warnings = []
    if len(in_two) > _MAX_SHARE_IN_TWO_SPLITS * len(images):
        warnings = [f"The tables {name_some(splits, 3)} disagree on the splits, so none are taken. Choose a --table."]
        found = {}
    elif in_two:
        warnings = [f"{name_some(sorted(in_two), 3)} is in the tables of two splits, and stays in the first."]
    by_table = [found.get(image, UNSPLIT) for image in images]
    by_folder = splits_in_paths(images)
    if len(set(by_table) - {UNSPLIT}) < 2 <= len(set(by_folder) - {UNSPLIT}):
        return by_folder, "the folders", []
    if len(set(by_table)) > 1:
        return by_table, "the tables' names", warnings
    return None, None, warnings


def _with_class_names(
    rows: ImageRows, reading: Reading, images: Sequence[str], name_lists: NameLists
) -> tuple[ImageRows, Reading]:
    """Labels that are numbers get the names of the folders, or of a list, if those match them one to one."""
    if not are_numerals(rows.column(reading.label)):
        return rows, reading
    numbers = [cell.removesuffix(".0") for cell in rows.column(reading.label)]
    folders = rows.labels or ["/".join(image.split("/")[-2:-1]) for image in images]
    pairs = {(number, folder) for number, folder in zip(numbers, folders, strict=True) if number and folder}
    wanted = set(numbers) - {"", "nan"}

    def names_all(names: Mapping[str, str]) -> bool:
        return wanted <= names.keys() and are_distinct([names[number] for number in wanted])

    if len(pairs) == len(dict(pairs)) > 1 and not are_numerals(folders) and names_all(dict(pairs)):
        origin = reading.labels_from or "named by the folders"
        return replace(rows, class_names=dict(pairs)), replace(reading, labels_from=origin)
    for file, names in name_lists.items():
        if names_all(names):
            origin = reading.labels_from or f"named by '{file}'"
            reading = replace(reading, labels_from=origin, tables=[*reading.tables, file])
            return replace(rows, class_names=names), reading
    return rows, reading


def to_dataset(rows: ImageRows, reading: Reading, choices: Choices) -> Dataset:
    """Read each column in its role. The caller adds the images themselves."""
    lacks_labels = choices.get("label") is None and not (rows.labels or reading.label or reading.levels)
    # The images are taken as unlabelled only if no other column could hold classes.
    if lacks_labels and (likeliest := likeliest_label(rows.cells[reading.facts])):
        raise ReadingError(
            f"{rows.source} has no column named 'label'. Its columns are {listed(reading.columns)}. "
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
        values, concept_names = check_concepts(values, list(concept_cells), len(rows.files))
        dataset = labelled(classes.labels, splits, rows.files, names=classes.names)
    except HcepError as error:
        raise ReadingError(str(error), reading) from error
    warnings = [*classes.warnings, *split_warnings, *concept_warnings]
    if like_splits := [name for name in reading.concepts if split_of(name) is not None]:
        warnings.append(f"{name_some(like_splits)} is taken as a concept. If it is a split, choose the --split-column.")
    if reading.facts:
        warnings.append(
            f"Columns that are kept as facts about each image, and otherwise ignored: {name_some(reading.facts, 8)}."
        )
    return replace(
        dataset,
        concepts=values if concept_names else None,
        concept_names=concept_names,
        attributes=attributes,
        predictions=_predictions(rows, reading) if reading.prediction else None,
        facts={name: rows.column(name) for name in [*reading.facts, *attributes, reading.group] if name},
        group=reading.group,
        reading=reading,
        warnings=(*warnings, *dataset.warnings),
    )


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
    labels = [rows.class_names.get(label, label) for label in labels]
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


def _predictions(rows: ImageRows, reading: Reading) -> list[str]:
    """A model's answers, with numbers turned into the names of their classes."""
    cells = rows.column(reading.prediction)
    names = {**_class_numbers(rows, reading), **rows.class_names}
    answers = {cell: names.get(cell.removesuffix(".0"), clean(cell)) for cell in set(cells)}
    return [answers[cell] for cell in cells]


def _class_numbers(rows: ImageRows, reading: Reading) -> dict[str, str]:
    """The label of each number, where another column numbers the labels."""
    labels = rows.column(reading.label)
    if reading.label and not are_numerals(labels):
        for numbers in map(rows.column, reading.facts):
            if are_numerals(numbers) and one_to_one(numbers, labels):
                return {number.removesuffix(".0"): label for number, label in zip(numbers, labels, strict=True)}
    return {}
