"""The images that show what each concept means."""

from typing import NamedTuple

import numpy as np

from hcep_core.concepts.labelled import Labelled, are_scenes
from hcep_core.concepts.projections import whitening_of
from hcep_core.concepts.tree import ConceptTree
from hcep_core.planes import principal_plane

_MOST_POINTS = 1200
_TYPICAL_SHARE = 0.6
_SHRINKAGE = 0.1


class Places(NamedTuple):
    """Points (·, 2)."""

    others: np.ndarray
    own: np.ndarray


def _among_other_things(x: np.ndarray, own: np.ndarray, tree: ConceptTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For scenes, where a difference of means holds whatever goes with a concept too. Each result is (concepts, d).

    They are what each concept adds to an embedding, by regression on them all; the sum of that down its path; and that
    sum with the clutter whitened away, to rank images by.
    """
    design = (own - own.mean(0)).astype(np.float32)
    centred = x - x.mean(0)
    added = np.linalg.solve(design.T @ design + np.eye(len(tree), dtype=np.float32), design.T @ centred)
    looks = np.array([added[tree.path(concept)].sum(0) for concept in range(len(tree))])
    clutter = centred - design @ added
    whitening = whitening_of(clutter.T @ clutter, _SHRINKAGE)
    return added, looks, looks @ whitening @ whitening.T


class Exemplars:
    """For labelled unit embeddings (n, d), with their classes and the ``rows`` by which to name them.

    An image's strength is how far it lies from the mean of its parent's other images towards the concept's mean.
    ``directions`` (concepts, d) is what sets each concept apart, and ``looks`` what to outline in its own images.
    """

    def __init__(self, found: Labelled, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> None:
        self._x = x
        self._y = y
        self._rows = rows
        self._own = found.labels.T == 1
        tree = found.tree
        self._rest = (self._own[tree.parents] == tree.positive[:, None]) | (tree.parents < 0)[:, None]
        self._rest &= ~self._own
        self.are_scenes = are_scenes(self._own[tree.children(-1)].T)
        if self.are_scenes:
            self.directions, self.looks, ranking = _among_other_things(x, self._own.T, tree)
        else:
            means = self._means(self._own)
            self.directions = ranking = means - self._means(self._rest)
            self.looks = means - x.mean(0)
        self._strengths = ranking @ x.T

    def _means(self, members: np.ndarray) -> np.ndarray:
        return members.astype(np.float32) @ self._x / np.maximum(members.sum(1, keepdims=True), 1).astype(np.float32)

    def _ranked(self, concept: int, members: np.ndarray) -> np.ndarray:
        return self._rows[members][np.argsort(-self._strengths[concept, members], kind="stable")]

    def strongest(self, concept: int, count: int) -> list[int]:
        return self._ranked(concept, self._own[concept])[:count].tolist()

    def typical(self, concept: int, count: int) -> list[int]:
        """Spread over its stronger images, as the very strongest are often one scene shot several times."""
        ranked = self._ranked(concept, self._own[concept])
        step = max(1, int(_TYPICAL_SHARE * len(ranked) / count))
        return ranked[::step][:count].tolist()

    def weakest(self, concept: int, count: int) -> list[int]:
        return self._ranked(concept, self._own[concept])[::-1][:count].tolist()

    def near_misses(self, concept: int, count: int) -> list[int]:
        return self._ranked(concept, self._rest[concept])[:count].tolist()

    def classes(self, concept: int, count: int = 4) -> list[tuple[int, float]]:
        """The commonest classes of its images, with their shares."""
        sizes = np.bincount(self._y[self._own[concept]], minlength=1)
        return [(int(n), float(sizes[n] / sizes.sum())) for n in np.argsort(-sizes)[:count] if sizes[n]]

    def places(self, concept: int) -> Places:
        """Its own images among its parent's others, on their first two principal components."""
        members = np.flatnonzero(self._own[concept] | self._rest[concept])
        members = members[:: len(members) // _MOST_POINTS + 1]
        points = principal_plane(self._x[members])
        own = self._own[concept, members]
        return Places(points[~own], points[own])
