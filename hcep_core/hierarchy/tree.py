"""The tree of concepts."""

from __future__ import annotations

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from hcep_core.files.text import path_parts
from hcep_core.runtime.errors import HcepError, name_some

MAX_DEPTH = 100


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    parent: str | None = None
    definition: str = ""
    via: tuple[str, ...] = ()
    """Names of the single-child ancestors that were collapsed into this node, from the top down."""
    label: str | None = None
    """For a leaf, the class label that it stands for, where that is not its id."""


class NodeRecord(TypedDict):
    """A node as it is stored: its empty fields are left out."""

    id: str
    name: str
    parent: NotRequired[str]
    definition: NotRequired[str]
    via: NotRequired[Sequence[str]]
    label: NotRequired[str]


class Hierarchy:
    """An immutable tree of any depth whose leaves are classes. The root is implicit.

    A node with one child would have a zero atom, so it is collapsed into that child. Nodes are numbered level by
    level, siblings side by side, so a parent always precedes its children. Wherever a number is taken, -1 is the root.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        given = list(nodes)
        _check_ids(given)
        _check_no_cycle(given)
        self.nodes = _in_level_order(given)
        self.ids = [node.id for node in self.nodes]
        self.names = [node.name for node in self.nodes]
        self.index = {id: number for number, id in enumerate(self.ids)}
        self.parents = np.array([-1 if n.parent is None else self.index[n.parent] for n in self.nodes], np.int64)
        self.n_children = np.bincount(self.parents + 1, minlength=len(self) + 1)[1:]
        self.leaves = np.flatnonzero(self.n_children == 0)
        self.depths = np.ones(len(self), np.int64)
        for number, parent in enumerate(self.parents.tolist()):
            if parent >= 0:
                self.depths[number] = self.depths[parent] + 1
        self.depth = int(self.depths[-1])
        edges = np.searchsorted(self.depths, np.arange(1, self.depth + 2)).tolist()
        self.levels = [slice(start, stop) for start, stop in pairwise(edges)]
        self.classes = [self.nodes[leaf].label or self.ids[leaf] for leaf in self.leaves]

    @classmethod
    def from_paths(cls, labels: Iterable[object]) -> Hierarchy:
        """From labels such as ``animal/bear/polar bear``. Each label is the id of its leaf."""
        paths = {label: path_parts(label) for label in sorted(set(map(str, labels)))}
        if blank := [label for label, parts in paths.items() if not parts]:
            raise HcepError(f"The label {name_some(blank)} is blank. Give every image a class.")
        check_written_depth(max(map(len, paths.values()), default=0))
        groups = sorted({parts[:end] for parts in paths.values() for end in range(1, len(parts))})
        ids = {}
        for parts in groups:
            id = "/".join(parts)
            ids[parts] = f"{id}/" if id in paths else id
        nodes = [Node(id, parts[-1], ids.get(parts[:-1])) for parts, id in ids.items()]
        for label, parts in paths.items():
            if parts in ids:  # a class that has sub-classes too
                nodes.append(Node(label, f"{parts[-1]} (other)", ids[parts]))
            else:
                nodes.append(Node(label, parts[-1], ids.get(parts[:-1])))
        return cls(sorted(nodes, key=lambda node: node.id))

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> Hierarchy:
        return cls(Node(**{**record, "via": tuple(record.get("via", ()))}) for record in records)

    def to_records(self) -> list[NodeRecord]:
        """Plain data for JSON, which ``from_records`` reads back."""
        records = [{key: value for key, value in vars(node).items() if value or key == "name"} for node in self.nodes]
        return cast(list[NodeRecord], records)

    def __len__(self) -> int:
        return len(self.nodes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hierarchy) and self.nodes == other.nodes

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"Hierarchy({len(self.leaves)} leaves, {len(self)} nodes, depth {self.depth})"

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the tree's shape, but not with its names."""
        shape = json.dumps([self.ids, self.parents.tolist(), self.classes])
        return hashlib.sha256(shape.encode()).hexdigest()[:16]

    @cached_property
    def paths(self) -> np.ndarray:
        """(nodes, depth): each node's ancestors from the top down, then itself, then -1."""
        paths = np.full((len(self), self.depth), -1, np.int64)
        for column, level in enumerate(self.levels):
            paths[level, :column] = paths[self.parents[level], :column]
            paths[level, column] = np.arange(level.start, level.stop)
        return paths

    def path(self, node: int) -> list[int]:
        return [] if node < 0 else self.paths[node, : self.depths[node]].tolist()

    def children(self, node: int) -> range:
        start, stop = np.searchsorted(self.parents, [node, node + 1]).tolist()
        return range(start, stop)

    def subtree(self, node: int) -> np.ndarray:
        """(nodes,) booleans: the node and its descendants."""
        return np.ones(len(self), bool) if node < 0 else self.paths[:, self.depths[node] - 1] == node

    def at_level(self, nodes: np.ndarray, level: int) -> np.ndarray:
        """Each node's ancestor at a level (1 is the top), or itself where it is not that deep."""
        return self.paths[nodes, np.minimum(self.depths[nodes], level) - 1]

    def sum_up(self, leaf_values: np.ndarray) -> np.ndarray:
        """From values (leaves, ...) to each node's total over its leaves (nodes, ...)."""
        totals = np.zeros((len(self), *leaf_values.shape[1:]), leaf_values.dtype)
        totals[self.leaves] = leaf_values
        for level in reversed(self.levels[1:]):
            parents, starts = np.unique(self.parents[level], return_index=True)
            totals[parents] = np.add.reduceat(totals[level], starts)
        return totals

    def leaves_of(self, labels: Sequence[object] | np.ndarray) -> np.ndarray:
        """The node number of each class label."""
        known = dict(zip(self.classes, self.leaves.tolist(), strict=True))
        distinct, inverse = np.unique(np.asarray(labels).astype(str), return_inverse=True)
        if unknown := [label for label in distinct.tolist() if label not in known]:
            raise HcepError(f"The hierarchy has no class {name_some(unknown)}. Add it, or correct the labels.")
        return np.array([known[label] for label in distinct.tolist()], np.int64)[inverse]

    @cached_property
    def titles(self) -> list[str]:
        """Names made distinct, for menus and for keys."""
        titles = self.names
        above = [self.names[parent] if parent >= 0 else "top" for parent in self.parents]
        for hints in (above, self.ids):
            counts = Counter(titles)
            titles = [
                f"{name} ({hint})" if counts[title] > 1 else title
                for title, name, hint in zip(titles, self.names, hints, strict=True)
            ]
        return titles


