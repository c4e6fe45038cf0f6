"""Spreadsheet files: reading them as rows of text, and encoding records as CSV, Excel or Parquet.

Text stays text in all that is written: no cell can start a formula.
"""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from hcep_core.files.text import Decoder, clean
from hcep_core.runtime.errors import HcepError

if TYPE_CHECKING:
    from pandas import DataFrame

Rows = list[list[str]]
Records = Sequence[Mapping[str, object]]

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_SHEET_ROWS = 1_048_575
"""Below the header."""
_MAX_CELL_LENGTH = 32_767
_MAX_SHEET_BYTES = 2 * 1024**3
_MAX_SHEET_CELLS = 100_000_000
_FORMULA_START = re.compile(r"^(?=['\s]*[=+@-])")
"""Also after apostrophes, or a name that starts with one could not be told from an escaped formula."""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_INSIDE_ESCAPE = re.compile("(?<=_)(?=x[0-9A-Fa-f]{4}_)")


def read_sheets(data: bytes, source: str, decoder: Decoder | None = None) -> dict[str, Rows]:
    """Each sheet of a workbook by its title, or the one table of a CSV or TSV file, as rows of cells. Blank rows stay.

    pandas is not used: it refuses rows that are longer than a title above them, and blanks ``#REF!``.
    """
    if data.startswith(b"PK\x03\x04") or PurePath(source).suffix.lower() == ".xlsx":
        return _read_workbook(data, source)
    text = re.sub(r"\r\r?\n?", "\n", (decoder or Decoder()).text(data, source))
    try:
        return {"": [list(map(clean, row)) for row in _split(text, delimiter_of(text))]}
    except csv.Error as error:
        raise HcepError(f"'{source}' is not a readable table ({error}). Check its quotation marks.") from error


