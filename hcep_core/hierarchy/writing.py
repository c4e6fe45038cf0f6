"""Writing a hierarchy as a file."""

import json

from hcep_core.hierarchy.matching import match_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.tables import to_csv


def write_hierarchy(tree: Hierarchy, suffix: str, source: Hierarchy | None = None) -> str:
    """The tree as ``.json``, ``.csv`` or an indented ``.txt``, each of which ``read_hierarchy`` reads.

    In an outline, a class that its name in the ``source`` tree would not find is followed by its label, in braces.
    """
    if suffix == ".json":
        return json.dumps(tree.to_records(), indent=1, ensure_ascii=False)
    if suffix == ".csv":
        return _as_table(tree)
    return _as_outline(tree, source or tree)


def _as_table(tree: Hierarchy) -> str:
    labels = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    return to_csv(
        {"parent": node.parent, "child": labels.get(number, node.id), "name": node.name}
        for number, node in enumerate(tree.nodes)
    )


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
