"""Hierarchies as files: outlines, parent-child tables and JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.tables import TABLE_SUFFIXES, clean, decode_text, loose, read_sheets, to_csv, unguard

_LINE = re.compile(
    r"(?P<indent>[\s│|]*)(?:(?P<number>\d+(?:\.\d+)*(?:[.)]|(?<=\.\d)|(?<=\.\d\d)|(?=\s)))\s+"
    r"|(?P<heading>#+)\s+|[-*+•–]\s+|[├└]─*\s*)?(?P<name>.*)"
)


def read_hierarchy(data: bytes, source: str) -> Hierarchy:
    """Read a file's bytes. ``source`` is its name, which tells tables from text and appears in messages."""
    try:
        if PurePath(source).suffix.lower() in TABLE_SUFFIXES:
            return _read_table(read_sheets(data, source))
        text = decode_text(data, source)
        if PurePath(source).suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
            return _read_json(json.loads(text, object_pairs_hook=_distinct_keys))
        return read_outline(text)
    except json.JSONDecodeError as error:
        raise HcepError(f"'{source}' is not valid JSON: {error.msg} on line {error.lineno}. Correct it.") from error
    except RecursionError as error:
        raise HcepError(f"'{source}' is nested too deeply. Flatten it.") from error


def read_outline(text: str) -> Hierarchy:
    """Levels by indentation, by numbers such as 1.2.3, by Markdown headings, or as ``a/b/c`` on each line."""
    lines = [m for line in text.splitlines() if (m := _LINE.match(line.expandtabs(4))) and clean(m["name"])]
    numbered = sum(bool(line["number"]) for line in lines) >= max(len(lines) - 1, 1)
    trail: list[tuple[tuple[int, int, int], str]] = []
    paths = []
    for line in lines:
        name = clean(line["name"] if numbered or not line["number"] else line[0]).rstrip(":") or ":"
        rank = (0, len(line["heading"]), 0) if line["heading"] else (1, 0, len(line["indent"]))
        if numbered and line["number"]:
            rank = (1, len(re.findall(r"\d+", line["number"])), len(line["indent"]))
        while trail and trail[-1][0] >= rank:
            trail.pop()
        trail.append((rank, name))
        paths.append(tuple(name for _, name in trail))
    if all(len(path) == 1 for path in paths):
        paths = [tuple(filter(None, map(clean, re.split(r"/| > ", path[0])))) for path in paths]
    return _from_name_paths(paths)


def _from_name_paths(paths: Iterable[tuple[str, ...]]) -> Hierarchy:
    prefixes = dict.fromkeys(path[:end] for path in paths for end in range(1, len(path) + 1))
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


def _read_table(sheets: list[list[list[str]]]) -> Hierarchy:
    for rows in sheets:
        for start, row in enumerate(rows[:30]):
            header = [loose(cell).removesuffix(" name").removesuffix(" id") for cell in row]
            child = next((header.index(word) for word in ("child", "id", "node", "name") if word in header), None)
            if "parent" in header and child is not None:
                body = [[*map(unguard, r), *[""] * len(row)] for r in rows[start + 1 :] if r != row]
                links = [(r[header.index("parent")], r[child]) for r in body]
                names = {r[child]: r[header.index("name")] for r in body} if "name" in header else {}
                return Hierarchy(replace(n, name=names.get(n.id) or n.name) for n in _from_links(links).nodes)
    pairs = [row for rows in sheets[:1] for row in rows if any(row)]
    if not pairs or any(len(row) < 2 or any(row[2:]) for row in pairs):
        raise HcepError("The table has no columns 'parent' and 'child'. Add a header row that names them.")
    return _from_links((row[0], row[1]) for row in pairs)


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise HcepError(f"The JSON holds '{max(keys, key=keys.count)}' twice in one object. Join the two entries.")
    return dict(pairs)


