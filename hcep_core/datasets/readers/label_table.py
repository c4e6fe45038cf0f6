"""Datasets described by a table of files and labels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcep_core.datasets.dataset import UNSPLIT, Dataset, SkippedFile, check_concepts, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import Allowed, legible
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.columns import FILE, LABEL, PREDICTION, Row, column_key, find_column, rows_below
from hcep_core.datasets.readers.locating import Locate, ReadBytes, locate_on_disk
from hcep_core.errors import HcepError, name_some
from hcep_core.tables import TABLE_SUFFIXES, Rows, read_sheets

_SPLIT = ("split", "set", "subset", "partition")
_ROW_NAME = ("", "id", "imageid", "index", "row", "unnamed:0")
_LEVEL = re.compile(r"(?:hierarchy)?(?:level|l)(\d+)")
_GROUP = ("supercategory", "superclass", "coarselabel", "coarse", "group", "category", "parent")
_TRUTH = {"1": 1.0, "yes": 1.0, "y": 1.0, "true": 1.0, "0": 0.0, "no": 0.0, "n": 0.0, "false": 0.0}
_TRUTH |= dict.fromkeys(("", "nan", "na", "n/a", "#n/a", "?", "-", "unknown", "null"), np.nan)


class _Header(NamedTuple):
    """A row that names a column of files."""

    sheet: Rows
    start: int
    cells: list[str]
    file: int
    label: int | None


@dataclass(frozen=True)
class _Table:
    """A header with the rows below it, each at least as wide, and where the main columns are."""

    source: str
    header: list[str]
    rows: list[Row]
    file: int
    label: int | None
    split: int | None
    prediction: int | None

    def label_in(self, row: Row) -> str:
        """Empty if the row has none."""
        if self.label is None or not row.cells[self.label].strip("/ "):
            return ""
        return row.cells[self.label]


class _Image(NamedTuple):
    row: Row
    file: str
    split: int
    read: ReadBytes


def _truth(cell: str) -> float | None:
    with suppress(ValueError):
        number = float(re.sub(",00?$", "", cell))
        if number in (0, 1):
            return number
    return _TRUTH.get(cell.casefold())


def read_label_table(data: bytes, source: str, locate: Locate) -> Dataset:
    """``source`` is the table's name, which tells a workbook from text and appears in messages."""
    table = _find_table(read_sheets(data, source), source)
    _check_no_misnamed_labels(table)
    is_labelled = any(table.label_in(row) for row in table.rows if row.cells[table.file])
    images, skipped = _find_images(table, locate)
    rows = [image.row for image in images]
    main = (table.file, table.label, table.split, table.prediction)
    others = [column for column, cell in enumerate(table.header) if cell and column not in main]
    levels = _level_columns(table, rows, others) if is_labelled else []
    concepts, ignored = _read_concepts(table, rows, [column for column in others if column not in levels])
    unlike = "no concept and no level" if is_labelled else "no concept"
    warnings = [f"The column {name_some(ignored)} is {unlike}, and was ignored."] if ignored else []
    matrix = np.array(list(concepts.values())).reshape(-1, len(rows)).T
    values, names = check_concepts(matrix, list(concepts), len(rows))
    return labelled(
        _one_spelling([_class_path(row, levels, table.label_in(row)) for row in rows]),
        [image.split for image in images],
        [image.file for image in images],
        read=lambda number: images[number].read(),
        concepts=values if names else None,
        concept_names=names,
        predictions=None if table.prediction is None else [row.cells[table.prediction] for row in rows],
        warnings=warnings,
        skipped=skipped,
    )


def _find_table(sheets: list[Rows], source: str) -> _Table:
    """Title rows may precede the header. It is the first row that names files and labels, or else the fullest."""
    headers = list(_possible_headers(sheets))
    if not headers:
        raise HcepError(f"'{source}' has no header row with the columns 'file' and 'label'. Add one.")
    fullest = max(headers, key=lambda header: len(set(header.cells) - {""}))
    header = next((header for header in headers if header.label is not None), fullest)
    cells = header.cells
    body = rows_below(header.sheet, header.start, source)
    if repeated := sorted({cell for cell in cells if cell and cells.count(cell) > 1}):
        raise HcepError(f"'{source}' has the column {name_some(repeated)} twice. Rename or remove one.")
    split = find_column(cells, _SPLIT)
    return _Table(source, cells, body, header.file, header.label, split, find_column(cells, PREDICTION))


