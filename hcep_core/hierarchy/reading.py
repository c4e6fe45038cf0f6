"""Reading a hierarchy from an outline, a parent-child table or JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy, Node, check_written_depth
from hcep_core.tables import TABLE_SUFFIXES, Rows, clean, decode_text, loose, read_sheets, unguard

_CHILD_COLUMNS = ("child", "id", "node", "name")
_LINE = re.compile(
    r"(?P<indent>[\s│|]*)(?:(?P<number>\d+(?:\.\d+)*(?:[.)]|(?<=\.\d)|(?<=\.\d\d)|(?=\s)))\s+"
    r"|(?P<heading>#+)\s+|[-*+•–]\s+|[├└]─*\s*)?(?P<name>.*)"
)


def read_hierarchy(data: bytes, source: str) -> Hierarchy:
    """Read a file's bytes. ``source`` is its name, which tells tables from text and appears in messages."""
    suffix = PurePath(source).suffix.lower()
    try:
        if suffix in TABLE_SUFFIXES:
            return _read_table(read_sheets(data, source))
        text = decode_text(data, source)
        if suffix == ".json" or text.lstrip().startswith(("{", "[")):
            return _read_json(json.loads(text, object_pairs_hook=_distinct_keys))
        return read_outline(text)
    except json.JSONDecodeError as error:
        raise HcepError(f"'{source}' is not valid JSON: {error.msg} on line {error.lineno}. Correct it.") from error
    except RecursionError as error:
        raise HcepError(f"'{source}' is nested too deeply. Flatten it.") from error


class _Rank(NamedTuple):
    """How deep a line of an outline lies. A line belongs to the nearest one above it of a lower rank."""

    is_body: bool
    level: int
    indent: int


def read_outline(text: str) -> Hierarchy:
    """Levels by indentation, by numbers such as 1.2.3, by Markdown headings, or as ``a/b/c`` on each line."""
    matches = (_LINE.match(line.expandtabs(4)) for line in text.splitlines())
    lines = [line for line in matches if line and clean(line["name"])]
    # One line, a title, may lack a number. If more do, numbers are part of the names.
    numbered = len([line for line in lines if line["number"]]) >= max(len(lines) - 1, 1)
    trail: list[tuple[_Rank, str]] = []
    paths = []
    for line in lines:
        rank = _rank_of(line, numbered)
        while trail and trail[-1][0] >= rank:
            trail.pop()
        trail.append((rank, _name_of(line, numbered)))
        check_written_depth(len(trail))
        paths.append(tuple(name for _, name in trail))
    if all(len(path) == 1 for path in paths):
        paths = [_split_line(name) for (name,) in paths]
    return _from_name_paths(paths)


def _rank_of(line: re.Match[str], numbered: bool) -> _Rank:
    if line["heading"]:
        return _Rank(is_body=False, level=len(line["heading"]), indent=0)
    level = len(re.findall(r"\d+", line["number"])) if numbered and line["number"] else 0
    return _Rank(is_body=True, level=level, indent=len(line["indent"]))


def _name_of(line: re.Match[str], numbered: bool) -> str:
    text = line[0] if line["number"] and not numbered else line["name"]
    return clean(text).rstrip(":") or ":"


def _split_line(line: str) -> tuple[str, ...]:
    names = (clean(part) for part in re.split(r"/| > ", line))
    return tuple(name for name in names if name)


def _from_name_paths(paths: Iterable[tuple[str, ...]]) -> Hierarchy:
    prefixes: dict[tuple[str, ...], None] = {}
    for path in paths:
        check_written_depth(len(path))
        known = len(path)
        while known and path[:known] not in prefixes:
            known -= 1
        prefixes.update(dict.fromkeys(path[:end] for end in range(known + 1, len(path) + 1)))
    return Hierarchy(Node("/".join(path), path[-1], "/".join(path[:-1]) or None) for path in prefixes)


