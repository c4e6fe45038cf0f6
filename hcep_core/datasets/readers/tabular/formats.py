"""From a file of any tabular format to its tables."""

import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import IO, Any

import numpy as np

from hcep_core.backbones.images import ImageError
from hcep_core.datasets.labels import told_apart
from hcep_core.datasets.readers.tabular.table import IMAGE_NAME, Pictures, Table, list_in, table_in
from hcep_core.datasets.split_names import split_of
from hcep_core.files.headings import FILE, ID, named
from hcep_core.files.tables import TABLE_SUFFIXES, cell_text, columns_of, read_named_sheets
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError, name_some

# MERGED Tables written as JSON: a record a line, a list of records, or a mapping between files and labels.
_NOT_SPACE = re.compile(r"\S")
_UNNAMED = "column 2"
"""For a value that comes with a file, and with no word on what it is."""
Record = dict[str, Any]


def json_table(text: str, path: str) -> Table:
    records = [_flat(record) for record in _records(text, path)]
    keys = columns_of(records)
    last_parts = Counter(key[-1] for key in keys)
    columns = {}
    for key in keys:
        heading = key[-1] if last_parts[key[-1]] == 1 else ".".join(key)
        columns[heading] = [record.get(key, "") for record in records]
    has_header = _UNNAMED not in columns
    return Table(path, columns, range(1, len(records) + 1), has_header=has_header)


def _records(text: str, path: str) -> list[Record]:
    try:
        values = list(_documents(text))
    except json.JSONDecodeError as error:
        raise HcepError(f"'{path}' is not valid JSON: {error.msg} on line {error.lineno}. Correct it.") from error
    except (RecursionError, ValueError) as error:
        raise HcepError(f"'{path}' is nested too deeply, or holds too long a number. Simplify it.") from error
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    elif len(values) == 1 and isinstance(values[0], dict) and path.lower().endswith(".json"):
        return _from_mapping(values[0], path)
    if _are_rows(values):
        return list(map(_as_record, values))
    if not _are_records(values):
        raise HcepError(f"'{path}' is no list of records. Give one for each image, with its file and label.")
    return values


def _documents(text: str) -> Iterator[Any]:
    """One after another, on lines of their own or not."""
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _from_mapping(data: Record, path: str) -> list[Record]:
    if all(_are_records(data.get(key)) for key in ("images", "annotations", "categories")):
        return _from_coco(data)
    lists = {key: value for key, value in data.items() if isinstance(value, list)}
    if len(lists) > 1 and all(split_of(key) is not None for key in lists):
        return [_as_record(item) | {"split": split} for split, items in lists.items() for item in items]
    tables = [items for items in lists.values() if _are_records(items) or _are_rows(items)]
    if len(tables) == 1:
        return list(map(_as_record, tables[0]))
    if named(data, (*FILE, *ID)) and all(isinstance(cells, list | dict) for cells in data.values()):
        return _from_columns(data)
    if data and (all(map(IMAGE_NAME.fullmatch, data)) or _are_labels_by_id(data)):
        return [{"file": file} | (own if isinstance(own, dict) else {_UNNAMED: own}) for file, own in data.items()]
    if data and len(lists) == len(data):
        return [{"file": file, "label": label} for label, files in lists.items() for file in files]
    raise HcepError(f"'{path}' is no list of records.")


def _are_labels_by_id(data: Record) -> bool:
    """Labels recur, which the names of class numbers do not."""
    return all(isinstance(label, str) for label in data.values()) and 2 * len(set(data.values())) <= len(data)


def _are_rows(value: list[Any]) -> bool:
    """Lists that start with an image's name."""
    return bool(value) and all(isinstance(row, list) and row and IMAGE_NAME.fullmatch(str(row[0])) for row in value)


def _as_record(item: Any) -> Record:
    if isinstance(item, list):
        return {f"column {place}": value for place, value in enumerate(item, 1)}
    return item if isinstance(item, dict) else {"file": item}


def _from_columns(data: Record) -> list[Record]:
    """As pandas writes a table: each column a list, or a mapping from the rows' names."""
    rows: dict[str, Record] = defaultdict(dict)
    for heading, cells in data.items():
        for row, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            rows[str(row)][heading] = cell
    return list(rows.values())


def _from_coco(data: Record) -> list[Record]:
    """A row for each class that an image shows."""
    classes = {str(category.get("id")): category for category in data["categories"]}
    shown: dict[str, dict[str, Record]] = defaultdict(dict)
    for box in data["annotations"]:
        id = str(box.get("category_id"))
        shown[str(box.get("image_id"))][id] = classes.get(id, {})
    return [
        {"file": image.get("file_name"), "label": own.get("name"), "supercategory": own.get("supercategory")}
        for image in data["images"]
        for own in list(shown[str(image.get("id"))].values()) or [{}]
    ]


def _flat(record: Record) -> dict[tuple[str, ...], str]:
    """Each value under its path of keys. Those of a list are joined."""
    values = defaultdict(list)
    for key, text in _leaves(record, ()):
        values[key].append(text)
    return {key: "|".join(dict.fromkeys(texts)) for key, texts in values.items()}


