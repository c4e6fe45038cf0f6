"""Tables that say one thing of some of a workspace's images: their label, or a model's answer."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from hcep_core.datasets.labels import is_marked_dropped
from hcep_core.datasets.listings import legible
from hcep_core.datasets.readers.tabular.table import HEADER_ROWS, rows_below
from hcep_core.files.headings import FILE, ID, LABEL, find_column
from hcep_core.files.tables import Rows, read_parquet, read_sheets
from hcep_core.files.text import Decoder, printable
from hcep_core.runtime.errors import HcepError, name_some

_FILE = (*FILE, *ID[:2])


class Exported(NamedTuple):
    """The cells beside the label that say what it was when the table was exported."""

    path: str
    labelled_by: str


class Entry(NamedTuple):
    line: int
    """As a spreadsheet shows it, from 1."""
    row: int
    """The image's."""
    value: str
    dropped: bool | None = None
    exported: Exported | None = None


def read_entries(
    data: bytes, source: str, value_columns: tuple[str, ...], files: Sequence[str], decoder: Decoder
) -> list[Entry]:
    """``files`` are the workspace's. A row that names no image, or more than one, refuses the table."""
    sheets = [read_parquet(data, source)] if data.startswith(b"PAR1") else read_sheets(data, source, decoder)
    sheet, start = _find_header(sheets, source, value_columns)
    header = sheet[start]
    file, row, value = (find_column(header, words) for words in (_FILE, ("row",), value_columns))
    assert value is not None
    dropped, path, by = (find_column(header, (word,)) for word in ("dropped", "path", "labelledby"))
    if value_columns != LABEL:
        dropped = None
    if path == file and by is not None and row is not None:  # an export that has lost its files
        file = None
    finder = _Finder(files)
    entries = []
    for line, cells in rows_below(sheet, start, source):
        try:
            found = finder.find("" if file is None else cells[file], "" if row is None else cells[row])
            is_dropped = None if dropped is None else is_marked_dropped(cells[dropped])
        except HcepError as error:
            raise bad_row(source, line, str(error)) from error
        exported = None if path is None or path == file else Exported(cells[path], "" if by is None else cells[by])
        entries.append(Entry(line, found, cells[value], is_dropped, exported))
    if not entries:
        raise HcepError(f"'{source}' has no rows under its header. Add one for each image.")
    return entries


def bad_row(source: str, line: int, problem: str) -> HcepError:
    return HcepError(f"Row {line} of '{source}': {problem} Nothing was changed.")


def _find_header(sheets: list[Rows], source: str, value_columns: tuple[str, ...]) -> tuple[Rows, int]:
    for sheet in sheets:
        for start, cells in enumerate(sheet[:HEADER_ROWS]):
            if None not in (find_column(cells, (*_FILE, "row")), find_column(cells, value_columns)):
                return sheet, start
    first = next((cells for sheet in sheets for cells in sheet if any(cells)), None)
    found = f"its first row has {name_some(filter(None, first), 8)}" if first else "it is empty"
    raise HcepError(f"'{source}' needs the columns 'file' (or 'row') and '{value_columns[0]}', but {found}.")


def _parts(file: str) -> tuple[str, ...]:
    return tuple(part for part in printable(legible(file)).casefold().split("/") if part not in ("", "."))


class _Finder:
    def __init__(self, files: Sequence[str]) -> None:
        self._files = files
        self._exact = defaultdict(list)
        self._by_name = defaultdict(list)
        self._by_stem = defaultdict(list)
        for row, file in enumerate(files):
            self._exact[file].append(row)
            self._by_name[_parts(file)[-1:]].append(row)
            self._by_stem[PurePosixPath(file).stem].append(row)

    def _rows_of(self, file: str) -> list[int]:
        """Those of that name, or else those where one path is an ending of the other, or else those with that id."""
        if file in self._exact:
            return self._exact[file]
        wanted = _parts(file)
        namesakes = {row: _parts(self._files[row]) for row in self._by_name.get(wanted[-1:], [])}
        same = [row for row, parts in namesakes.items() if parts == wanted]
        ending = [row for row, parts in namesakes.items() if parts[-len(wanted) :] == wanted[-len(parts) :]]
        return same or ending or self._by_stem.get(file, [])

    def _number(self, cell: str) -> int:
        digits = cell.removesuffix(".0")
        if not (digits.isdecimal() and len(digits) < 12 and int(digits) < len(self._files)):
            raise HcepError(f"there is no image in row '{cell}'. They run from 0 to {len(self._files) - 1}.")
        return int(digits)

    def find(self, file: str, row: str) -> int:
        """The file decides, since rows shift in a rebuild. The row settles a name that several images have."""
        if not file and not row:
            raise HcepError("it names no image.")
        if not file:
            return self._number(row)
        found = self._rows_of(file)
        if not found:
            raise HcepError(f"the workspace has no image '{file}'.")
        if len(found) == 1:
            return found[0]
        if row and self._number(row) in found:
            return self._number(row)
        choices = name_some(self._files[number] for number in found)
        raise HcepError(f"'{file}' could be {choices}. Give its whole path, or its 'row'.")