def _read_json(data: Any) -> Hierarchy:
    if isinstance(data, list) and data and all(isinstance(r, dict) and "id" in r and "children" not in r for r in data):

        def text(record: dict[str, Any], key: str) -> str:
            return "" if record.get(key) is None else clean(str(record[key]))

        return Hierarchy(
            Node(text(r, "id"), text(r, "name") or text(r, "id"), text(r, "parent") or None, text(r, "definition"),
                 label=text(r, "label") or None)
            for r in data
        )  # fmt: skip
    if isinstance(data, dict) and "children" not in data:
        if all(isinstance(value, str | None) for value in data.values()):  # child to parent
            return _from_links((clean(parent or ""), clean(child)) for child, parent in data.items())
        if all(isinstance(value, list) and all(isinstance(v, str) for v in value) for value in data.values()):
            links = [(clean(parent), clean(child)) for parent, children in data.items() for child in children]
            if {child for _, child in links} & {parent for parent, _ in links} - {c for p, c in links if p == c}:
                return _from_links(links)

    def walk(value: Any, above: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
        yield above
        if isinstance(value, dict) and isinstance(value.get("name"), str):
            value = {value["name"]: value.get("children")}
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from walk(inner, (*above, clean(name)) if clean(name) else above)
        elif isinstance(value, list):
            for inner in value:
                yield from walk(inner, above)
        elif value is not None and clean(str(value)):
            yield (*above, clean(str(value)))

    return _from_name_paths(walk(data, ()))


def match_classes(labels: Iterable[str], tree: Hierarchy) -> dict[str, list[int]]:
    """The leaves that each label may mean: by id, else by name, with ancestors' names to settle ties."""
    exact = {key: leaf for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True)
             for key in (tree.ids[leaf], label)}  # fmt: skip
    named = defaultdict(set)
    for key, leaf in exact.items():
        named[loose(key.rpartition("/")[2])].add(leaf)
        named[loose(tree.names[leaf])].add(leaf)

    def candidates(label: str) -> list[int]:
        if label in exact:
            return [exact[label]]
        *above, name = map(loose, label.split("/"))
        shared = {
            leaf: len({loose(n) for i in tree.path(leaf) for n in (*tree.nodes[i].via, tree.names[i])} & set(above))
            for leaf in named.get(loose(label)) or named.get(name, set())
        }
        return sorted(leaf for leaf, count in shared.items() if count == max(shared.values()))

    return {label: candidates(label) for label in labels}


def attach_classes(tree: Hierarchy, current: Hierarchy) -> Hierarchy:
    """Make the leaves of ``tree`` stand for the classes of ``current``. Each must be there exactly once."""
    by_label = match_classes(current.classes, tree)
    by_name = match_classes([current.names[leaf] for leaf in current.leaves], tree)
    owner: dict[int, str] = {}
    missing = []
    for leaf, label in zip(current.leaves, current.classes, strict=True):
        found = by_label[label] or by_name[current.names[leaf]]
        if len(found) > 1:
            parents = name_some(tree.nodes[n].parent or "the top" for n in found)
            raise HcepError(f"The class '{current.names[leaf]}' has two parents: it is under {parents}. Keep one.")
        if found and found[0] not in owner:
            owner[found[0]] = label
        else:
            missing.append(current.titles[leaf])
    unknown = [tree.names[leaf] for leaf in tree.leaves if leaf not in owner]
    problems = [f"lacks the class {name_some(missing)} as a leaf"] * bool(missing)
    problems += [f"has the leaf {name_some(unknown)}, which is no class of this dataset"] * bool(unknown)
    if problems:
        raise HcepError(f"The hierarchy {' and '.join(problems)}. Its leaves must be the classes, each once.")
    return Hierarchy(replace(node, label=owner.get(number)) for number, node in enumerate(tree.nodes))


def write_hierarchy(tree: Hierarchy, suffix: str) -> str:
    """The tree as ``.json``, ``.csv`` or an indented ``.txt``, each of which ``read_hierarchy`` reads."""
    if suffix == ".json":
        return json.dumps(tree.to_records(), indent=1, ensure_ascii=False)
    if suffix == ".csv":
        ids = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
        return to_csv({"parent": n.parent, "child": ids.get(i, n.id), "name": n.name} for i, n in enumerate(tree.nodes))
    return "".join(f"{'  ' * (tree.depths[n] - 1)}- {tree.names[n]}\n" for n in sorted(range(len(tree)), key=tree.path))
