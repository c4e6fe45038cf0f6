"""The images that show what each concept means, and the maps that show where it is in an image."""

from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import ConceptLabels, are_scenes
from hcep_core.concepts.parts.model import Parts
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.projections import pca_2d
from hcep_core.linalg.whitening import Scatter
from hcep_core.patches.codes import PatchCodes
from hcep_core.patches.heatmaps import heat_of, median_and_spread

_MOST_POINTS = 1200
_TYPICAL_SHARE = 0.6
_SHRINKAGE = 0.1
_SAMPLE = 3000
_FEWEST_OTHERS = 50
_PATCH_SHRINKAGE = 0.02


class Places(NamedTuple):
    """Points (·, 2) for a scatter plot: the parent's other images, and a concept's own."""

    others: np.ndarray
    own: np.ndarray


class Exemplars:
    """For labelled unit embeddings (n, d), with their classes and the ``rows`` by which to name them.

    An image's strength is how far it lies from the mean of its parent's other images towards the concept's mean. For
    a part it is its score among the ``parts``.
    ``directions`` (concepts, d) is what sets each concept apart, and ``looks`` what to outline in its own images.
    """

    def __init__(
        self, found: ConceptLabels, x: np.ndarray, y: np.ndarray, rows: np.ndarray, parts: Parts | None = None
    ) -> None:
        self._x = x
        self._y = y
        self.rows = rows
        self.parts = parts
        self.members = found.labels.T == 1
        self.tree = tree = found.tree
        self._rest = (self.members[tree.parents] == tree.positive[:, None]) | (tree.parents < 0)[:, None]
        self._rest &= ~self.members
        self.are_scenes = are_scenes(self.members[tree.tops].T)
        if self.are_scenes:
            self.directions, self.looks, ranking = _scene_directions(x, self.members.T & ~tree.is_part, tree)
        else:
            means = self._means(self.members)
            self.directions = ranking = means - self._means(self._rest)
            self.looks = means - x.mean(0)
        self._ranking = ranking
        self._strengths = ranking @ x.T
        if parts:
            self._strengths[tree.is_part] = parts.scores[rows][:, parts.numbers_in(tree)].T

    def standard_strengths(self, x: np.ndarray) -> np.ndarray:
        """(n, concepts): the strengths of any unit embeddings (n, d), in deviations from the exemplars' mean."""
        return (x @ self._ranking.T - self._strengths.mean(1)) / np.maximum(self._strengths.std(1), 1e-9)

    def _means(self, members: np.ndarray) -> np.ndarray:
        return members.astype(np.float32) @ self._x / np.maximum(members.sum(1, keepdims=True), 1).astype(np.float32)

    def _ranked(self, concept: int, members: np.ndarray) -> np.ndarray:
        return self.rows[members][np.argsort(-self._strengths[concept, members], kind="stable")]

    def strongest(self, concept: int, count: int) -> list[int]:
        return self._ranked(concept, self.members[concept])[:count].tolist()

    def typical(self, concept: int, count: int) -> list[int]:
        """Spread over its stronger images, as the very strongest are often one scene shot several times."""
        ranked = self._ranked(concept, self.members[concept])
        step = max(1, int(_TYPICAL_SHARE * len(ranked) / count))
        return ranked[::step][:count].tolist()

    def spread(self, concept: int, count: int) -> list[int]:
        """Evenly from its strongest image to its weakest."""
        ranked = self._ranked(concept, self.members[concept])
        return ranked[np.linspace(0, len(ranked) - 1, min(count, len(ranked))).astype(int)].tolist()

    def weakest(self, concept: int, count: int) -> list[int]:
        return self._ranked(concept, self.members[concept])[::-1][:count].tolist()

    def near_misses(self, concept: int, count: int) -> list[int]:
        """The strongest of its parent's images that do not have it."""
        return self._ranked(concept, self._rest[concept])[:count].tolist()

    def classes(self, concept: int, count: int = 4) -> list[tuple[int, float]]:
        """The commonest classes of its images, with their shares."""
        sizes = np.bincount(self._y[self.members[concept]], minlength=1)
        return [(int(n), float(sizes[n] / sizes.sum())) for n in np.argsort(-sizes)[:count] if sizes[n]]

    def rates(self, concept: int) -> list[tuple[int, float]]:
        """Each class with the share of its images that have the concept, highest first."""
        sizes = np.bincount(self._y)
        rates = np.bincount(self._y, self.members[concept]) / np.maximum(sizes, 1)
        return [(int(n), float(rates[n])) for n in np.lexsort((-sizes, -rates)) if sizes[n]]

    def places(self, concept: int) -> Places:
        """Its own images among its parent's others, on their first two principal components."""
        members = np.flatnonzero(self.members[concept] | self._rest[concept])
        members = members[:: len(members) // _MOST_POINTS + 1]
        points = pca_2d(self._x[members])
        own = self.members[concept, members]
        return Places(points[~own], points[own])


def _scene_directions(x: np.ndarray, own: np.ndarray, tree: ConceptTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For scenes, where a difference of means holds whatever goes with a concept too. Each result is (concepts, d).

    They are what each concept adds to an embedding, by regression on them all; the sum of that down its path; and that
    sum with the clutter whitened away, to rank images by.
    """
    added = _concept_effects(x, own)
    looks = tree.along_paths(added)
    clutter = x - own @ added
    clutter -= clutter.mean(0)
    whitening = Scatter.of(clutter).whitening(_SHRINKAGE)
    return added, looks, looks @ whitening @ whitening.T


def _concept_effects(x: np.ndarray, own: np.ndarray) -> np.ndarray:
    """(concepts, d): the ridge regression of vectors (n, d) on which concepts (n, concepts) they have."""
    design = (own - own.mean(0)).astype(np.float32)
    return np.linalg.solve(design.T @ design + np.eye(own.shape[1], dtype=np.float32), design.T @ x)


class PatchSpace:
    """The statistics of a workspace's stored patches, which the maps of any concepts share."""

    def __init__(self, codes: PatchCodes) -> None:
        self.codes = codes
        self.rows = codes.rows
        places = np.random.default_rng(0).integers(codes.codes.shape[:3], size=(_SAMPLE, 3))
        self.sample = codes.book.points(codes.codes[tuple(places.T)])
        self.sample_rows = codes.rows[places[:, 0]]
        whitening = Scatter(np.cov(self.sample.T)).whitening_in_span(_PATCH_SHRINKAGE).astype(np.float32)
        self.precision = whitening @ whitening.T


class ConceptMaps:
    """Each concept's linear discriminant among patches, in deviations of the patches of images without it.

    A direction among whole embeddings would miss small things, which the backbone's pooling hardly keeps. With
    ``whole_path`` a concept's ancestors count too: the whole red apple, not what makes it redder than others.
    """

    def __init__(self, space: PatchSpace, exemplars: Exemplars, whole_path: bool) -> None:
        tree = exemplars.tree
        _, among_exemplars, among_codes = np.intersect1d(exemplars.rows, space.rows, return_indices=True)
        own = exemplars.members[:, among_exemplars] & ~tree.is_part[:, None]
        added = _concept_effects(space.codes.mean_points(among_codes), own.T)
        self._directions = (tree.along_paths(added) if whole_path else added) @ space.precision
        self._levels = np.full(len(tree), np.inf)
        self._spreads = np.ones(len(tree))
        for concept, scores in enumerate(self._directions @ space.sample.T):
            others = scores[np.isin(space.sample_rows, space.rows[among_codes][~own[concept]])]
            if len(others) >= _FEWEST_OTHERS:
                self._levels[concept], self._spreads[concept] = median_and_spread(others)

    def heat(self, points: np.ndarray, concepts: list[int] | np.ndarray) -> np.ndarray:
        """(concepts, rows, columns) for an image's points (rows, columns, m). Empty for what every image has."""
        scores = (points @ self._directions[concepts].T - self._levels[concepts]) / self._spreads[concepts]
        return heat_of(np.moveaxis(scores, -1, 0))
