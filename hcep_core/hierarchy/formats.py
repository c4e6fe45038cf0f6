"""Reading and writing a hierarchy as an outline, a parent-child table or JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from hcep_core.files.headings import LABEL, RANKS, named, numbered_levels
from hcep_core.files.tables import (
    TABLE_SUFFIXES,
    Rows,
    cell_text,
    column_at,
    columns_of,
    read_sheets,
    reading_json,
    to_csv,
)
from hcep_core.files.text import Decoder, clean, loose
from hcep_core.hierarchy.keyed_names import is_list_of_names
from hcep_core.hierarchy.matching import match_classes
from hcep_core.hierarchy.outlines import outline_paths
from hcep_core.hierarchy.tree import Hierarchy, Node, check_written_depth
from hcep_core.runtime.errors import HcepError, name_some

_CHILD_COLUMNS = ("child", "id", "node", "name")
_HEADER_ROWS = 30


def read_hierarchy(data: bytes, source: str, decoder: Decoder | None = None) -> Hierarchy:
    """Read a file's bytes. ``source`` is its name, which tells tables from text and appears in messages."""
    suffix = PurePath(source).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return _read_table(list(read_sheets(data, source, decoder).values()))
    text = (decoder or Decoder()).text(data, source)
    if suffix == ".json" or text.lstrip().startswith(("{", "[")):
        with reading_json(source):
            return _read_json(json.loads(text, object_pairs_hook=_distinct_keys))
    return from_name_paths(outline_paths(text))


def from_name_paths(paths: Iterable[tuple[str, ...]]) -> Hierarchy:
    """From the names down to each node, in the order in which they first appear."""
    prefixes: dict[tuple[str, ...], None] = {}
    for path in paths:
        check_written_depth(len(path))
        prefixes.update(dict.fromkeys(path[:end] for end in range(1, len(path) + 1)))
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
        for start, header in enumerate(rows[:_HEADER_ROWS]):
            body = [row for row in rows[start + 1 :] if row != header and any(row)]
            keys = [loose(cell).removesuffix(" name").removesuffix(" id") for cell in header]
            child = next((word for word in _CHILD_COLUMNS if word in keys), None)
            if "parent" in keys and child:
                return _from_columns(keys, child, body)
            if len(levels := _level_columns(header)) > 1:
                return _from_levels([_column(body, header.index(level)) for level in levels])
    pairs = [row for row in sheets[0] if any(row)] if sheets else []
    if not pairs or any(len(row) < 2 or any(row[2:]) for row in pairs):
        found = name_some(filter(None, pairs[0]), 12) if pairs else "no cells"
        raise HcepError(
            f"The table's first row has {found}. Name its columns 'parent' and 'child', or 'level 1', 'level 2', …"
        )
    first, second = _column(pairs, 0), _column(pairs, 1)
    is_child_first = len(set(first)) == len(first) and len(set(second)) < len(second)
    return _from_links(zip(second, first, strict=True) if is_child_first else zip(first, second, strict=True))


def _level_columns(header: list[str]) -> list[str]:
    """From the top down, ending in the class."""
    ranks = [name for rank in RANKS for name in named(header, (rank, f"{rank}name"))[:1]]
    levels = numbered_levels(header) or ranks
    labels = [name for name in named(header, (*LABEL, "name", "child", "leaf")) if name not in levels]
    return [*levels, *labels[:1]]


def _from_levels(levels: list[list[str]]) -> Hierarchy:
    """Under the heading "parent", a group may have a row of its own."""
    children = set(levels[-1])
    if len(levels) == 2 and any(parent != child and parent in children for parent, child in zip(*levels, strict=True)):
        return _from_links(zip(*levels, strict=True))
    spellings: dict[str, str] = {}
    upper = [_unmerged(levels[0]), *levels[1:-1]]  # lower down, a blank is a shallow branch
    groups = [[spellings.setdefault(loose(name), name) for name in level] for level in upper]
    return from_name_paths(tuple(filter(None, row)) for row in zip(*groups, levels[-1], strict=True))


