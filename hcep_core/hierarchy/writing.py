"""Writing a hierarchy as a file."""

import json

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.tables import to_csv


def write_hierarchy(tree: Hierarchy, suffix: str) -> str:
    """The tree as ``.json``, ``.csv`` or an indented ``.txt``, each of which ``read_hierarchy`` reads."""
    if suffix == ".json":
        return json.dumps(tree.to_records(), indent=1, ensure_ascii=False)
    if suffix == ".csv":
        return _as_table(tree)
    return _as_outline(tree)


def _as_table(tree: Hierarchy) -> str:
    labels = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    return to_csv(
        {"parent": node.parent, "child": labels.get(number, node.id), "name": node.name}
        for number, node in enumerate(tree.nodes)
    )


def _as_outline(tree: Hierarchy) -> str:
    lines = []
    for number in sorted(range(len(tree)), key=tree.path):
        indent = "  " * (tree.depths[number] - 1)
        lines.append(f"{indent}- {tree.names[number]}\n")
    return "".join(lines)
