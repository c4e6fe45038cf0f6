"""Lists in which each class name comes with a number or a WordNet id, as datasets and models ship them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from hcep_core.files.headings import ID, LABEL, named
from hcep_core.files.text import clean

_KEY = re.compile(r"n\d{8}|\d{1,9}")
_LINE = re.compile(r"\{?\s?(?:(n\d{8})[\s,:;]+|(\d{1,9})\s*[:,;=\t]\s*(?![\d\s]))(.+?)[,}]?")
_NAME_FIRST = re.compile(r"(.*?\S)\s?[:,;=\t ]\s?(\d{1,9})")
_NAME_KEYS = ("name", "classname", "label", "class")
_NUMBER_KEYS = ("id", "index", "idx", "classid", "label")
_LONGEST_PYTHON = 1 << 20


def literal(text: str) -> Any:
    """The value of JSON, or of a list or dict as Python prints it. None for any other text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.lstrip().startswith(("[", "{")) and len(text) < _LONGEST_PYTHON:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(ast.literal_eval(text.strip())))
    return None


def is_list_of_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def keyed_names(text: str) -> dict[str, str] | None:
    """Each key's name, from lines such as ``0: apple`` or from JSON, either way round. None for any other text."""
    data = literal(text)
    pairs = _line_pairs(text) if data is None else _data_pairs(data)
    names = {key: _name(key, name) for key, name in pairs}
    return names if len(names) == len(pairs) > 1 and all(map(_KEY.fullmatch, names)) and all(names.values()) else None


def _name(key: str, written: str) -> str:
    """A wnid is followed by all its synonyms."""
    return clean(written.partition(",")[0] if key.startswith("n") else written)


def _line_pairs(text: str) -> list[tuple[str, str]]:
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    if lines and _is_header(lines[0]):
        lines = [line.strip() for line in lines[1:]]
    return _key_first(lines) or _name_first(lines)


def _is_header(line: str) -> bool:
    """Such as ``id,name``, or the ``names:`` of YAML."""
    cells = re.split(r"[,;\t]", line)
    is_pair = len(cells) == 2 and bool(named(cells, (*ID, *LABEL, *_NAME_KEYS)))
    return (is_pair and not any(cell.strip().isdecimal() for cell in cells)) or line == "names:"


def _key_first(lines: list[str]) -> list[tuple[str, str]]:
    pairs = []
    for line in lines:
        match = _LINE.fullmatch(line)
        if match is None:
            return []
        quoted = re.fullmatch(r"(['\"])(.*)\1", match[3])
        pairs.append((match[1] or match[2], quoted[2] if quoted else match[3]))
    return pairs


def _name_first(lines: list[str]) -> list[tuple[str, str]]:
    """``apple 0``, if the numbers count three or more different names, as those of ``stage 1`` do not."""
    pairs = []
    for line in lines:
        match = _NAME_FIRST.fullmatch(line)
        if match is None or line[0].isspace():
            return []
        pairs.append((match[2], match[1].rstrip(":,;=")))
    numbers = [int(number) for number, _ in pairs]
    are_counted = numbers in (list(range(len(pairs))), list(range(1, len(pairs) + 1)))
    return pairs if are_counted and len({name for _, name in pairs}) == len(pairs) > 2 else []


def _data_pairs(data: Any) -> list[tuple[str, str]]:
    if isinstance(data, dict) and isinstance(data.get("id2label"), dict):  # a model's configuration
        data = data["id2label"]
    while isinstance(data, dict) and len(data) == 1:  # such as {"categories": ...}
        (data,) = data.values()
    if isinstance(data, list):
        pairs = list(filter(None, map(_item_pair, data)))
        return pairs if len(pairs) == len(data) else []
    if not isinstance(data, dict):
        return []
    values = list(data.values())
    if all(type(value) is int for value in values):
        return [(str(number), name) for name, number in data.items()]
    if all(isinstance(value, str) for value in values):
        return list(data.items())
    if all(isinstance(value, list) and len(value) == 2 and str(value[0]).startswith("n") for value in values):
        return [(str(wnid), str(name)) for wnid, name in values]
    if all(isinstance(value, dict) and "children" not in value and "name" in value for value in values):
        return [(key, str(value["name"])) for key, value in data.items()]
    return []


def _item_pair(item: Any) -> tuple[str, str] | None:
    """From ``[0, "apple"]``, or from a record that says nothing of a tree."""
    if isinstance(item, list) and len(item) == 2 and type(item[0]) is int:
        return str(item[0]), str(item[1])
    if not isinstance(item, dict) or item.keys() & {"parent", "parent_id", "children", "definition"}:
        return None
    numbers = [item[key] for key in named(item, _NUMBER_KEYS) if type(item[key]) is int]
    names = [item[key] for key in named(item, _NAME_KEYS) if isinstance(item[key], str)]
    return (str(numbers[0]), names[0]) if numbers and names else None
