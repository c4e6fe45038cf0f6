"""What is to be split, and how."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hcep_core.concepts.tree import Concept, ConceptTree


@dataclass(frozen=True)
class Splitting:
    """The user's choices."""

    use_bank: bool = True
    absent: bool = False
    sizes: tuple[int, ...] = ()
    max_concepts: int | None = None
    under: tuple[str, ...] | None = None
    """The provided concepts to split. None is all of them."""
    granularity: int = 0
    regions: bool | None = None
    """Whether to split by what lies where each concept is. None does so for scenes."""

    def subsets(self, provided: ConceptTree) -> list["ParentSubset"]:
        polarities = [True, False] if self.absent else [True]
        names = provided.ids if self.under is None else self.under
        return [ParentSubset(name, positive) for name in names for positive in polarities]


@dataclass(frozen=True)
class ParentSubset:
    """The images with one provided concept, or those without it."""

    parent: str
    positive: bool = True

    def __str__(self) -> str:
        return f"'{self.parent}'" if self.positive else f"the absence of '{self.parent}'"

    def holds(self, parent_labels: np.ndarray) -> np.ndarray:
        return parent_labels == int(self.positive)

    def too_few(self, count: int, least: int) -> str:
        return f"Too few images to split {self}: it has {count}, and needs {least}."

    def concept(self, number: int, above: str | None, taken: Collection[str]) -> Concept:
        """A discovered concept with a name such as "Fruit 7", under another of this side or under the parent."""
        sign = "" if self.positive else "-"
        id = f"{self.parent}/{sign}{number}"
        while id in taken:  # a class may be called by a number too
            id += "'"
        name = f"{self.parent.rpartition('/')[2]} {sign}{number}"
        return Concept(id, name, above or self.parent, self.positive or above is not None)


def discovered_by_subset(tree: ConceptTree) -> dict[ParentSubset, list[int]]:
    """The discovered concepts, by the side of the provided concept that they were found in."""
    found: dict[ParentSubset, list[int]] = defaultdict(list)
    for concept in np.flatnonzero(tree.discovered).tolist():
        first = next(number for number in tree.path(concept) if tree.discovered[number])
        found[ParentSubset(tree.ids[tree.parents[first]], bool(tree.positive[first]))].append(concept)
    return found
