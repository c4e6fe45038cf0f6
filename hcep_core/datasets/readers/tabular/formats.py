"""Reading a spreadsheet, a text list or JSON as tables of text."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hcep_core.backbones.images import SUFFIXES
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import FILE, ID, LABEL, named
from hcep_core.files.tables import (
    TABLE_SUFFIXES,
    Rows,
    cell_text,
    column_at,
    columns_of,
    read_sheets,
    reading_json,
    unguard,
)
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame

    from hcep_core.datasets.readers.annotated.documents import AnnotatedSet

Opener = Callable[[], IO[bytes]]
Record = dict[str, Any]

TABLE_ONLY_SUFFIXES = (*TABLE_SUFFIXES, ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather")
TEXT_SUFFIXES = (".txt", ".json")
"""Of files that may hold a table, class names or anything else."""
HEADER_ROWS = 50
"""How far down a header is looked for."""
_IMAGE_NAME = re.compile(rf".*?(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})(?=$|[\s,;?])", re.IGNORECASE)
_DECIMAL = re.compile(r"-?\d*\.\d{3,}(e[-+]?\d+)?")
_NOT_SPACE = re.compile(r"\S")
_UNNAMED = "column 2"
"""The heading of a JSON value that comes with a file, and with no key of its own."""


class ImageColumn(NamedTuple):
    """A column that holds the images themselves. ``read`` takes a row, from 0."""

    name: str
    read: Callable[[int], bytes]


@dataclass(frozen=True, eq=False)
class Table:
    path: str
    cells: "DataFrame"
    """Text, indexed by each row's number in the file, from 1."""
    sheet: str = ""
    """Empty unless the workbook has several."""
    has_header: bool = True
    image_column: ImageColumn | None = None
    warnings: Sequence[str] = ()
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By heading, a matrix with a row for each of its own."""
    annotated: "AnnotatedSet | None" = None
    """What it was made from, if not from a table."""
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    unused: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"{self.path}:{self.sheet}" if self.sheet else self.path


def is_table_only(name: str) -> bool:
    """Unlike text and JSON, which may hold anything."""
    return name.lower().endswith(TABLE_ONLY_SUFFIXES)


def read_tables(opened: Opener, path: str, decoder: Decoder) -> list[Table]:
    """The file's one table, or one for each sheet that is not empty."""
    name = path.lower()
    with opened() as file:
        data = file.read()
    if name.endswith((".json", ".jsonl", ".ndjson")):
        tables = [records_table(_json_records(decoder.text(data, path), path), path)]
    else:
        sheets = {title: rows for title, rows in read_sheets(data, path, decoder).items() if any(map(any, rows))}
        read = _list_table if name.endswith(".txt") else _sheet_table
        tables = [replace(read(rows, path), sheet=title if len(sheets) > 1 else "") for title, rows in sheets.items()]
    return [replace(table, warnings=decoder.warnings) for table in tables]


def text_frame(columns: Mapping[str, Sequence[str]], index: Sequence[int]) -> "DataFrame":
    """A frame of Python strings. pandas is slow to import, so the readers make all their frames here."""
    import pandas

    return pandas.DataFrame(columns, index, dtype=object)


def _sheet_table(rows: Rows, path: str) -> Table:
    """Title rows may come first. Without a header, the table starts at the first row that names an image."""
    top = rows[:HEADER_ROWS]
    first_image = next((number for number, cells in enumerate(top) if any(map(_IMAGE_NAME.fullmatch, cells))), len(top))
    start = _header_row(top[:first_image], _usual_width(rows))
    if start is None:
        body = {line: cells for line, cells in enumerate(rows, 1) if any(cells) and line > first_image}
        return Table(path, _frame_of([""] * max(map(len, rows)), body), has_header=False)
    if 2 * sum(bool(_DECIMAL.fullmatch(cell)) for cell in rows[start]) > len(rows[start]):
        raise HcepError(f"'{path}' starts with numbers. Add a header row, such as label, emb_0, emb_1 and so on.")
    if repeated := sorted(cell for cell, count in Counter(rows[start]).items() if cell and count > 1):
        raise HcepError(f"'{path}' has the column {name_some(repeated)} twice. Rename or remove one.")
    return Table(path, frame_below(rows, start, path))


