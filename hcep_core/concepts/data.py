"""What concept models learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.hierarchy.tree import Hierarchy


@dataclass(frozen=True)
class ConceptData:
    """Unit embeddings ``x`` (n, d), classes ``y`` (n,), the rows of each split, and labels (n,) by concept.

    Labels are 0, 1 or NaN. A name without a slash is provided; ``Fruit/Apple`` is in the bank below ``Fruit``.
    """

    x: np.ndarray
    y: np.ndarray
    n_classes: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    labels: dict[str, np.ndarray]

    @property
    def provided(self) -> ConceptTree:
        return ConceptTree(Concept(name, name) for name in self.labels if "/" not in name)

    @property
    def bank(self) -> list[str]:
        return [name for name in self.labels if "/" in name and name.partition("/")[0] in self.labels]

    @property
    def needs_absent(self) -> bool:
        """Whether some of the bank can only be found by splitting a concept's absence."""
        return any(self.bank_below(parent, False) for parent in self.provided.ids)

    def columns(self, names: Sequence[str | None]) -> np.ndarray:
        unknown = np.full(len(self.y), np.nan, np.float32)
        return np.column_stack([self.labels.get(name or "", unknown) for name in names]).astype(np.float32)

    def truth(self, tree: ConceptTree) -> np.ndarray:
        """(n, concepts): the true labels, NaN for a discovered concept that has no bank match."""
        return self.columns([concept.id if concept.parent is None else concept.match for concept in tree.concepts])

    def bank_below(self, parent: str, positive: bool) -> list[str]:
        """The bank concepts that occur, in the training data, mostly with this provided one, or mostly without."""
        present = self.labels[parent][self.train]

        def goes_with(name: str) -> bool:
            seen = present[self.labels[name][self.train] == 1]
            return bool((seen == 1).sum() >= (seen == 0).sum())

        return [name for name in self.bank if name.partition("/")[0] == parent and goes_with(name) == positive]


def complete_labels(names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """Labels by name. Where ``Fruit/Apple`` is given without ``Fruit``, that is the OR of its members."""
    labels = dict(zip(names, values.T, strict=True))
    for top in dict.fromkeys(name.partition("/")[0] for name in names):
        if top not in labels:
            members = values[:, [name.partition("/")[0] == top for name in names]]
            labels[top] = np.where((members == 1).any(1), np.float32(1), members.max(1))
    return labels


def labels_from_hierarchy(tree: Hierarchy, y: np.ndarray) -> dict[str, np.ndarray]:
    """The top level is provided and the deeper levels are the bank. ``y`` holds positions in ``tree.classes``."""
    names: list[str] = []
    for node, parent in enumerate(tree.parents.tolist()):
        name = (f"{names[parent]}/" if parent >= 0 else "") + tree.names[node].replace("/", "∕")
        names.append(f"{name} ({node})" if name in names else name)
    leaves = tree.leaves[y]
    return {name: tree.subtree(node)[leaves].astype(np.float32) for node, name in enumerate(names)}
