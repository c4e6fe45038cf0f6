"""A table as named columns of text, and finding it among a sheet's rows."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hcep_core.backbones.images import SUFFIXES
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import FILE, ID, LABEL, find_column
from hcep_core.files.tables import Rows, unguard
from hcep_core.runtime.errors import HcepError, name_some

HEADER_ROWS = 50
IMAGE_NAME = re.compile(rf".*?(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})(?=$|[\s,;?])", re.IGNORECASE)

Columns = Mapping[str, Sequence[str]]


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it, from 1."""
    cells: list[str]


class Pictures(NamedTuple):
    """Images that lie in the table itself."""

    column: str
    read: Callable[[int], bytes]


@dataclass(frozen=True)
class Table:
    path: str
    columns: Columns
    lines: Sequence[int]
    """Each row's number in the file."""
    sheet: str = ""
    """Empty unless the workbook has several."""
    has_header: bool = True
    pictures: Pictures | None = None
    warnings: Sequence[str] = field(default_factory=tuple)

    @property
    def name(self) -> str:
        return f"{self.path}:{self.sheet}" if self.sheet else self.path


def rows_below(rows: Rows, start: int, source: str) -> list[Row]:
    """The rows under the header at ``start``, without blank ones and repeats of the header."""
    header = rows[start]
    body = []
    for number, cells in enumerate(rows[start + 1 :], start + 2):
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            remedy = "Give each column a heading" if source.lower().endswith(".xlsx") else "Quote its commas"
            raise HcepError(f"Row {number} of '{source}' has more cells than the header. {remedy}.")
        body.append(Row(number, _padded(cells, len(header))))
    return body


def _padded(cells: list[str], width: int) -> list[str]:
    return [*map(unguard, cells[:width]), *[""] * (width - len(cells))]


def table_in(rows: Rows, path: str, sheet: str = "") -> Table:
    """Title rows may come first. Without a header, the columns are named by their numbers."""
    top = rows[:HEADER_ROWS]
    first_image = next((number for number, cells in enumerate(top) if any(map(IMAGE_NAME.fullmatch, cells))), len(top))
    start = _header_row(top[:first_image], _usual_width(rows))
    if start is not None:
        header = rows[start]
        body = rows_below(rows, start, path)
    else:
        filled = [Row(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]
        header = [""] * max((len(row.cells) for row in filled), default=0)
        body = [Row(number, _padded(cells, len(header))) for number, cells in filled if number > first_image]
    if repeated := sorted(cell for cell, count in Counter(header).items() if cell and count > 1):
        raise HcepError(f"'{path}' has the column {name_some(repeated)} twice. Rename or remove one.")
    columns = {}
    for place, heading in enumerate(header):
        cells = [row.cells[place] for row in body]
        if heading or any(cells):
            columns[unguard(heading) or f"column {place + 1}"] = cells
    return Table(path, columns, [row.number for row in body], sheet, has_header=start is not None)


def list_in(rows: Rows, path: str) -> Table:
    """A text file whose lines each name an image, often with its label after a space."""
    if _usual_width(rows) < 2:
        rows = _with_splits_apart([_fields(",".join(cells)) for cells in rows])
    has_header = any(find_column(cells, (*FILE, *ID)) is not None for cells in rows[:HEADER_ROWS])
    if has_header:
        return table_in(rows, path)
    filled = [Row(number, cells) for number, cells in enumerate(rows, 1) if any(cells) and cells[0][:1] != "#"]
    width = min(_usual_width(rows), HEADER_ROWS)
    padded = [_padded(row.cells, width) for row in filled]
    columns = {f"column {place + 1}": [cells[place] for cells in padded] for place in range(width)}
    return Table(path, columns, [row.number for row in filled], has_header=False)


def _fields(line: str) -> list[str]:
    """Both a path and a class name may hold spaces."""
    name = IMAGE_NAME.match(line)
    file = name[0] if name else line.partition(" ")[0]
    rest = line[len(file) :].split()
    are_numbers = all(re.fullmatch(r"-?[\d.]+", word) for word in rest[1:])
    return [file, *rest] if are_numbers else [file, " ".join(rest)]


def _with_splits_apart(rows: Rows) -> Rows:
    """If every label ends in a split's name, that is a column of its own."""
    parts = [cells[-1].rpartition(" ") for cells in rows if any(cells)]
    if not all(label and split_of(last) is not None for label, _, last in parts):
        return rows
    if len({last for _, _, last in parts}) < 2:
        return rows
    return [[*cells[:-1], *cells[-1].rsplit(" ", 1)] for cells in rows]


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _usual_width(rows: Rows) -> int:
    widths = Counter(filter(None, map(_width, rows[: 20 * HEADER_ROWS])))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_row(rows: Rows, width: int) -> int | None:
    """The first that names files and labels, else the fullest that names files, else the first of full width."""
    naming = [number for number, cells in enumerate(rows) if find_column(cells, (*FILE, *ID)) is not None]
    for number in naming:
        if find_column(rows[number], LABEL) is not None:
            return number
    if naming:
        return max(naming, key=lambda number: len(set(rows[number]) - {""}))
    return next((number for number, cells in enumerate(rows) if width and _width(cells) >= width), None)