def _possible_headers(sheets: list[Rows]) -> Iterator[_Header]:
    for sheet in sheets:
        for start, cells in enumerate(sheet[:50]):
            file = find_column(cells, FILE)
            if file is not None:
                yield _Header(sheet, start, cells, file, find_column(cells, LABEL))


def _check_no_misnamed_labels(table: _Table) -> None:
    """A table with no label column is taken as unlabelled only if none of its columns could hold classes."""
    if table.label is not None:
        return
    main = (table.file, table.split, table.prediction)
    others = [column for column in range(len(table.header)) if column not in main]
    suspects = [column for column in others if _could_be_labels(table, column)]
    if suspects:
        names = name_some(table.header[column] or f"column {column + 1}" for column in suspects)
        raise HcepError(
            f"'{table.source}' has no column named 'label', but has {names}. Name the column of classes 'label', "
            "or add an empty 'label' column to build without labels."
        )


def _could_be_labels(table: _Table, column: int) -> bool:
    """Any column could, but for a concept and one that numbers the rows."""
    cells = [row.cells[column] for row in table.rows if row.cells[table.file]]
    values = [_truth(cell) for cell in cells]
    n_odd = values.count(None)
    # A concept with a few odd cells gets a message of its own, which names the row.
    if not n_odd or values.count(0) + values.count(1) > n_odd:
        return False
    return column_key(table.header[column]) not in _ROW_NAME or len(set(cells)) < len(cells)


def _find_images(table: _Table, locate: Locate) -> tuple[list[_Image], list[SkippedFile]]:
    images = []
    skipped = []
    for row in table.rows:
        name = legible(row.cells[table.file])
        if not name:
            skipped.append(SkippedFile(file=f"row {row.number}", reason="its row has no file"))
        elif read := locate(name):
            images.append(_Image(row, name, _split_in(table, row), read))
        else:
            skipped.append(SkippedFile(file=name, reason="there is no such file"))
    if not images:
        why = f"'{skipped[0]['file']}': {skipped[0]['reason']}" if skipped else "it has no rows"
        raise HcepError(f"'{table.source}' names no usable image ({why}). Paths are relative to the table's folder.")
    return images, skipped


def _split_in(table: _Table, row: Row) -> int:
    if table.split is None or not row.cells[table.split]:
        return UNSPLIT
    word = row.cells[table.split]
    split = split_of(word)
    if split is None:
        raise HcepError(f"Row {row.number} of '{table.source}' has the split '{word}'. Use train, val or test.")
    return split


def _level_columns(table: _Table, rows: list[Row], columns: list[int]) -> list[int]:
    """Those of ``columns`` that name a label's ancestors, from the top down."""
    keys = {column: column_key(table.header[column]) for column in columns}
    depths = {}
    for column, key in keys.items():
        if numbered := _LEVEL.fullmatch(key):
            depths[column] = int(numbered[1])
    if depths:
        return sorted(depths, key=lambda column: depths[column])
    groups = [column for word in _GROUP for column in columns if keys[column] == word]
    # A column of nothing but yes and no is a concept, even if it is called "group".
    return [column for column in groups if any(_truth(row.cells[column]) is None for row in rows)]


def _class_path(row: Row, levels: list[int], label: str) -> str:
    if not label:
        return ""
    parts = [row.cells[column] for column in levels if row.cells[column]]
    if not parts or parts[-1] != label:
        parts.append(label)
    return "/".join(parts)


def _one_spelling(labels: list[str]) -> list[str]:
    """Labels that differ only in letter case take their first spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(label.casefold(), label) for label in labels]


def _read_concepts(
    table: _Table, rows: list[Row], columns: list[int]
) -> tuple[dict[str, list[float | None]], list[str]]:
    """The values of each column that is a concept, and the names of the others."""
    concepts = {}
    ignored = []
    for column in columns:
        name = table.header[column]
        values = [_truth(row.cells[column]) for row in rows]
        odd = [row for row, value in zip(rows, values, strict=True) if value is None]
        n_known = values.count(0) + values.count(1)
        if n_known and not odd:
            concepts[name] = values
        elif n_known > len(odd):
            raise HcepError(
                f"Row {odd[0].number} of '{table.source}' has '{odd[0].cells[column]}' for the concept '{name}'. "
                "Use 1 or 0, yes or no, true or false, or leave it blank."
            )
        else:
            ignored.append(name)
    return concepts, ignored


def _read(path: Path, allowed: Allowed) -> Dataset:
    return read_label_table(path.read_bytes(), path.name, locate_on_disk(path.parent, allowed))


READER = Reader("a .csv, .tsv or .xlsx table", has_suffix(*TABLE_SUFFIXES), _read)
