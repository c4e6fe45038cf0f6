"""Edits of a hierarchy. Each returns a new one with the same classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.tables import clean, loose


def _number(tree: Hierarchy, id: str) -> int:
    if id not in tree.index:
        raise HcepError(f"The hierarchy has no node '{id}' any more. Choose another.")
    return tree.index[id]


def _checked(name: str) -> str:
    if not clean(name):
        raise HcepError("The name is blank. Type one.")
    return clean(name)


def _namesakes(tree: Hierarchy) -> Counter[str]:
    """How often each name repeats among siblings."""
    counts = Counter((node.parent, loose(node.name)) for node in tree.nodes)
    return Counter(name for (_, name), count in counts.items() for _ in range(count - 1))


def _without_new_namesakes(edited: Hierarchy, tree: Hierarchy) -> Hierarchy:
    if repeated := _namesakes(edited) - _namesakes(tree):
        raise HcepError(f"Two siblings would be named '{next(iter(repeated))}'. Give one of them another name.")
    return edited


def rename(tree: Hierarchy, id: str, name: str) -> Hierarchy:
    target = tree.nodes[_number(tree, id)]
    renamed = Hierarchy(replace(node, name=_checked(name)) if node is target else node for node in tree.nodes)
    return _without_new_namesakes(renamed, tree)


def move(tree: Hierarchy, id: str, parent: str | None) -> Hierarchy:
    """Put a node, with all below it, under another group, or at the top."""
    number = _number(tree, id)
    if parent is not None:
        target = _number(tree, parent)
        if tree.subtree(number)[target]:
            raise HcepError(f"'{tree.names[number]}' cannot move inside itself. Choose another group.")
        if not tree.n_children[target]:
            raise HcepError(f"'{tree.names[target]}' is a class, not a group. Group the two instead.")
    moved = Hierarchy(replace(node, parent=parent) if node.id == id else node for node in tree.nodes)
    return _without_new_namesakes(moved, tree)


def group(tree: Hierarchy, ids: Sequence[str], name: str) -> Hierarchy:
    """Put some siblings under a new node."""
    parents = {int(tree.parents[_number(tree, id)]) for id in ids}
    n_siblings = len(tree.children(min(parents))) if len(parents) == 1 else 0
    if not 2 <= len(set(ids)) < n_siblings:
        raise HcepError("A group takes two or more children of one node, but not all of them. Choose again.")
    new_id = _checked(name)
    while new_id in tree.index:
        new_id += "/"
    created = Node(new_id, clean(name), tree.nodes[tree.index[ids[0]]].parent)
    moved = [replace(node, parent=new_id) if node.id in ids else node for node in tree.nodes]
    return _without_new_namesakes(Hierarchy([*moved, created]), tree)


def keep_classes(tree: Hierarchy, classes: set[str]) -> Hierarchy:
    """Drop the other leaves, and the groups that they leave empty."""
    leaves = [leaf for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True) if label in classes]
    kept = {number for leaf in leaves for number in tree.path(leaf)}
    return Hierarchy(tree.nodes[number] for number in sorted(kept))
