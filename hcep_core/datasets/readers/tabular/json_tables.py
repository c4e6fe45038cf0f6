"""Tables written as JSON: a record a line, a list of records, or a mapping between files and labels."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from hcep_core.datasets.readers.tabular.table import IMAGE_NAME, Table
from hcep_core.datasets.split_names import split_of
from hcep_core.errors import HcepError
from hcep_core.headings import FILE, ID, named
from hcep_core.tables import cell_text, columns_of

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