def check_written_depth(depth: int) -> None:
    """Refuse too deep a path before any work that grows with its length. Its first name may be the root's."""
    if depth > MAX_DEPTH + 1:
        raise HcepError(f"The hierarchy is more than {MAX_DEPTH} levels deep. Flatten it.")


def _check_ids(nodes: list[Node]) -> None:
    if not nodes:
        raise HcepError("The hierarchy is empty. Give it at least two classes.")
    if repeated := [id for id, count in Counter(node.id for node in nodes).items() if count > 1]:
        raise HcepError(f"The hierarchy holds {name_some(repeated)} twice. A node can have only one parent.")
    parents = {node.parent for node in nodes if node.parent is not None}
    if absent := sorted(parents - {node.id for node in nodes}, key=str):
        raise HcepError(f"The parent {name_some(absent)} is not a node of the hierarchy. Add it.")


def _check_no_cycle(nodes: list[Node]) -> None:
    try:
        TopologicalSorter({node.id: [node.parent] for node in nodes if node.parent is not None}).prepare()
    except CycleError as error:
        cycle = " → ".join(f"'{id}'" for id in error.args[1])
        raise HcepError(f"The hierarchy has a cycle: {cycle}. Remove one of those links.") from error


def _in_level_order(nodes: list[Node]) -> tuple[Node, ...]:
    """The nodes level by level, each chain of only children collapsed into its last."""
    below: dict[str | None, list[Node]] = defaultdict(list)
    for node in nodes:
        below[node.parent].append(node)

    def collapse(node: Node, parent: str | None) -> Node:
        via: list[str] = []
        while len(below[node.id]) == 1:
            via += [*node.via, node.name]
            node = below[node.id][0]
        return replace(node, parent=parent, via=(*via, *node.via))

    level = [collapse(node, None) for node in below[None]]
    if len(level) == 1 and below[level[0].id]:  # a named root
        level = [collapse(node, None) for node in below[level[0].id]]
    ordered: list[Node] = []
    for _ in range(MAX_DEPTH):
        ordered += level
        level = [collapse(child, node.id) for node in level for child in below[node.id]]
        if not level:
            return tuple(ordered)
    raise HcepError(f"The hierarchy is more than {MAX_DEPTH} levels deep. Flatten it.")
