"""Trees of concepts, and what setting one implies for the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hcep_core.errors import HcepError, name_some
from hcep_core.tables import loose


@dataclass(frozen=True)
class Concept:
    id: str
    name: str
    parent: str | None = None
    """None for a provided concept; discovered ones hang below those."""
    positive: bool = True
    """Whether it can be present only with its parent, or only without."""
    match: str | None = None
    """The bank concept that gives it true labels."""


class ConceptTree:
    """Concepts numbered level by level. Unlike in a hierarchy, any number of siblings may be present at once."""

    def __init__(self, concepts: Iterable[Concept]) -> None:
        waiting = list(concepts)
        self.concepts: list[Concept] = []
        self.levels: list[slice] = []
        level = [concept for concept in waiting if concept.parent is None]
        while level and len(self.concepts) < len(waiting):
            self.levels.append(slice(len(self.concepts), len(self.concepts) + len(level)))
            self.concepts += level
            level = [child for parent in level for child in waiting if child.parent == parent.id]
        self.ids = [concept.id for concept in self.concepts]
        self.index = {id: number for number, id in enumerate(self.ids)}
        if not waiting or len(self.index) != len(waiting):
            raise HcepError("The concepts do not form a tree: each needs an id of its own, and a parent that exists.")
        self.names = [concept.name for concept in self.concepts]
        self.parents = np.array([-1 if c.parent is None else self.index[c.parent] for c in self.concepts])
        self.positive = np.array([concept.positive for concept in self.concepts])
        self.depths = np.repeat(np.arange(len(self.levels)), [level.stop - level.start for level in self.levels])
        self.discovered = self.parents >= 0

    def __len__(self) -> int:
        return len(self.concepts)

    def children(self, concept: int) -> list[int]:
        return np.flatnonzero(self.parents == concept).tolist()

    def subtree(self, concept: int) -> list[int]:
        """The concept and its descendants, depth first. For -1, all concepts."""
        return [concept] * (concept >= 0) + [n for child in self.children(concept) for n in self.subtree(child)]

    def path(self, concept: int) -> list[int]:
        return [*self.path(self.parents[concept]), int(concept)] if concept >= 0 else []

    @cached_property
    def titles(self) -> list[str]:
        """Each concept's names from the top down, as ``Fruit/Apple``, made distinct."""
        titles = ["/".join(self.names[n] for n in self.path(concept)) for concept in range(len(self))]
        return [f"{t} ({id})" if titles.count(t) > 1 else t for t, id in zip(titles, self.ids, strict=True)]

    def find(self, text: str) -> int:
        """By title, id, or a name that only one concept has."""
        for keys, wanted in ((self.titles, text), (self.ids, text), ([*map(loose, self.titles)], loose(text))):
            if wanted in keys:
                return keys.index(wanted)
        found = [number for number, name in enumerate(self.names) if loose(name) == loose(text)]
        if len(found) == 1:
            return found[0]
        choices = name_some(self.titles[number] for number in found or range(len(self)))
        raise HcepError(f"{'Several concepts are' if found else 'No concept is'} named '{text}'. Use one of {choices}.")

    @cached_property
    def implications(self) -> np.ndarray:
        """(concepts, 2, concepts): the values forced by each concept being 0 or 1, its own included; else NaN."""
        forced = np.full((len(self), 2, len(self)), np.nan, np.float32)
        children = [self.children(concept) for concept in range(len(self))]
        for concept, value in np.ndindex(len(self), 2):
            row, waiting = forced[concept, value], [(concept, value)]
            for node, state in waiting:
                if np.isnan(row[node]):
                    row[node] = state
                    if state and self.parents[node] >= 0:
                        waiting.append((self.parents[node], int(self.positive[node])))
                    waiting += [(child, 0) for child in children[node] if self.positive[child] != state]
        return forced

    def resolve(self, settings: Sequence[tuple[int, float]]) -> tuple[np.ndarray, list[tuple[int, float]]]:
        """Overrides (concepts,) for settings made in order, and those that stand: later ones undo contradictions.

        A value between 0 and 1 implies nothing about other concepts.
        """
        overrides, standing = np.full(len(self), np.nan, np.float32), list[tuple[int, float]]()
        for concept, value in reversed(settings):
            if not 0 <= value <= 1:
                raise HcepError(f"'{self.titles[concept]}' cannot be set to {value}. Use a value from 0 to 1.")
            forced = self.implications[concept, int(value)]
            if value not in (0, 1):
                forced = np.where(np.arange(len(self)) == concept, np.float32(value), np.float32(np.nan))
            if not (np.abs(forced - overrides) > 0).any() and all(concept != other for other, _ in standing):
                overrides = np.where(np.isnan(forced), overrides, forced)
                standing.append((concept, value))
        return overrides, standing[::-1]

    def enforce(self, labels: np.ndarray) -> np.ndarray:
        """Labels (n, concepts) with each sub-concept absent wherever its parent rules it out."""
        labels = labels.copy()
        for level in self.levels[1:]:
            labels[:, level][labels[:, self.parents[level]] == ~self.positive[level]] = 0
        return labels
