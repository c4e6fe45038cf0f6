"""Lists of names as people type them: nested by indents, numbers, headings or paths, or keyed by numbers or wnids."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from hcep_core.files.headings import ID, LABEL, find_column, named
from hcep_core.files.text import clean
from hcep_core.hierarchy.tree import check_written_depth

# MERGED Names that may spell a path, as ``a/b`` or ``a > b``, or may just hold a slash, as ``T-shirt/top`` does.
_ARROW = re.compile(r" (?:>|›|»|→|->) ")
_TIGHT_ARROW = re.compile(r"(?<=[^>\s])\s*>\s*(?=[^>\s])")


def split_written(names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Each name's parts. It stays whole where no other shares its group, unless the others are mostly paths."""
    if any(map(_ARROW.search, names)):
        separator = _ARROW
    elif all(map(_TIGHT_ARROW.search, names)):
        separator = _TIGHT_ARROW
    else:
        separator = re.compile("/")
    paths = {name: tuple(filter(None, map(clean, separator.split(name)))) for name in names}
    check_written_depth(max(map(len, paths.values()), default=0))
    if separator is _ARROW and all(len(path) > 1 for path in paths.values()):
        return paths
    tops = Counter(path[0] for path in set(paths.values()) if path)
    nested = {name: path for name, path in paths.items() if len(path) > 1}
    lone = [name for name, path in nested.items() if tops[path[0]] == 1]
    are_paths = len(lone) < len(nested) and 2 * len(nested) >= len(paths)
    return paths if are_paths else paths | {name: (clean(name),) for name in lone}


# MERGED Reading an outline: names on lines, nested by indents, numbers, headings or paths.
_OUTLINE_LINE = re.compile(
    r"(?P<indent>[\s│|]*)(?:(?P<number>\d+(?:\.\d+)*(?:[.)]|(?<=\.\d)|(?<=\.\d\d)|(?=\s)))\s+"
    r"|(?P<heading>#+)\s+|[-*+•–]\s+|[├└]─*\s*)?(?P<name>.*)"
)
_Numbering = Literal["levels", "bullets", "names"]
"""What the numbers that start lines are: their places in the tree, mere bullets, or parts of the names."""


class _Rank(NamedTuple):
    """How deep a line lies. A line belongs to the nearest one above it of a lower rank."""

    is_body: bool
    level: int
    indent: int


def outline_paths(text: str) -> list[tuple[str, ...]]:
    """The names down to each line."""
    matches = (_OUTLINE_LINE.match(line.expandtabs(4)) for line in text.splitlines())
    lines = [line for line in matches if line and clean(line["name"])]
    numbering = _numbering(lines)
    paths = _nest(lines, numbering, by_indent=True)
    if _has_stray_spaces(lines, paths):
        paths = _nest(lines, numbering, by_indent=False)
    if all(len(path) == 1 for path in paths):
        parts = split_written([name for (name,) in paths])
        return [parts[name] for (name,) in paths if parts[name]]
    return paths


def _numbering(lines: Sequence[re.Match[str]]) -> _Numbering:
    """One line, a title, may lack a number. Among other bullets, only ``1.``, ``2.`` and so on are numbers."""
    numbered = [line for line in lines if line["number"]]
    are_marked = [line["number"][-1] in ".)" for line in numbered]
    if len(numbered) < max(len(lines) - 1, 1):
        is_list = len(numbered) > 1 and all(are_marked) and _count_lines(numbered)
        return "bullets" if is_list else "names"
    if any(are_marked) or _extend_each_other(numbered):
        return "levels"
    places = {(len(line["indent"]), clean(line["name"])) for line in numbered}
    are_distinct = len(places) > 0.9 * len(numbered)
    return "levels" if len(numbered) > 2 and are_distinct and _count_lines(numbered) else "names"


def _digits(line: re.Match[str]) -> tuple[int, ...]:
    """``2.0`` heads ``2.1``, as ``2`` does."""
    digits = tuple(int(part[:9]) for part in re.findall(r"\d+", line["number"]))
    return digits[:1] if digits[1:] == (0,) else digits


def _extend_each_other(lines: Sequence[re.Match[str]]) -> bool:
    """Whether each ``1.2`` follows a ``1``, and some list starts at ``.1``. Sizes such as ``1.5 litre`` do not."""
    seen: set[tuple[int, ...]] = {()}
    for digits in map(_digits, lines):
        if digits[:-1] not in seen:
            return False
        seen.add(digits)
    return any(len(digits) > 1 and digits[-1] == 1 for digits in seen)


def _count_lines(lines: Sequence[re.Match[str]]) -> bool:
    """Whether each number is one more than the last at its indent, or starts a list."""
    last: dict[int, int] = {}
    for line in lines:
        number, *more = _digits(line)
        indent = len(line["indent"])
        last = {own: count for own, count in last.items() if own <= indent}
        is_next = number == last[indent] + 1 if indent in last else number <= 1
        is_restart = number == 1 and line["number"][-1] in ".)"
        if more or not (is_next or is_restart):
            return False
        last[indent] = number
    return max(_digits(line)[0] for line in lines) > 1


def _has_stray_spaces(lines: Sequence[re.Match[str]], paths: Sequence[tuple[str, ...]]) -> bool:
    """Whether all that is nested is single names, by one space."""
    n_below = Counter(path[:-1] for path in paths if len(path) > 1)
    return set(n_below.values()) == {1} and all(len(line["indent"]) <= 1 for line in lines)


def _nest(lines: Sequence[re.Match[str]], numbering: _Numbering, by_indent: bool) -> list[tuple[str, ...]]:
    trail: list[tuple[_Rank, str]] = []
    paths = []
    for line in lines:
        rank = _rank_of(line, numbering, by_indent)
        while trail and trail[-1][0] >= rank:
            trail.pop()
        trail.append((rank, _name_of(line, numbering)))
        check_written_depth(len(trail))
        paths.append(tuple(name for _, name in trail))
    return paths


def _rank_of(line: re.Match[str], numbering: _Numbering, by_indent: bool) -> _Rank:
    if line["heading"]:
        return _Rank(is_body=False, level=len(line["heading"]), indent=0)
    level = len(_digits(line)) if numbering == "levels" and line["number"] else 0
    return _Rank(is_body=True, level=level, indent=len(line["indent"]) if by_indent else 0)


def _name_of(line: re.Match[str], numbering: _Numbering) -> str:
    text = line[0] if line["number"] and numbering == "names" else line["name"]
    return clean(text).rstrip(":") or ":"


# MERGED Lists in which each class name comes with a number or a wnid.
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
    is_pair = len(cells) == 2 and find_column(cells, (*ID, *LABEL, *_NAME_KEYS)) is not None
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
