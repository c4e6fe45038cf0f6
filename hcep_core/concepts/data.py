"""What concept models learn from: embeddings, classes, and a tree of concepts with labels."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.patches.codes import Codebook

_LABELS_IN_A_SCENE = 1.5
_RARELY = 0.02


@dataclass(frozen=True)
class TrainingLabels:
    """The classes and splits of a model's images when it was trained. Each array is (n,)."""

    classes: list[str]
    y: np.ndarray
    split: np.ndarray


@dataclass(frozen=True)
class Regions:
    """For the images of a scene dataset, the region in which each top concept lies."""

    rows: np.ndarray
    """(m,): the rows of the data that have patches, in order."""
    points: dict[str, np.ndarray]
    """For each top concept, (m, ·): the mean of the patches where it most likely lies, in the space of ``book``."""
    book: Codebook
    sampled: np.ndarray
    """Some training and validation rows."""
    windows: np.ndarray
    """(sampled, windows, ·): every part of those images, as unit vectors."""


@dataclass(frozen=True)
class ConceptData:
    """Unit embeddings ``x`` (n, d), classes ``y`` (n,), the rows of each split, and labels (n,) by concept.

    Labels are 0, 1 or NaN. A name without a slash is provided; ``Fruit/Apple`` is in the bank below ``Fruit``,
    unless it is in ``also_provided``.
    """

    x: np.ndarray
    y: np.ndarray
    n_classes: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    labels: dict[str, np.ndarray]
    also_provided: tuple[str, ...] = ()
    find_leaked: Callable[[], np.ndarray] | None = None
    """Says which test images have a close relative in training. It is slow, so it waits until it is needed."""
    regions: Regions | None = None
    """If they are given, concepts are split by them and not by whole images."""
    attributes: tuple[str, ...] = ()
    """Those of the provided concepts that are attributes, or values of one."""

    @cached_property
    def leaked(self) -> np.ndarray:
        return self.find_leaked() if self.find_leaked else np.zeros(len(self.test), bool)

    @cached_property
    def provided(self) -> ConceptTree:
        names = [name for name in self.labels if "/" not in name or name in self.also_provided]
        return provided_tree(names, self.attributes)

    @property
    def top_concepts(self) -> list[str]:
        return [self.provided.ids[top] for top in self.provided.tops]

    @cached_property
    def bank(self) -> list[str]:
        """The finer concepts that have true labels, against which discovered ones are matched."""
        return [name for name in self.labels if name not in self.provided.index and self.owner(name)]

    @property
    def train_and_val(self) -> np.ndarray:
        return np.concatenate([self.train, self.val])

    def owner(self, name: str) -> str | None:
        """The deepest provided concept above a bank concept."""
        return nearest_above(name, self.provided.index)

    @property
    def needs_absent(self) -> bool:
        """Whether some of the bank can only be found by splitting a concept's absence."""
        return any(self.bank_below(parent, False) for parent in self.provided.ids)

    def columns(self, names: Sequence[str | None]) -> np.ndarray:
        """(n, names): their labels, all NaN for a name that has none."""
        unknown = np.full(len(self.y), np.nan, np.float32)
        return np.column_stack([self.labels.get(name or "", unknown) for name in names]).astype(np.float32)

    def truth(self, tree: ConceptTree) -> np.ndarray:
        """(n, concepts): the true labels, NaN for a discovered concept that has no bank match."""
        truth = self.columns([concept.match if concept.discovered else concept.id for concept in tree.concepts])
        for number, concept in enumerate(tree.concepts):
            if concept.match and concept.also:
                truth[:, number] = any_of(self.columns([concept.match, *concept.also]))
        return truth

    def bank_below(self, parent: str, positive: bool) -> list[str]:
        """The bank concepts that occur, in the training data, mostly with this provided one, or mostly without."""
        present = self.labels[parent][self.train]

        def goes_with(name: str) -> bool:
            seen = present[self.labels[name][self.train] == 1]
            return bool((seen == 1).sum() >= (seen == 0).sum())

        return [name for name in self.bank if self.owner(name) == parent and goes_with(name) == positive]


