"""Trees of concepts, and what setting one implies for the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hcep_core.files.text import loose
from hcep_core.runtime.errors import HcepError, name_some


@dataclass(frozen=True)
class Concept:
    id: str
    name: str
    parent: str | None = None
    positive: bool = True
    """Whether it can be present only with its parent, or only without."""
    match: str | None = None
    """The bank concept that gives it true labels."""
    given: bool = False
    """It is provided although it has a parent. This is false at the top, where all but parts are provided."""
    exclusive: bool = False
    """It is never present together with a sibling of its own polarity."""
    merged: bool = False
    """A person has merged others into it."""
    also: tuple[str, ...] = ()
    """Further bank concepts, whose union with ``match`` is then its truth."""
    attribute: bool = False
    """It is a column with a few values, such as a colour, or one of those values."""
    part: bool = False
    """It was found among patches. Parts have a tree of their own, whose roots stand beside the top concepts."""
    taught: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "also", tuple(self.also))  # JSON gives a list

    @property
    def discovered(self) -> bool:
        return self.part or self.taught or (self.parent is not None and not self.given)

    @property
    def origin(self) -> str:
        if self.part or self.taught:
            return "part" if self.part else "taught"
        return "kind" if self.discovered else "provided"


def find_concept(text: str, titles: list[str], ids: list[str], names: list[str]) -> int:
    """The number of the concept with this title or id, or the only one with this name."""
    for keys, wanted in ((titles, text), (ids, text), ([*map(loose, titles)], loose(text))):
        if wanted in keys:
            return keys.index(wanted)
    found = [number for number, name in enumerate(names) if loose(name) == loose(text)]
    if len(found) == 1:
        return found[0]
    choices = name_some(titles[number] for number in found or range(len(titles)))
    raise HcepError(f"{'Several concepts are' if found else 'No concept is'} named '{text}'. Use one of {choices}.")


class ConceptTree:
    """Concepts numbered level by level. Unlike in a hierarchy, siblings may be present at once."""

    def __init__(self, concepts: Iterable[Concept]) -> None:
        waiting = list(concepts)
        below: dict[str | None, list[Concept]] = defaultdict(list)
        for concept in waiting:
            below[concept.parent].append(concept)
        self.concepts: list[Concept] = []
        self.levels: list[slice] = []
        level = below[None]
        while level and len(self.concepts) < len(waiting):
            self.levels.append(slice(len(self.concepts), len(self.concepts) + len(level)))
            self.concepts += level
            level = [child for parent in level for child in below[parent.id]]
        self.ids = [concept.id for concept in self.concepts]
        self.index = {id: number for number, id in enumerate(self.ids)}
        if not waiting or len(self.index) != len(waiting):
            raise HcepError("The concepts do not form a tree: each needs an id of its own, and a parent that exists.")
        self.names = [concept.name for concept in self.concepts]
        self.parents = np.array([-1 if c.parent is None else self.index[c.parent] for c in self.concepts])
        self.positive = np.array([concept.positive for concept in self.concepts])
        self.depths = np.repeat(np.arange(len(self.levels)), [level.stop - level.start for level in self.levels])
        self.discovered = np.array([concept.discovered for concept in self.concepts])
        self.is_part = np.array([concept.part for concept in self.concepts])
        self.is_taught = np.array([concept.taught for concept in self.concepts])
        self.exclusive = np.array([concept.exclusive for concept in self.concepts])
        self.attribute = np.array([concept.attribute for concept in self.concepts])

    @classmethod
    def from_paths(cls, paths: Sequence[str]) -> Self:
        """From names such as ``Fruit`` and ``Fruit/Apple``. Each is the id of its concept."""
        concepts = []
        for path in paths:
            parent, _, name = path.rpartition("/")
            if parent and parent not in paths:
                raise HcepError(f"The concept '{path}' lies under '{parent}', which is not listed. Add it.")
            concepts.append(Concept(path, name, parent or None))
        return cls(concepts)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With new names for some ids."""
        return type(self)(replace(concept, name=names.get(concept.id, concept.name)) for concept in self.concepts)

    def without_parts(self) -> Self:
        """The provided concepts and the kinds: without the parts, and without what was taught."""
        return type(self)(concept for concept in self.concepts if not concept.part and not concept.taught)

    def __len__(self) -> int:
        return len(self.concepts)

    def children(self, concept: int) -> list[int]:
        return np.flatnonzero(self.parents == concept).tolist()

    @property
    def tops(self) -> list[int]:
        """The provided top concepts that an image may show or lack: not attributes, as every image has a colour."""
        return [top for top in self.children(-1) if not self.attribute[top] and not self.discovered[top]]

    def subtree(self, concept: int) -> list[int]:
        """The concept and its descendants, depth first. For -1, all concepts."""
        below = [number for child in self.children(concept) for number in self.subtree(child)]
        return [concept, *below] if concept >= 0 else below

    @cached_property
    def families(self) -> np.ndarray:
        """(concepts,): a number that siblings of one polarity share. Parts, attributes and taught ones are apart."""
        alone = np.where(self.is_taught | (self.attribute & (self.parents < 0)), np.arange(len(self)), -1)
        keys = np.column_stack([self.parents, ~self.positive, self.is_part, self.attribute, alone])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()

    def siblings(self, concept: int) -> list[int]:
        """The others of its family."""
        return [n for n in np.flatnonzero(self.families == self.families[concept]).tolist() if n != concept]

    def path(self, concept: int) -> list[int]:
        return [*self.path(self.parents[concept]), int(concept)] if concept >= 0 else []

    @cached_property
    def titles(self) -> list[str]:
        """Each concept's names from the top down, as ``Fruit/Apple``, made distinct."""
        titles = ["/".join(self.names[n] for n in self.path(concept)) for concept in range(len(self))]
        counts = Counter(titles)
        return [f"{t} ({id})" if counts[t] > 1 else t for t, id in zip(titles, self.ids, strict=True)]

    def find(self, text: str) -> int:
        """By title, id, or a name that only one concept has."""
        return find_concept(text, self.titles, self.ids, self.names)

    @cached_property
    def implications(self) -> np.ndarray:
        """(concepts, 2, concepts): the values forced by each concept being 0 or 1, its own included; else NaN."""
        forced = np.full((len(self), 2, len(self)), np.nan, np.float32)
        children = [self.children(concept) for concept in range(len(self))]
        rivals = [self.siblings(concept) if self.exclusive[concept] else [] for concept in range(len(self))]
        for concept, value in np.ndindex(len(self), 2):
            row = forced[concept, value]
            waiting = [(concept, value)]
            for node, state in waiting:
                if not np.isnan(row[node]):
                    continue
                row[node] = state
                if state and self.parents[node] >= 0:
                    waiting.append((self.parents[node], int(self.positive[node])))
                if state:
                    waiting += [(rival, 0) for rival in rivals[node]]
                waiting += [(child, 0) for child in children[node] if self.positive[child] != state]
        return forced

    def resolve(self, settings: Sequence[tuple[int, float]]) -> tuple[np.ndarray, list[tuple[int, float]]]:
        """Overrides (concepts,) for settings made in order, and those that stand: later ones undo contradictions.

        A value between 0 and 1 implies nothing about other concepts.
        """
        overrides = np.full(len(self), np.nan, np.float32)
        standing: list[tuple[int, float]] = []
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

    def along_paths(self, values: np.ndarray) -> np.ndarray:
        """(concepts, ·): each concept's row, with those of its ancestors added."""
        return np.array([values[self.path(concept)].sum(0) for concept in range(len(self))])

    def likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        """Booleans for probabilities (n, concepts). Of exclusive siblings, the likeliest if it beats "none of them"."""
        present = probabilities > 0.5
        for family in np.unique(self.families[self.exclusive]):
            members = self.families == family
            own = probabilities[:, members]
            is_best = np.arange(own.shape[1]) == own.argmax(1)[:, None]
            present[:, members] = is_best & (own > 1 - own.sum(1, keepdims=True))
        return present

    def enforce(self, labels: np.ndarray) -> np.ndarray:
        """Labels (n, concepts) with each sub-concept absent wherever its parent rules it out."""
        labels = labels.copy()
        for level in self.levels[1:]:
            ruled_out = labels[:, self.parents[level]] == np.where(self.positive[level], 0, 1)
            labels[:, level][ruled_out] = 0
        return labels
