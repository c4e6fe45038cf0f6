"""Writing a file where the user asks for one, whole or not at all: bytes, or records as a table."""

import hashlib
import io
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hcep_core.files.tables import columns_of, to_csv
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home


# MERGED Writing a file where the user asks for one: whole, or not at all.
@contextmanager
def _file_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """A hidden file to write first, and the file that ``path`` leads to. The system's refusals become messages."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    partial = target.parent / f".{uuid.uuid4().hex}"
    try:
        if not target.parent.is_dir():
            raise HcepError(f"'{path}' cannot be written, as there is no folder '{target.parent}'. Make it first.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise HcepError(f"'{path}' cannot be written, as it is a folder or is read-only. Choose another name.")
        partial.touch()
        try:
            yield partial, target
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise HcepError(f"'{path}' cannot be written ({error.strerror}). Choose another place.") from error


def check_writable(path: Path) -> None:
    """Refuse, before any slow work, a path that ``write_file`` would refuse."""
    with _file_beside(path):
        pass


def write_file(path: Path, content: bytes) -> None:
    with _file_beside(path) as (partial, target):
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    with suppress(OSError):  # without its receipt, the file is only safer
        receipt = _receipt(target)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(hashlib.sha256(content).hexdigest())


def _receipt(target: Path) -> Path:
    return home() / "cache" / "written" / hashlib.sha256(os.fsencode(os.path.realpath(target))).hexdigest()


def is_as_written(path: Path) -> bool:
    """Whether ``write_file`` wrote this file, and nobody has edited it since."""
    receipt = _receipt(path)
    return receipt.is_file() and receipt.read_text() == hashlib.sha256(path.read_bytes()).hexdigest()


def check_not_another(path: Path, is_ours: Callable[[Path], bool], what: str) -> None:
    """An earlier output may be written over, and so may an empty file. ``what`` follows "is not"."""
    target = path.expanduser()
    if target.is_file() and target.stat().st_size and not is_ours(target):
        raise HcepError(f"'{path}' exists, and is not {what}. Choose another name, or --replace it.")


# MERGED Records as a CSV, Excel or Parquet file.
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