def _header_row(rows: Rows, width: int) -> int | None:
    """The first row that names files and labels, else the fullest that names files, else the first of full width."""
    naming = [number for number, cells in enumerate(rows) if named(cells, (*FILE, *ID))]
    for number in naming:
        if named(rows[number], LABEL):
            return number
    if naming:
        return max(naming, key=lambda number: len(set(rows[number]) - {""}))
    return next((number for number, cells in enumerate(rows) if width and _width(cells) >= width), None)


def _usual_width(rows: Rows) -> int:
    widths = Counter(filter(None, map(_width, rows[: 20 * HEADER_ROWS])))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def frame_below(rows: Rows, start: int, source: str) -> "DataFrame":
    """The rows under the header at ``start``, by line number, without blank ones and repeats of the header."""
    header = rows[start]
    body = {line: cells for line, cells in enumerate(rows[start + 1 :], start + 2) if any(cells) and cells != header}
    for line, cells in body.items():
        if any(cells[len(header) :]):
            raise HcepError(f"Row {line} of '{source}' has more cells than the header. Quote its commas.")
    return _frame_of(header, body)


def _frame_of(header: list[str], body: dict[int, list[str]]) -> "DataFrame":
    """A column with no heading is named by its number, or left out if it is blank."""
    columns: dict[str, list[str]] = {}
    for place, heading in enumerate(header):
        cells = column_at(body.values(), place)
        if heading or any(cells):
            columns.setdefault(unguard(heading) or f"column {place + 1}", cells)
    return text_frame(columns, list(body))


def _list_table(rows: Rows, path: str) -> Table:
    """A text file whose lines each name an image, often with its label after a space."""
    if _usual_width(rows) < 2:
        lines = [",".join(cells) for cells in rows]
        rows = _with_split_column(list(map(_split_at_spaces, lines)))
        if len(lines) > 2 and lines[0].isdecimal() and not _IMAGE_NAME.match(lines[1]) and _IMAGE_NAME.match(lines[2]):
            header = lines[1].split()  # as in CelebA: a count, then a header that may leave out the file
            return _sheet_table([[], ["file", *header][-len(rows[2]) :], *rows[2:]], path)
    if any(named(cells, (*FILE, *ID)) for cells in rows[:HEADER_ROWS]):
        return _sheet_table(rows, path)
    body = {line: cells for line, cells in enumerate(rows, 1) if any(cells) and not cells[0].startswith("#")}
    kind = re.search("partition|identity", path.rpartition("/")[2].lower())
    if kind and _usual_width(rows) == 2:
        return Table(path, _frame_of(["file", "split" if kind[0] == "partition" else "person_id"], body))
    return Table(path, _frame_of([""] * min(_usual_width(rows), HEADER_ROWS), body), has_header=False)


def _split_at_spaces(line: str) -> list[str]:
    """Both a path and a class name may hold spaces."""
    name = _IMAGE_NAME.match(line)
    file = name[0] if name else line.partition(" ")[0]
    rest = line[len(file) :].split()
    are_numbers = all(re.fullmatch(r"-?[\d.]+", word) for word in rest[1:])
    return [file, *rest] if are_numbers else [file, " ".join(rest)]


def _with_split_column(rows: Rows) -> Rows:
    """If every label ends in a split's name, and not all in the same, that is a column of its own."""
    parts = [cells[-1].rpartition(" ") for cells in rows if any(cells)]
    end_in_splits = all(label and split_of(last) is not None for label, _, last in parts)
    if not end_in_splits or len({last for _, _, last in parts}) < 2:
        return rows
    return [[*cells[:-1], *cells[-1].rsplit(" ", 1)] for cells in rows]


