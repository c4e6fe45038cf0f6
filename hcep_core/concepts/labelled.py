"""A tree of concepts with labels to train on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hcep_core.concepts.tree import Concept, ConceptTree

_LABELS_IN_A_SCENE = 1.5

_RARELY = 0.02


@dataclass(frozen=True)
class Labelled:
    """``labels`` is (n, concepts), with NaN where unknown, as on test rows."""

    tree: ConceptTree
    labels: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[Concept, np.ndarray]) -> Self:
        tree = ConceptTree(columns)
        return cls(tree, tree.enforce(np.column_stack([columns[concept] for concept in tree.concepts])))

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


def are_scenes(top_labels: np.ndarray) -> bool:
    """Whether images tend to have several of the top concepts (n, tops), so that no one of them fills the picture."""
    return bool((top_labels == 1).sum() >= _LABELS_IN_A_SCENE * len(top_labels))