def _from_links(links: Iterable[tuple[str, str]]) -> Hierarchy:
    """From (parent, child) names. A blank parent is the root."""
    parent_of: dict[str, str] = {}
    for parent, child in links:
        if child and parent_of.setdefault(child, parent) != parent:
            raise HcepError(f"'{child}' has two parents, '{parent_of[child]}' and '{parent}'. Keep one.")
    spellings = {loose(child): child for child in parent_of}
    for child, parent in parent_of.items():  # "Mammal" in one row and "mammal" in another are one parent
        if parent not in parent_of and loose(parent) != loose(child):
            parent_of[child] = spellings.setdefault(loose(parent), parent)
    tops = {parent: "" for parent in parent_of.values() if parent and parent not in parent_of}
    return Hierarchy(Node(name, name, parent or None) for name, parent in (tops | parent_of).items())


def _read_table(sheets: list[Rows]) -> Hierarchy:
    for rows in sheets:
        for start, header in enumerate(rows[:30]):
            keys = [loose(cell).removesuffix(" name").removesuffix(" id") for cell in header]
            if "parent" in keys and any(word in keys for word in _CHILD_COLUMNS):
                return _from_columns(keys, [row for row in rows[start + 1 :] if row != header])
    pairs = [row for row in sheets[0] if any(row)] if sheets else []
    if not pairs or any(len(row) < 2 or any(row[2:]) for row in pairs):
        raise HcepError("The table has no columns 'parent' and 'child'. Add a header row that names them.")
    return _from_links((row[0], row[1]) for row in pairs)


def _from_columns(keys: list[str], body: Rows) -> Hierarchy:
    def column(key: str) -> list[str]:
        place = keys.index(key)
        return [unguard(row[place]) if place < len(row) else "" for row in body]

    children = column(next(word for word in _CHILD_COLUMNS if word in keys))
    tree = _from_links(zip(column("parent"), children, strict=True))
    names = dict(zip(children, column("name"), strict=True)) if "name" in keys else {}
    return Hierarchy(replace(node, name=names.get(node.id) or node.name) for node in tree.nodes)


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = Counter(key for key, _ in pairs)
    if len(counts) < len(pairs):
        raise HcepError(f"The JSON holds '{counts.most_common(1)[0][0]}' twice in one object. Join the two entries.")
    return dict(pairs)


def _read_json(data: Any) -> Hierarchy:
    if isinstance(data, list) and data and all(map(_is_record, data)):
        return Hierarchy(map(_node_from_record, data))
    if isinstance(data, dict) and "children" not in data:
        links = _links_in(data)
        if links is not None:
            return _from_links(links)
    return _from_name_paths(_nested_paths(data, ()))


def _is_record(item: Any) -> bool:
    return isinstance(item, dict) and "id" in item and "children" not in item


def _node_from_record(record: dict[str, Any]) -> Node:
    def text(key: str) -> str:
        return "" if record.get(key) is None else clean(str(record[key]))

    return Node(
        id=text("id"),
        name=text("name") or text("id"),
        parent=text("parent") or None,
        definition=text("definition"),
        label=text("label") or None,
    )


def _links_in(data: dict[str, Any]) -> list[tuple[str, str]] | None:
    """The (parent, child) links of ``{child: parent}``, or of ``{parent: [children]}`` where some child is a parent."""
    if all(isinstance(value, str | None) for value in data.values()):
        return [(clean(parent or ""), clean(child)) for child, parent in data.items()]
    if not all(map(_is_list_of_names, data.values())):
        return None
    links = [(clean(parent), clean(child)) for parent, children in data.items() for child in children]
    parents = {parent for parent, _ in links}
    children = {child for _, child in links}
    own_namesakes = {child for parent, child in links if parent == child}
    return links if (parents & children) - own_namesakes else None


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _nested_paths(value: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The names down to each place in nested objects and lists, or in ``{"name": ..., "children": [...]}``."""
    yield above
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        value = {value["name"]: value.get("children")}
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _nested_paths(inner, (*above, clean(name)) if clean(name) else above)
    elif isinstance(value, list):
        for inner in value:
            yield from _nested_paths(inner, above)
    elif value is not None and clean(str(value)):
        yield (*above, clean(str(value)))