@dataclass(frozen=True)
class ConceptLabels:
    """A tree of concepts with ``labels`` (n, concepts), which are NaN where unknown, as on test rows."""

    tree: ConceptTree
    labels: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[Concept, np.ndarray]) -> Self:
        """From each concept's labels (n,), made to obey the tree."""
        tree = ConceptTree(columns)
        return cls(tree, tree.enforce(np.column_stack([columns[concept] for concept in tree.concepts])))

    @classmethod
    def gathered(cls, tree: ConceptTree, *sources: "ConceptLabels | None") -> Self:
        """The labels of a tree's concepts, each taken by its id from the last source that has it."""
        columns: dict[str, np.ndarray] = {}
        for source in filter(None, sources):
            columns |= zip(source.tree.ids, source.labels.T, strict=True)
        return cls(tree, np.column_stack([columns[id] for id in tree.ids]))

    def joined(self, other: "ConceptLabels | None") -> Self:
        """With more concepts, for the same images."""
        return self.gathered(ConceptTree([*self.tree.concepts, *other.tree.concepts]), self, other) if other else self

    @property
    def discovered_members(self) -> np.ndarray:
        """(discovered concepts, n) booleans."""
        return self.labels[:, self.tree.discovered].T == 1

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, tree=self.tree.renamed(names))

    def with_exclusions(self) -> Self:
        """Mark each family of which two members are present together in at most 2% of the images that have any."""
        families = self.tree.families
        exclusive = np.zeros(len(self.tree), bool)
        for family in np.flatnonzero(np.bincount(families) > 1):
            present = (self.labels[:, families == family] == 1).sum(1)
            exclusive[families == family] = (present > 1).sum() <= _RARELY * (present > 0).sum()
        marked = (replace(c, exclusive=flag) for c, flag in zip(self.tree.concepts, exclusive.tolist(), strict=True))
        return replace(self, tree=ConceptTree(marked))


def provided_tree(paths: Collection[str], attributes: Collection[str]) -> ConceptTree:
    """The tree of provided concepts, some of which are ``attributes`` or their values."""
    concepts = []
    for path in paths:
        parent = nearest_above(path, paths)
        concept = Concept(path, path.rpartition("/")[2], parent, given=parent is not None)
        concepts.append(replace(concept, attribute=True, exclusive=concept.given) if path in attributes else concept)
    return ConceptTree(concepts)


def are_scenes(top_labels: np.ndarray) -> bool:
    """Whether images tend to have several of the top concepts (n, tops), so that no one of them fills the picture."""
    return bool((top_labels == 1).sum() >= _LABELS_IN_A_SCENE * len(top_labels))


def any_of(labels: np.ndarray) -> np.ndarray:
    """(n,) from (n, k): present if one is, and otherwise unknown if one is."""
    return np.where((labels == 1).any(1), np.float32(1), labels.max(1))


def complete_labels(names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """Labels by name. Where ``Fruit/Apple`` is given without ``Fruit``, that is the OR of its members."""
    labels = dict(zip(names, values.T, strict=True))
    for top in dict.fromkeys(name.partition("/")[0] for name in names):
        if top not in labels:
            labels[top] = any_of(values[:, [name.partition("/")[0] == top for name in names]])
    return labels


def labels_from_hierarchy(tree: Hierarchy, y: np.ndarray, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """The top level is provided and the deeper levels are the bank. ``y`` holds positions in ``tree.classes``."""
    leaves = tree.leaves[y]
    nodes = {name: node for node, name in enumerate(node_paths(tree)) if only is None or name in only}
    return {name: tree.subtree(node)[leaves].astype(np.float32) for name, node in nodes.items()}


def node_paths(tree: Hierarchy) -> list[str]:
    """Each node's name as a concept."""
    names: list[str] = []
    taken: set[str] = set()
    for node, parent in enumerate(tree.parents.tolist()):
        own = tree.names[node].replace("/", "∕")
        name = f"{names[parent]}/{own}" if parent >= 0 else own
        names.append(f"{name} ({node})" if name in taken else name)
        taken.add(names[-1])
    return names


def nearest_above(name: str, names: Collection[str]) -> str | None:
    """The longest of ``names`` that a path such as ``Fruit/Apple/Red`` lies under."""
    while "/" in name:
        name = name.rpartition("/")[0]
        if name in names:
            return name
    return None


def with_ancestors(names: Collection[str]) -> set[str]:
    """The paths, and all those above them."""
    above = {name[:end] for name in names for end, letter in enumerate(name) if letter == "/"}
    return above | set(names)
