"""What a discovery is to split, and how. Importing this loads no PyTorch."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hcep_core.concepts.tree import Concept, ConceptTree

GRANULARITIES = range(-6, 4)
"""Each step multiplies the number of finest concepts by √2. 0 is the number that the neighbour graph suggests."""


@dataclass(frozen=True)
class DiscoveryOptions:
    """The user's choices, named as in ``discover_concepts``."""

    recipe: str = "default"
    bank: bool = True
    """Whether a recipe that can may pick its concepts by the bank."""
    absent: bool = False
    """Whether to split the images without each concept too."""
    max_concepts: int | None = None
    sizes: Sequence[int] = ()
    under: Sequence[str] = ()
    """The provided concepts to split. By default all but the attributes and their values."""
    granularity: int = 0
    discovery: bool = True
    """Without it nothing is split."""
    regions: bool | None = None
    """Whether to split by the region in which each concept lies. None does so for scenes."""

    def subsets(self, provided: ConceptTree) -> list["ParentSubset"]:
        usual = [concept.id for concept in provided.concepts if not concept.attribute]
        parents = (self.under or usual) if self.discovery else []
        polarities = [True, False] if self.absent else [True]
        return [ParentSubset(parent, positive) for parent in parents for positive in polarities]


@dataclass(frozen=True)
class ParentSubset:
    """The images with one provided concept, or those without it. Each subset is split on its own."""

    parent: str
    positive: bool = True

    def __str__(self) -> str:
        return f"'{self.parent}'" if self.positive else f"the absence of '{self.parent}'"

    def holds(self, parent_labels: np.ndarray) -> np.ndarray:
        """(n,) booleans: which images are in it, by their labels for the parent."""
        return parent_labels == int(self.positive)

    def too_few(self, count: int, least: int) -> str:
        return f"Too few images to split {self}: it has {count}, and needs {least}."

    def concept(self, number: int, above: str | None, taken: Collection[str]) -> Concept:
        """A discovered concept with a name such as "Fruit 7", under the concept ``above`` or else under the parent."""
        sign = "" if self.positive else "-"
        id = f"{self.parent}/{sign}{number}"
        while id in taken:  # a class may be called by a number too
            id += "'"
        name = f"{self.parent.rpartition('/')[2]} {sign}{number}"
        return Concept(id, name, above or self.parent, self.positive or above is not None)


def discovered_by_subset(tree: ConceptTree) -> dict[ParentSubset, list[int]]:
    """The discovered concepts, by the subset that they were found in."""
    found: dict[ParentSubset, list[int]] = defaultdict(list)
    for concept in np.flatnonzero(tree.discovered).tolist():
        first = next(number for number in tree.path(concept) if tree.discovered[number])
        found[ParentSubset(tree.ids[tree.parents[first]], bool(tree.positive[first]))].append(concept)
    return found