def _split(text: str, delimiter: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def delimiter_of(text: str) -> str:
    """The character that splits most rows into the same number of cells. csv.Sniffer is misled by title rows."""

    def agreement(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _split(text[:50_000], delimiter) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(",\t;|", key=agreement)


def _read_workbook(data: bytes, source: str) -> dict[str, Rows]:
    import openpyxl

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _MAX_SHEET_BYTES:
            raise ValueError("it unpacks to over 2 GB")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return {sheet.title: _sheet_rows(sheet, source) for sheet in book}
    except HcepError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own errors
        raise HcepError(f"'{source}' is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from error


def _sheet_rows(sheet: Any, source: str) -> Rows:
    """The rows down to the last that holds text. Those that hold any are as wide as the widest, as in a CSV export."""
    sheet.reset_dimensions()  # some writers state wrong ones
    rows = []
    width = 0
    height = 0
    for values in sheet.iter_rows(values_only=True):
        rows.append(_row_texts(values))
        if rows[-1]:
            width = max(width, len(rows[-1]))
            height = len(rows)
        if width * height > _MAX_SHEET_CELLS:
            raise HcepError(
                f"A sheet of '{source}' spans over {_MAX_SHEET_CELLS:,} cells. Clear any stray cells far to the right "
                "of the table, or save it as CSV."
            )
    return [row and row + [""] * (width - len(row)) for row in rows[:height]]


def _row_texts(values: Sequence[object]) -> list[str]:
    """A row's cells up to the last that holds text. Formatting alone can make a row 16,384 cells long."""
    n_values = len(values) - values.count(None)
    ends = islice((end for end, value in enumerate(values, 1) if value is not None), n_values)
    texts = list(map(cell_text, values[: max(ends, default=0)]))
    while texts and not texts[-1]:
        texts.pop()
    return texts


def cell_text(value: object) -> str:
    """A value as a spreadsheet shows it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    return clean(str(value))


def column_at(rows: Iterable[Sequence[str]], place: int) -> list[str]:
    """Each row's cell at a position, without the apostrophe that ``to_csv`` adds. Blank where a row is too short."""
    return [unguard(row[place]) if place < len(row) else "" for row in rows]


@contextmanager
def reading_json(source: str) -> Iterator[None]:
    """Turns the failures of parsing a file's JSON, and of walking through it, into messages."""
    try:
        yield
    except HcepError:
        raise
    except json.JSONDecodeError as error:
        raise HcepError(f"'{source}' is not valid JSON: {error.msg} on line {error.lineno}. Correct it.") from error
    except (RecursionError, ValueError) as error:
        raise HcepError(f"'{source}' is nested too deeply, or holds too long a number. Simplify it.") from error


def columns_of(rows: Iterable[Mapping[Any, object]]) -> list[Any]:
    """The keys of all the rows, in order of first appearance."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def to_csv(rows: Iterable[Mapping[Any, object]]) -> str:
    """CSV with an apostrophe before any text that could start a formula."""
    frame = _flat_frame(list(rows)).replace(_FORMULA_START, "'", regex=True)
    header = [_FORMULA_START.sub("'", name) if isinstance(name, str) else name for name in frame.columns]
    return frame.to_csv(header=header, index=False, lineterminator="\r\n")


def guard(cell: str) -> str:
    """With an apostrophe, if it could start a formula."""
    return cell if re.fullmatch(r"-?[\d.]+", cell) else _FORMULA_START.sub("'", cell)


def unguard(cell: str) -> str:
    """Remove the apostrophe that ``to_csv`` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell


def table_bytes(suffix: str, records: Records) -> bytes:
    """The content of a ``.csv``, ``.xlsx`` or ``.parquet`` file. Only Parquet keeps lists; the others join them."""
    check_table_suffix(suffix, suffix)
    if suffix.lower() == ".csv":  # without a byte order mark, Excel reads the file in the local code page
        return to_csv(records).encode("utf-8-sig", "replace")
    return _workbook_bytes(records) if suffix.lower() == ".xlsx" else _parquet_bytes(records)


def check_table_suffix(suffix: str, shown_as: str) -> None:
    if suffix.lower() not in (".csv", ".xlsx", ".parquet"):
        raise HcepError(f"A table cannot be saved as '{shown_as}'. End the name with .csv, .xlsx or .parquet.")


def _flat_frame(records: Records) -> "DataFrame":
    """The records with their lists joined, and every other value as it is."""
    import pandas

    def flat(value: object) -> object:
        return "; ".join(map(str, value)) if isinstance(value, list) else value

    columns = {name: [flat(record.get(name)) for record in records] for name in columns_of(records)}
    return pandas.DataFrame(columns, dtype=object)


def _parquet_bytes(records: Records) -> bytes:
    import pyarrow
    import pyarrow.parquet

    # A column with no values has no type to infer, and some readers refuse Arrow's null type.
    as_text = {pyarrow.null(): pyarrow.string(), pyarrow.list_(pyarrow.null()): pyarrow.list_(pyarrow.string())}
    arrays = {}
    for column in columns_of(records):
        try:
            array = pyarrow.array([record.get(column) for record in records])
        except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, UnicodeEncodeError) as error:
            raise HcepError(f"The column '{column}' cannot be saved as Parquet ({error}). Save it as .csv.") from error
        arrays[column] = array.cast(as_text.get(array.type, array.type))
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(arrays), buffer)
    return buffer.getvalue()


def _workbook_bytes(records: Records) -> bytes:
    """``DataFrame.to_excel`` would write text that starts with ``=`` as a formula."""
    import openpyxl

    frame = _flat_frame(records)
    _check_fits_sheet(frame)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for row in chain([frame.columns], frame.to_numpy()):
        sheet.append([_text_cell(sheet, value) if isinstance(value, str) else value for value in row])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def _check_fits_sheet(frame: "DataFrame") -> None:
    remedy = "Save the table as .csv or .parquet."
    if len(frame) > MAX_SHEET_ROWS:
        raise HcepError(f"An Excel sheet holds {MAX_SHEET_ROWS:,} rows, and this table has {len(frame):,}. {remedy}")
    for column, values in frame.items():
        for row, value in enumerate(values):
            if len(str(value)) > _MAX_CELL_LENGTH:
                raise HcepError(
                    f"An Excel cell holds {_MAX_CELL_LENGTH:,} characters, and '{column}' in row {row} has more. "
                    + remedy
                )


def _text_cell(sheet: Any, text: str) -> object:
    """A cell that shows the text as it is."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.rich_text import CellRichText

    text = _NOT_XML.sub("\ufffd", text)
    # Excel reads the _x0100_ of tile_x0100_y0200.png as one character, unless it spans two runs of text.
    runs = _INSIDE_ESCAPE.split(text)
    if len(runs) > 1:
        return CellRichText(runs)
    if not text.startswith(("=", "#")):
        return text
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes such text for a formula or an error code
    return cell
