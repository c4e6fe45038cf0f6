"""Joining matched tables by image, with the splits and class names that other files give."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from hcep_core.datasets.dataset import TRAIN, UNSPLIT, Dataset
from hcep_core.datasets.listings import has_image_suffix, legible
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.formats import text_frame
from hcep_core.datasets.readers.tabular.matching import Locator, MatchedTable, name_parts
from hcep_core.datasets.readers.tabular.roles import (
    are_distinct,
    are_numerals,
    assign_roles,
)
from hcep_core.datasets.readers.tabular.rows import ImageRows, label_columns, rows_to_skip, to_dataset
from hcep_core.datasets.readers.tabular.vectors import stacked_embeddings, unusable_rows
from hcep_core.datasets.reading import Choices, Reading, is_none
from hcep_core.datasets.split_names import TRAIN_AND_VAL, Place, splits_in_paths, splits_mentioned
from hcep_core.files.headings import column_key
from hcep_core.runtime.errors import name_some

if TYPE_CHECKING:
    from pandas import DataFrame

    from hcep_core.datasets.readers.annotated.documents import Annotation, Documents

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
class FileOrigin:
    """Where the labels of a folder's or a table's images lie. A position in ``images`` is an image's number."""

    locator: Locator
    images: Sequence[str]
    places: Mapping[str, Place]
    """Of those that their folder labels."""
    tables: Sequence[MatchedTable] = ()
    rows: ImageRows | None = None
    label_columns: Sequence[str] = ()
    documents: "Documents | None" = None
    objects: Sequence[tuple[int, "Annotation"]] = ()
    """If the dataset is of objects: each one's image, and its annotation."""

    @property
    def annotations(self) -> dict[int, Sequence["Annotation"]]:
        numbers = {image: number for number, image in enumerate(self.images)}
        return {
            numbers[image]: table.annotated.images[line - 1].annotations
            for table in self.tables
            if table.annotated
            for line, image in zip(table.cells.index, table.images, strict=True)
            if image in numbers
        }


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
        class_numbers=tables[0].class_numbers,
    )

    settled = choices.copy()
    if choices.get("label") is None:
        settled["label"] = label
    if places and choices.get("levels") is None:
        settled["levels"] = []
    unused = list(dict.fromkeys(name for table in tables for name in table.unused))
    known = Reading(tables=names, file=file, labels_from="the folders" if places else None, unused=unused)
    if selection.primary and all(table.vectors for table in selection.primary):
        known = replace(known, embeddings=next(iter(tables[0].vectors)))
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
        origin=FileOrigin(locator, images, places, tables, rows, label_columns(rows, reading)),
    )
    if unused:
        warnings.append(f"Fields and columns that are not used: {name_some(unused, 12)}.")
    reasons = rows_to_skip(rows, reading)
    if reading.embeddings:
        embeddings = stacked_embeddings(
            [own for table in selection.primary for own in table.vectors.values()], rows.source
        )
        dataset = replace(dataset, embeddings=embeddings)
        reasons |= unusable_rows(embeddings)
    return dataset.warn(*warnings).skip(reasons)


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
    are_names = all(map(has_image_suffix, names)) or (all(names) and all(table.vectors for table in tables))
    return names if may_stay and are_distinct(names) and are_names else images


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
    wanted = set(numbers) - {"", "nan", "-1"}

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
