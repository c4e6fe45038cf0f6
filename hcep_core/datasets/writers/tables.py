"""Changing some cells and rows of a table, in its own format."""

import csv
import io
import json
import re
from collections.abc import Mapping
from typing import Any

from hcep_core.datasets.labels import cannot_take
from hcep_core.datasets.readers.annotated.documents import dump_json
from hcep_core.datasets.readers.tabular.arrow import ARROW_SUFFIXES, hugging_face_classes, read_whole, rewritten
from hcep_core.datasets.readers.tabular.formats import Table, json_documents
from hcep_core.files.tables import delimiter_of, guard, read_sheets, unguard
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError

CellEdits = Mapping[int, Mapping[str, str] | None]
"""By line, the new cells by heading. None removes the line."""


def edited_table(data: bytes, table: Table, edits: CellEdits, decoder: Decoder) -> bytes:
    name = table.path.lower()
    if name.endswith(ARROW_SUFFIXES):
        return _edited_arrow(data, table, edits)
    if data.startswith(b"PK\x03\x04"):
        return _edited_workbook(data, table, edits)
    text = decoder.text(data, table.path)
    encode = decoder.encoder()
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return encode(_edited_json(text, table, edits))
    return encode(_edited_text(text, table, edits, _places(data, table, decoder)))


def card_without_counts(text: str) -> str:
    """A Hugging Face dataset's README, less the rows of each split. Its library refuses a set that has fewer."""
    return re.sub(r"(?m)^( +)splits:\r?\n(?:\1[- ] .*\n)+", "", text)


def _places(data: bytes, table: Table, decoder: Decoder) -> dict[str, int]:
    """Each heading's column, from 0. It is empty for a list whose cells lie between spaces."""
    sheets = read_sheets(data, table.path, decoder)
    rows = sheets[table.sheet] if table.sheet else next(rows for rows in sheets.values() if any(map(any, rows)))
    first = table.cells.index[0] - 1
    if len(rows[first]) < 2:
        return {}
    header = next((row for row in reversed(rows[:first]) if set(map(unguard, row)) & {*table.cells}), [])
    width = max(len(header), len(rows[first]))
    return {f"column {n + 1}": n for n in range(width)} | {unguard(cell): n for n, cell in enumerate(header)}


def _edited_text(text: str, table: Table, edits: CellEdits, places: Mapping[str, int]) -> str:
    lines = re.findall(r"[^\r\n]*(?:\r\r?\n?|\n)|[^\r\n]+", text)
    delimiter = delimiter_of(re.sub(r"\r\r?\n?", "\n", text[:100_000]))
    reader = csv.reader((line.rstrip("\r\n") + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    written, start = [], 0
    for number, cells in enumerate(reader, 1):
        record, start = "".join(lines[start : reader.line_num]), reader.line_num
        body = record.rstrip("\r\n")
        if number not in edits:
            written.append(record)
        elif (new := edits[number]) is not None and places:
            for heading, cell in new.items():
                cells += [""] * (places[heading] + 1 - len(cells))
                cells[places[heading]] = guard(cell)
            csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
            written.append(line.getvalue().removesuffix("\r\n") + record[len(body) :])
        elif new is not None:
            ending = record[len(body) :]
            for heading, cell in new.items():
                old = table.cells.at[number, heading]
                before, _, after = body.rpartition(old) if old else (f"{body} ", "", "")
                body = before + cell + after
            written.append(body + ending)
    return "".join(written)


def _edited_workbook(data: bytes, table: Table, edits: CellEdits) -> bytes:
    import openpyxl

    places = _places(data, table, Decoder())
    book = openpyxl.load_workbook(io.BytesIO(data))
    sheet = book[table.sheet] if table.sheet else next(own for own in book if any(map(any, own.values)))
    for line, new in sorted(edits.items(), reverse=True):
        if new is None:
            sheet.delete_rows(line)
        for heading, text in (new or {}).items():
            cell = sheet.cell(line, places[heading] + 1)
            cell.value = _like(cell.value, text)
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type  # and never a formula
    book.save(file := io.BytesIO())
    return file.getvalue()


def _like(old: Any, text: str) -> Any:
    """The text as a value of the kind that it replaces."""
    if isinstance(old, list):
        return [_like(next(iter(old), None), own) for own in text.split("|")]
    if isinstance(old, bool):
        return text.lower() == "true"
    return int(text) if not isinstance(old, str) and re.fullmatch(r"-?\d+", text) else text


def _edited_json(text: str, table: Table, edits: CellEdits) -> str:
    """Records, on lines or in a list; or labels by file."""
    documents = list(json_documents(text))
    top = documents[0] if len(documents) == 1 else documents
    lists = [own for own in top.values() if isinstance(own, list)] if isinstance(top, dict) else [top]
    holder = next((own for own in lists if len(own) == len(table.cells) and isinstance(own[0], dict)), top)
    keys = list(holder) if isinstance(holder, dict) else list(range(len(holder)))
    is_by_file = keys == [*table.cells.get("file", [])]
    for line, new in sorted(edits.items(), reverse=True):
        record = holder[keys[line - 1]] if is_by_file or isinstance(holder, list) else None
        if new is None and record is not None:
            del holder[keys[line - 1]]
        elif new and is_by_file and not isinstance(record, dict):
            holder[keys[line - 1]] = _like(record, *new.values())
        elif new and isinstance(record, dict) and all(key in record or not table.cells.at[line, key] for key in new):
            record |= {heading: _like(record.get(heading), cell) for heading, cell in new.items()}
        else:
            raise HcepError(f"Labels cannot be written into the nested lists of '{table.name}'. Use --out for a table.")
    if len(documents) > 1:
        return "".join(f"{json.dumps(own)}\n" for own in documents)
    return dump_json(top, text[:200])


def _edited_arrow(data: bytes, table: Table, edits: CellEdits) -> bytes:
    import pyarrow

    whole, columns = read_whole(data), {}
    class_names = hugging_face_classes(whole.schema)
    for heading in {heading for new in edits.values() for heading in new or ()}:
        if heading not in whole.column_names:
            raise HcepError(f"The labels of '{table.name}' are its folder's name, and cannot go back there. Use --out.")
        field, values = whole.field(heading), whole[heading].to_pylist()
        numbers = {name: str(number) for number, name in enumerate(class_names.get(heading, ()))}
        usual = next((value for value in values if value not in (None, [])), "")
        for line, new in edits.items():
            if new and heading in new:
                values[line - 1] = _like(usual, "|".join(numbers.get(own, own) for own in new[heading].split("|")))
                try:
                    pyarrow.array([values[line - 1]], field.type)
                except pyarrow.ArrowException as error:
                    raise cannot_take(new[heading], f"'{table.name}'") from error
        columns[heading] = values
    return rewritten(data, columns, {line - 1 for line, new in edits.items() if new is None})
