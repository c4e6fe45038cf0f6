"""Lists in which each class name comes with a number or a wnid."""

import json
import re
from typing import Any

from hcep_core.tables import clean

_KEY = re.compile(r"n\d{8}|\d{1,9}")
_LINE = re.compile(r"\{?\s?(?:(n\d{8})[\s,:;]+|(\d{1,9})\s*[:,;=\t]\s*(?![\d\s]))(.+?)[,}]?")


def keyed_names(text: str) -> dict[str, str] | None:
    """Each key's name, from lines such as ``0: apple`` or from JSON, either way round. None for any other text."""
    try:
        pairs = _json_pairs(json.loads(text))
    except (ValueError, RecursionError):
        pairs = _line_pairs(text)
    names = {key: _name(key, name) for key, name in pairs}
    return names if len(names) == len(pairs) > 1 and all(map(_KEY.fullmatch, names)) and all(names.values()) else None


def _name(key: str, written: str) -> str:
    """A wnid is followed by all its synonyms."""
    return clean(written.partition(",")[0] if key.startswith("n") else written)


def _line_pairs(text: str) -> list[tuple[str, str]]:
    pairs = []
    for line in filter(str.strip, text.splitlines()):
        match = _LINE.fullmatch(line.rstrip())
        if match is None:
            return []
        quoted = re.fullmatch(r"(['\"])(.*)\1", match[3])
        pairs.append((match[1] or match[2], quoted[2] if quoted else match[3]))
    return pairs


def _json_pairs(data: Any) -> list[tuple[str, str]]:
    if isinstance(data, dict) and isinstance(data.get("id2label"), dict):  # a model's configuration
        data = data["id2label"]
    if not isinstance(data, dict):
        return []
    values = list(data.values())
    if all(type(value) is int for value in values):
        return [(str(number), name) for name, number in data.items()]
    if all(isinstance(value, str) for value in values):
        return list(data.items())
    if all(isinstance(value, list) and len(value) == 2 and str(value[0]).startswith("n") for value in values):
        return [(str(wnid), str(name)) for wnid, name in values]
    return []
