"""Records as a CSV, Excel or Parquet file."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hcep_core.errors import HcepError
from hcep_core.outputs import check_writable, write_file
from hcep_core.tables import columns_of, to_csv

Records = Sequence[Mapping[str, object]]

MAX_SHEET_ROWS = 1_048_575
"""Below the header."""
_MAX_CELL_LENGTH = 32_767
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_INSIDE_ESCAPE = re.compile("(?<=_)(?=x[0-9A-Fa-f]{4}_)")


def _joined(value: object) -> object:
    return "; ".join(map(str, value)) if isinstance(value, list) else value


def _csv_bytes(records: Records) -> bytes:
    rows = ({column: _joined(value) for column, value in record.items()} for record in records)
    # Without a byte order mark, Excel reads the file in the local code page.
    return to_csv(rows, columns_of(records)).encode("utf-8-sig", "replace")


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


def _check_fits_sheet(records: Records) -> None:
    if len(records) > MAX_SHEET_ROWS:
        raise HcepError(
            f"An Excel sheet holds {MAX_SHEET_ROWS:,} rows, and this table has {len(records):,}. "
            "Save it as .csv or .parquet."
        )
    for number, record in enumerate(records):
        for column, value in record.items():
            if len(str(_joined(value))) > _MAX_CELL_LENGTH:
                raise HcepError(
                    f"An Excel cell holds {_MAX_CELL_LENGTH:,} characters, and '{column}' in row {number} has more. "
                    "Save the table as .csv or .parquet."
                )


def _sheet_cell(sheet: Any, value: object) -> object:
    """What to append to a sheet so that text is shown as it is."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.rich_text import CellRichText

    if not isinstance(value, str):
        return value
    text = _NOT_XML.sub("\ufffd", value)
    # Excel reads the _x0100_ of tile_x0100_y0200.png as one character, unless it spans two runs of text.
    runs = _INSIDE_ESCAPE.split(text)
    if len(runs) > 1:
        return CellRichText(runs)
    if not text.startswith(("=", "#")):
        return text
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes such text for a formula or an error code
    return cell


def _workbook_bytes(records: Records) -> bytes:
    import openpyxl

    _check_fits_sheet(records)
    columns = columns_of(records)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    sheet.append([_sheet_cell(sheet, column) for column in columns])
    for record in records:
        sheet.append([_sheet_cell(sheet, _joined(record.get(column))) for column in columns])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


_ENCODERS = {".csv": _csv_bytes, ".xlsx": _workbook_bytes, ".parquet": _parquet_bytes}


def _encoder(suffix: str, shown_as: str) -> Callable[[Records], bytes]:
    if suffix.lower() not in _ENCODERS:
        *others, last = _ENCODERS
        raise HcepError(f"A table cannot be saved as '{shown_as}'. End the name with {', '.join(others)} or {last}.")
    return _ENCODERS[suffix.lower()]


def table_bytes(suffix: str, records: Records) -> bytes:
    """The content of a ``.csv``, ``.xlsx`` or ``.parquet`` file. Only Parquet keeps lists; the others join them."""
    return _encoder(suffix, suffix)(records)


def check_table_path(path: Path) -> None:
    """Refuse, before any slow work, a path that ``write_table`` would refuse."""
    _encoder(path.suffix, path.name)
    check_writable(path)


def write_table(path: Path, records: Records) -> None:
    """Write the format that the suffix names. An existing file is replaced whole, or not at all."""
    write_file(path, _encoder(path.suffix, path.name)(records))