def records_table(nested: Sequence[Record], path: str) -> Table:
    """A nested value is headed by its last key, or by its whole path of keys where that is needed."""
    records = list(map(_flattened, nested))
    keys = columns_of(records)
    last_parts = Counter(key[-1] for key in keys)
    columns = {}
    for key in keys:
        heading = key[-1] if last_parts[key[-1]] == 1 else ".".join(key)
        columns[heading] = [record.get(key, "") for record in records]
    return Table(path, text_frame(columns, range(1, len(records) + 1)), has_header=_UNNAMED not in columns)


def _json_records(text: str, path: str) -> list[Record]:
    with reading_json(path):
        values = list(json_documents(text))
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    elif len(values) == 1 and isinstance(values[0], dict) and path.lower().endswith(".json"):
        return _from_mapping(values[0], path)
    if not _are_records(values) and not _are_rows(values):
        raise HcepError(f"'{path}' is no list of records. Give one for each image, with its file and label.")
    return list(map(_as_record, values))


def json_documents(text: str) -> Iterator[Any]:
    """JSON values one after another, on lines of their own or not."""
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _are_rows(value: list[Any]) -> bool:
    """Whether the items are lists that start with an image's name."""
    return bool(value) and all(isinstance(row, list) and row and _IMAGE_NAME.fullmatch(str(row[0])) for row in value)


def _as_record(item: Any) -> Record:
    if isinstance(item, list):
        return {f"column {place}": value for place, value in enumerate(item, 1)}
    return item if isinstance(item, dict) else {"file": item}


def _from_mapping(data: Record, path: str) -> list[Record]:
    """Lists by split, one list of records, columns, labels by file, or files by label."""
    lists = {key: value for key, value in data.items() if isinstance(value, list)}
    if len(lists) > 1 and all(split_of(key) is not None for key in lists):
        return [_as_record(item) | {"split": split} for split, items in lists.items() for item in items]
    tables = [items for items in lists.values() if _are_records(items) or _are_rows(items)]
    if len(tables) == 1:
        return list(map(_as_record, tables[0]))
    if named(data, (*FILE, *ID)) and all(isinstance(cells, list | dict) for cells in data.values()):
        return _from_columns(data)
    if data and (all(map(_IMAGE_NAME.fullmatch, data)) or _are_labels_by_id(data)):
        return [{"file": file} | (own if isinstance(own, dict) else {_UNNAMED: own}) for file, own in data.items()]
    if data and len(lists) == len(data):
        return [{"file": file, "label": label} for label, files in lists.items() for file in files]
    raise HcepError(f"'{path}' is no list of records.")


def _are_labels_by_id(data: Record) -> bool:
    """Labels recur, which the names of class numbers do not."""
    return all(isinstance(label, str) for label in data.values()) and 2 * len(set(data.values())) <= len(data)


def _from_columns(data: Record) -> list[Record]:
    """Each column is a list, or a mapping from the rows' names."""
    rows: dict[str, Record] = defaultdict(dict)
    for heading, cells in data.items():
        for row, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            rows[str(row)][heading] = cell
    return list(rows.values())


def _flattened(record: Record) -> dict[tuple[str, ...], str]:
    """Each value under its path of keys, with those of a list joined. ``pandas.json_normalize`` stops at lists."""
    values = defaultdict(list)

    def collect(value: Any, key: tuple[str, ...]) -> None:
        if isinstance(value, dict):
            for name, inner in value.items():
                collect(inner, (*key, cell_text(name)))
        elif isinstance(value, list) and value and all(isinstance(inner, float) for inner in value):
            values[key].append(str(value))
        elif isinstance(value, list):
            for inner in value:
                collect(inner, key)
        else:
            values[key].append(cell_text(value).encode(errors="replace").decode())

    collect(record, ())
    return {key: "|".join(dict.fromkeys(texts)) for key, texts in values.items()}