def _unmerged(cells: list[str]) -> list[str]:
    """Merged cells name a group on its first row alone. Read as they stand, no group would have two members."""
    names = list(filter(None, cells))
    if len(set(names)) < len(names):
        return cells
    filled = []
    above = ""
    for cell in cells:
        above = cell or above
        filled.append(above)
    return filled


def _column(body: Rows, place: int) -> list[str]:
    """pandas writes the id 1 as 1.0 in a column that has blanks."""
    return [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in column_at(body, place)]


def _from_columns(keys: list[str], child: str, body: Rows) -> Hierarchy:
    children = _column(body, keys.index(child))
    tree = _from_links(zip(_column(body, keys.index("parent")), children, strict=True))
    names = dict(zip(children, _column(body, keys.index("name")), strict=True)) if "name" in keys else {}
    return Hierarchy(replace(node, name=names.get(node.id) or node.name) for node in tree.nodes)


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = Counter(key for key, _ in pairs)
    if len(counts) < len(pairs):
        raise HcepError(f"The JSON holds '{counts.most_common(1)[0][0]}' twice in one object. Join the two entries.")
    return dict(pairs)


def _read_json(data: Any) -> Hierarchy:
    """Records that name their groups are a table, and others with ids are nodes. All else is links, or is nested."""
    if isinstance(data, list) and all(isinstance(item, dict) and "children" not in item for item in data):
        header = columns_of(data)
        has_parent_ids = "id" in header and not {"parent", "parent_id"}.isdisjoint(header)
        if not has_parent_ids and len(_level_columns(header)) > 1:
            return _read_table([[header, *([cell_text(item.get(key)) for key in header] for item in data)]])
        if all("id" in item for item in data):
            return Hierarchy(map(_node_from_record, data))
    if isinstance(data, dict) and "children" not in data and (links := _links_in(data)):
        return _from_links(links)
    return from_name_paths(_nested_paths(data, ()))


def _node_from_record(record: dict[str, Any]) -> Node:
    def text(key: str) -> str:
        return "" if record.get(key) is None else clean(str(record[key]))

    return Node(
        id=text("id"),
        name=text("name") or text("id"),
        parent=text("parent") or text("parent_id") or None,
        definition=text("definition"),
        label=text("label") or None,
    )


def _links_in(data: dict[str, Any]) -> list[tuple[str, str]] | None:
    """The (parent, child) links of ``{child: parent}``, or of ``{parent: [children]}`` where some child is a parent."""
    if all(isinstance(value, str | None) for value in data.values()):
        return [(clean(parent or ""), clean(child)) for child, parent in data.items()]
    if not all(map(is_list_of_names, data.values())):
        return None
    links = [(clean(parent), clean(child)) for parent, children in data.items() for child in children]
    parents = {parent for parent, _ in links}
    children = {child for _, child in links}
    own_namesakes = {child for parent, child in links if parent == child}
    return links if (parents & children) - own_namesakes else None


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


def write_hierarchy(tree: Hierarchy, suffix: str, source: Hierarchy | None = None) -> str:
    """The tree as ``.json``, ``.csv`` or an indented ``.txt``, each of which ``read_hierarchy`` reads.

    In an outline, a class that its name in the ``source`` tree would not find is followed by its label, in braces.
    """
    if suffix == ".json":
        return json.dumps(tree.to_records(), indent=1, ensure_ascii=False)
    if suffix == ".csv":
        labels = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
        return to_csv(
            {"parent": node.parent, "child": labels.get(number, node.id), "name": node.name}
            for number, node in enumerate(tree.nodes)
        )
    return _as_outline(tree, source or tree)


def _as_outline(tree: Hierarchy, source: Hierarchy) -> str:
    found = match_classes([tree.names[leaf] for leaf in tree.leaves], source)
    own = dict(zip(source.classes, source.leaves.tolist(), strict=True))
    labels = {
        leaf: " {" + label.replace("/", " › ") + "}"
        for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True)
        if found[tree.names[leaf]] != [own.get(label)]
    }
    lines = []
    for number in sorted(range(len(tree)), key=tree.path):
        indent = "  " * (tree.depths[number] - 1)
        lines.append(f"{indent}- {tree.names[number]}{labels.get(number, '')}\n")
    return "".join(lines)
