"""Users' text and tables as rows of clean strings, and tables back out as safe CSV."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import PurePath
from typing import Any

from hcep_core.files.text import Decoder, clean
from hcep_core.runtime.errors import HcepError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
Rows = list[list[str]]
_MAX_SHEET_BYTES = 2 * 1024**3
_MAX_SHEET_CELLS = 100_000_000
_FORMULA = re.compile(r"['\s]*[=+@-]")
"""Also after apostrophes, or a name that starts with one could not be told from a guarded formula."""


def read_sheets(data: bytes, source: str, decoder: Decoder | None = None) -> list[Rows]:
    """Each sheet of a workbook, or the one table of a CSV or TSV file, as rows of cells. Blank rows stay."""
    return list(read_named_sheets(data, source, decoder or Decoder()).values())


def read_named_sheets(data: bytes, source: str, decoder: Decoder) -> dict[str, Rows]:
    if data.startswith(b"PK\x03\x04") or PurePath(source).suffix.lower() == ".xlsx":
        return _read_workbook(data, source)
    text = re.sub(r"\r\r?\n?", "\n", decoder.text(data, source))
    try:
        rows = [[clean(cell) for cell in row] for row in _split(text, _delimiter(text))]
    except csv.Error as error:
        raise HcepError(f"'{source}' is not a readable table ({error}). Check its quotation marks.") from error
    return {"": rows}


def _split(text: str, delimiter: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _delimiter(text: str) -> str:
    """The mark that splits most rows into the same number of cells. csv.Sniffer is misled by title rows."""

    def agreement(mark: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _split(text[:50_000], mark) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(",\t;|", key=agreement)


def cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    return clean(str(value))


def _filled_texts(values: Sequence[object]) -> list[str]:
    """A row's cells up to the last that holds text. Formatting alone can make a row 16,384 cells long."""
    n_values = len(values) - values.count(None)
    texts = []
    for value in values:
        if not n_values:
            break
        if value is not None:
            n_values -= 1
        texts.append(cell_text(value))
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _sheet_rows(sheet: Iterable[Sequence[object]], source: str) -> Rows:
    """Without the empty columns to the right of all the text, and the empty rows below it."""
    rows = []
    lengths = []
    n_cells = 0
    for values in sheet:
        rows.append(_filled_texts(values))
        lengths.append(len(values))
        n_cells += len(rows[-1])
        _check_cells(n_cells, source)
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    lengths = [min(length, width) for length in lengths[: len(rows)]]
    _check_cells(sum(lengths), source)
    for row, length in zip(rows, lengths, strict=True):
        row.extend([""] * (length - len(row)))
    return rows


def _check_cells(count: int, source: str) -> None:
    if count > _MAX_SHEET_CELLS:
        raise HcepError(
            f"A sheet of '{source}' spans over {_MAX_SHEET_CELLS:,} cells. Clear any stray cells far to the right of "
            "the table, or save it as CSV."
        )


def _read_workbook(data: bytes, source: str) -> dict[str, Rows]:
    import openpyxl

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(member.file_size for member in members) > _MAX_SHEET_BYTES:
            raise ValueError("it unpacks to over 2 GB")
        sheets = {}
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
            sheet.reset_dimensions()  # some writers state wrong ones
            sheets[sheet.title] = _sheet_rows(sheet.iter_rows(values_only=True), source)
        return sheets
    except HcepError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own errors
        raise HcepError(f"'{source}' is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from error


def read_parquet(data: bytes, source: str) -> Rows:
    """With the columns' names as the first row. Cells are guarded, since the readers of tables unguard them all."""
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise HcepError(f"'{source}' is not a readable Parquet file ({error}). Save it again.") from error
    columns = [[_guard(cell_text(value)) for value in column.to_pylist()] for column in table.columns]
    return [table.column_names, *map(list, zip(*columns, strict=True))]


def columns_of(rows: Iterable[Mapping[Any, object]]) -> list[Any]:
    """The keys of all the rows, in order of first appearance."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def to_csv(rows: Iterable[Mapping[Any, object]], columns: Sequence[Any] | None = None) -> str:
    """CSV in which no text can start a spreadsheet formula. Given the ``columns``, it reads the rows only once."""

    def safe(value: object) -> object:
        return _guard(value) if isinstance(value, str) else value

    if columns is None:
        rows = list(rows)
        columns = columns_of(rows)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(safe(column) for column in columns)
    for row in rows:
        writer.writerow([safe(row.get(column)) for column in columns])
    return buffer.getvalue()


def _guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    """Undo what ``to_csv`` does to a cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
