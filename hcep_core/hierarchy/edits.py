"""Changing a hierarchy: a person's edits, and fitting it to classes that have come or gone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from hcep_core.files.text import clean, loose
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.runtime.errors import HcepError


# MERGED Edits of a hierarchy. Each returns a new one with the same classes.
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


# MERGED Fitting a tree to classes that have come or gone since it was made.
_REST = "/(other)"


def graft(tree: Hierarchy, classes: Collection[str], known: Hierarchy | None = None) -> Hierarchy:
    """The tree over exactly these classes, with all else as it was.

    A new class goes under its nearest ancestor that the tree has, or else beside its relatives. Its ancestors are
    those that a label such as ``Fruit/Apple`` spells, or else those in ``known``. A class that gains classes becomes a
    group, with a leaf for any images that stay with it.
    """
    if set(tree.classes) == set(classes):
        return tree
    stock = _Stock(tree, known)
    for label in sorted(classes):
        stock.place(label)
    return stock.over(classes)


class _Stock:
    def __init__(self, tree: Hierarchy, known: Hierarchy | None) -> None:
        self._tree = tree
        self._known = known
        self._known_leaves = dict(zip(known.classes, known.leaves.tolist(), strict=True)) if known else {}
        self._rests = {node.id: node for node in tree.nodes if node.id == f"{node.parent}{_REST}"}
        self._nodes = {node.id: node for node in tree.nodes if node.id not in self._rests}
        self._holders = {node.label or node.id: node.id for node in self._nodes.values()}
        self._relatives: dict[str, list[int]] = defaultdict(list)
        for label, leaf in zip(tree.classes, tree.leaves.tolist(), strict=True):
            for ancestor in self._lineage(label)[:-1]:
                self._relatives[ancestor.id].append(leaf)

    def _lineage(self, label: str) -> list[Node]:
        if self._known and label in self._known_leaves and "/" not in label:
            return [self._known.nodes[number] for number in self._known.path(self._known_leaves[label])]
        parts = label.split("/")
        return [Node("/".join(parts[:end]), parts[end - 1]) for end in range(1, len(parts) + 1)]

    def place(self, label: str) -> None:
        if label in self._holders:
            return
        lineage = self._lineage(label)
        start, parent = self._footing(lineage)
        for node in lineage[start:]:
            id = node.id
            while id in self._nodes:
                id += "'"
            stands_for = node.label or node.id
            self._nodes[id] = replace(node, id=id, parent=parent, label=None if stands_for == id else stands_for)
            self._holders[stands_for] = id
            parent = id

    def _footing(self, lineage: list[Node]) -> tuple[int, str | None]:
        """Where in the lineage to start adding nodes, and under which node."""
        for depth in reversed(range(len(lineage) - 1)):
            id = lineage[depth].label or lineage[depth].id
            if holder := self._holders.get(f"{id}/") or self._holders.get(id):
                return depth + 1, holder
            if relatives := self._relatives.get(lineage[depth].id):
                return depth + 1, self._group_holding(relatives)
            if group := named_group(self._tree, id):
                return depth + 1, group
        return 0, None

    def _group_holding(self, leaves: list[int]) -> str | None:
        tree = self._tree
        shared = set.intersection(*(set(tree.path(leaf)[:-1]) for leaf in leaves))
        return tree.ids[max(shared)] if shared else None

    def over(self, classes: Collection[str]) -> Hierarchy:
        groups: set[str] = set()
        for label in classes:
            parent = self._nodes[self._holders[label]].parent
            while parent is not None and parent not in groups:
                groups.add(parent)
                parent = self._nodes[parent].parent
        labels = {self._holders[label]: label for label in classes}
        nodes = [node for id, node in self._nodes.items() if id in groups or id in labels]
        for id in sorted(groups & labels.keys()):
            rest = Node(id + _REST, f"{self._nodes[id].name} (other)", id, label=labels[id])
            nodes.append(self._rests.get(rest.id, rest))
        return Hierarchy(nodes)


def named_group(tree: Hierarchy, name: str) -> str | None:
    """The id of the one group that has a name."""
    found = [node.id for node, count in zip(tree.nodes, tree.n_children, strict=True) if count and node.name == name]
    return found[0] if len(found) == 1 else None


def class_above(label: str, classes: Collection[str]) -> str | None:
    """The label itself if it is among the classes, or else the nearest of them that it was split from."""
    while label and label not in classes:
        label = label.rpartition("/")[0]
    return label or None