def _leaves(value: Any, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*key, cell_text(name)))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, key)
    else:
        yield key, cell_text(value).encode(errors="replace").decode()


# MERGED Parquet tables, whose images may lie in them, as Hugging Face publishes its datasets.
_LONGEST_LIST = 32
_lock = threading.Lock()


def parquet_table(opened: Callable[[], IO[bytes]], path: str) -> Table:
    """The images are left in the file until they are asked for."""
    import pyarrow
    import pyarrow.parquet

    try:
        with opened() as file:
            return _read(pyarrow.parquet.ParquetFile(file), opened, path)
    except (pyarrow.ArrowException, OSError) as error:
        raise HcepError(f"'{path}' is not a readable Parquet file ({error}). Save or fetch it again.") from error


def _read(parquet: Any, opened: Callable[[], IO[bytes]], path: str) -> Table:
    class_names = _class_names(parquet.schema_arrow.metadata or {})
    columns = {}
    pictures = None
    unused = []
    n_rows = parquet.metadata.num_rows
    for field in parquet.schema_arrow:
        kind = str(field.type)
        if "binary" in kind or kind.startswith("struct<path"):
            if pictures or "list" in kind:
                unused.append(field.name)
                continue
            has_paths = "path:" in kind
            paths = parquet.read([f"{field.name}.path"]).flatten()[0].to_pylist() if has_paths else [""] * n_rows
            columns[field.name] = list(map(cell_text, paths))
            if "binary" in kind and _holds_bytes(parquet, field.name):
                pictures = Pictures(field.name, _picture_reader(parquet, opened, field.name))
        elif "struct" in kind or ("list" in kind and any(word in kind for word in ("float", "double"))):
            unused.append(field.name)
        else:
            values = parquet.read([field.name])[0].to_pylist()
            columns[field.name] = [_text(value, class_names.get(field.name)) for value in values]
    warnings = [f"The column {name_some(unused)} of '{path}' is no text or number, and is not used."] if unused else []
    return Table(path, columns, range(1, n_rows + 1), pictures=pictures, warnings=warnings)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and the names beside the table."""
    with suppress(LookupError, ValueError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: told_apart(feature["names"]) for name, feature in features.items() if "names" in feature}
    return {}


def _text(value: Any, names: list[str] | None) -> str:
    if isinstance(value, list):
        return "|".join(_text(item, names) for item in value[:_LONGEST_LIST])
    if names and isinstance(value, int):
        return cell_text(names[value]) if 0 <= value < len(names) else ""
    return cell_text(value)


def _bytes_of(value: Any) -> bytes | None:
    return value.get("bytes") if isinstance(value, dict) else value


def _holds_bytes(parquet: Any, column: str) -> bool:
    """Not if it has only the paths of files beside it."""
    first = next(parquet.iter_batches(8, columns=[column]), None)
    return first is not None and any(map(_bytes_of, first[0].to_pylist()))


def _picture_reader(parquet: Any, opened: Callable[[], IO[bytes]], column: str) -> Callable[[int], bytes]:
    sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    starts = np.cumsum([0, *sizes])

    def read(row: int) -> bytes:
        group = int(np.searchsorted(starts, row, "right")) - 1
        try:
            with _lock:
                cells = _row_group(opened, column, group)
        except Exception as error:  # Arrow and each decompressor have their own errors
            raise ImageError(f"the Parquet file is damaged here ({error})") from error
        return _bytes_of(cells[row - starts[group]].as_py()) or b""

    return read


@lru_cache(2)
def _row_group(opened: Callable[[], IO[bytes]], column: str, group: int) -> Any:
    """Images are read in order, but for a few threads' lead."""
    import pyarrow.parquet

    with opened() as file:
        return pyarrow.parquet.ParquetFile(file).read_row_group(group, [column])[0]


# MERGED From a file of any tabular format to its tables.
PLAIN_SUFFIXES = (*TABLE_SUFFIXES, ".jsonl", ".ndjson", ".parquet")
"""Of files that can be nothing but tables."""
OPEN_SUFFIXES = (".txt", ".json")
"""Of files that may be anything."""


def read_tables(opened: Callable[[], IO[bytes]], path: str, decoder: Decoder) -> list[Table]:
    """One, or one for each sheet that is not empty."""
    name = path.lower()
    if name.endswith(".parquet"):
        return [parquet_table(opened, path)]
    with opened() as file:
        data = file.read()
    if name.endswith((".json", ".jsonl", ".ndjson")):
        tables = [json_table(decoder.text(data, path), path)]
    else:
        sheets = {title: rows for title, rows in read_named_sheets(data, path, decoder).items() if any(map(any, rows))}
        if name.endswith(".txt"):
            tables = [list_in(rows, path) for rows in sheets.values()]
        else:
            tables = [table_in(rows, path, title if len(sheets) > 1 else "") for title, rows in sheets.items()]
    return [replace(table, warnings=decoder.warnings) for table in tables]
