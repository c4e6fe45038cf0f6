"""Changing a hierarchy: a person's edits, and fitting it to other classes. Each function returns a new tree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from hcep_core.files.text import clean, loose
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.runtime.errors import HcepError

_OTHER = "/(other)"


def rename(tree: Hierarchy, id: str, name: str) -> Hierarchy:
    target = tree.nodes[_number(tree, id)]
    renamed = Hierarchy(replace(node, name=_valid_name(name)) if node is target else node for node in tree.nodes)
    return _require_distinct_siblings(renamed, tree)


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
    return _require_distinct_siblings(moved, tree)


def group(tree: Hierarchy, ids: Sequence[str], name: str) -> Hierarchy:
    """Put some siblings under a new node."""
    parents = {int(tree.parents[_number(tree, id)]) for id in ids}
    n_siblings = len(tree.children(min(parents))) if len(parents) == 1 else 0
    if not 2 <= len(set(ids)) < n_siblings:
        raise HcepError("A group takes two or more children of one node, but not all of them. Choose again.")
    new_id = _valid_name(name)
    while new_id in tree.index:
        new_id += "/"
    created = Node(new_id, clean(name), tree.nodes[tree.index[ids[0]]].parent)
    moved = [replace(node, parent=new_id) if node.id in ids else node for node in tree.nodes]
    return _require_distinct_siblings(Hierarchy([*moved, created]), tree)


def _number(tree: Hierarchy, id: str) -> int:
    if id not in tree.index:
        raise HcepError(f"The hierarchy has no node '{id}' any more. Choose another.")
    return tree.index[id]


def _valid_name(name: str) -> str:
    if not clean(name):
        raise HcepError("The name is blank. Type one.")
    return clean(name)


def _repeated_names(tree: Hierarchy) -> Counter[str]:
    """How often each name repeats among siblings."""
    counts = Counter((node.parent, loose(node.name)) for node in tree.nodes)
    return Counter(name for (_, name), count in counts.items() for _ in range(count - 1))


def _require_distinct_siblings(edited: Hierarchy, tree: Hierarchy) -> Hierarchy:
    if repeated := _repeated_names(edited) - _repeated_names(tree):
        raise HcepError(f"Two siblings would be named '{next(iter(repeated))}'. Give one of them another name.")
    return edited


def keep_classes(tree: Hierarchy, classes: set[str]) -> Hierarchy:
    """Drop the other leaves, and the groups that they leave empty."""
    leaves = [leaf for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True) if label in classes]
    kept = {number for leaf in leaves for number in tree.path(leaf)}
    return Hierarchy(tree.nodes[number] for number in sorted(kept))


def graft(tree: Hierarchy, classes: Collection[str], known: Hierarchy | None = None) -> Hierarchy:
    """The tree over exactly these classes, with all else as it was.

    A new class goes under its nearest ancestor that the tree has, or else beside its relatives. Its ancestors are
    those that a label such as ``Fruit/Apple`` spells, or else those in ``known``. A class that gains classes becomes a
    group, with a leaf for any images that stay with it.
    """
    if set(tree.classes) == set(classes):
        return tree
    grafter = _Grafter(tree, known)
    for label in sorted(classes):
        grafter.place(label)
    return grafter.tree_of(classes)


class _Grafter:
    """A tree's nodes while classes are added to them. A class that became a group keeps an "(other)" leaf."""

    def __init__(self, tree: Hierarchy, known: Hierarchy | None) -> None:
        self._tree = tree
        self._known = known
        self._known_leaves = dict(zip(known.classes, known.leaves.tolist(), strict=True)) if known else {}
        self._other_leaves = {node.id: node for node in tree.nodes if node.id == f"{node.parent}{_OTHER}"}
        self._nodes = {node.id: node for node in tree.nodes if node.id not in self._other_leaves}
        self._node_of_class = {node.label or node.id: node.id for node in self._nodes.values()}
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
        if label in self._node_of_class:
            return
        lineage = self._lineage(label)
        start, parent = self._attachment(lineage)
        for node in lineage[start:]:
            id = node.id
            while id in self._nodes:
                id += "'"
            stands_for = node.label or node.id
            self._nodes[id] = replace(node, id=id, parent=parent, label=None if stands_for == id else stands_for)
            self._node_of_class[stands_for] = id
            parent = id

    def _attachment(self, lineage: list[Node]) -> tuple[int, str | None]:
        """Where in the lineage to start adding nodes, and under which node."""
        for depth in reversed(range(len(lineage) - 1)):
            id = lineage[depth].label or lineage[depth].id
            if holder := self._node_of_class.get(f"{id}/") or self._node_of_class.get(id):
                return depth + 1, holder
            if relatives := self._relatives.get(lineage[depth].id):
                shared = set.intersection(*(set(self._tree.path(leaf)[:-1]) for leaf in relatives))
                return depth + 1, self._tree.ids[max(shared)] if shared else None
            if group := named_group(self._tree, id):
                return depth + 1, group
        return 0, None

    def tree_of(self, classes: Collection[str]) -> Hierarchy:
        groups: set[str] = set()
        for label in classes:
            parent = self._nodes[self._node_of_class[label]].parent
            while parent is not None and parent not in groups:
                groups.add(parent)
                parent = self._nodes[parent].parent
        labels = {self._node_of_class[label]: label for label in classes}
        nodes = [node for id, node in self._nodes.items() if id in groups or id in labels]
        for id in sorted(groups & labels.keys()):
            rest = Node(id + _OTHER, f"{self._nodes[id].name} (other)", id, label=labels[id])
            nodes.append(self._other_leaves.get(rest.id, rest))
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
