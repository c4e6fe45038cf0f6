"""A tree of parts, and the hierarchical sparse autoencoder (HiSAE) that finds them in an image's patch vectors.

This needs no PyTorch, so that a page can paint a picture by its parts at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hcep_core.concepts.data import ConceptLabels
from hcep_core.concepts.reports import Controls
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.whitening import Projection

_TEMPERATURE = 0.14
_BLUR = (0.1875, 0.625, 0.1875)
"""Along each axis of the grid. Lone patches fire by chance, where a thing covers several."""
_SCORED_SHARE = 1 / 32
_STRONGEST_IMAGES = 0.98
_OPEN = 0.35
_CONTEXT_RIDGE = 3.0
_LEAST_PREDICTION = 0.01
_BACKGROUND = 0.35
"""A branch is background if none of its parts has this share of the highest salience."""


@dataclass(frozen=True)
class PartEncoder:
    """The HiSAE's encoder, on whitened patches z of unit length. Each part is one latent.

    A latent's activation is the sum of two terms, and at most its parent's. The first is the share that its atoms
    take of a softmax over the cosines of z with all the atoms, which is a soft top-1 at each level. The second is
    trained: max(0, w . z), which still ranks the patches that a thing covers only in part.
    """

    atoms: np.ndarray
    """(atoms, m), of unit length."""
    holds: np.ndarray
    """(parts, atoms): 1 for each atom under a part, else 0."""
    parents: np.ndarray
    """(parts,), with -1 for a root. Parents come first."""
    weights: np.ndarray
    """(parts, m): each part's w."""

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(..., m) to (..., parts)."""
        flat = points.reshape(-1, points.shape[-1])
        activations = self.holds @ assignments(flat, self.atoms).T + np.maximum(self.weights @ flat.T, 0)
        for part in np.flatnonzero(self.parents >= 0):
            np.minimum(activations[part], activations[self.parents[part]], out=activations[part])
        return activations.T.reshape(*points.shape[:-1], -1)


def assignments(points: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """(..., atoms): the softmax over the cosines of unit points (..., m) with the atoms."""
    weights = np.exp(points.reshape(-1, atoms.shape[1]) @ atoms.T / _TEMPERATURE)
    return (weights / weights.sum(1, keepdims=True)).reshape(*points.shape[:-1], -1)


def maps_of(activations: np.ndarray) -> np.ndarray:
    """Activations (..., rows, columns, units) as maps (..., units, rows, columns), a little blurred."""
    rows, columns = map(_blurring, activations.shape[-3:-1])
    return rows @ np.ascontiguousarray(np.moveaxis(activations, -1, -3)) @ columns.T


def _blurring(size: int) -> np.ndarray:
    """(size, size): the blur along one axis, as a matrix. Patches at the edge stand in for those beyond it."""
    padded = np.pad(np.eye(size, dtype=np.float32), ((1, 1), (0, 0)), "edge")
    return _BLUR[0] * padded[:-2] + _BLUR[1] * padded[1:-1] + _BLUR[2] * padded[2:]


def peaks_of(maps: np.ndarray) -> np.ndarray:
    """For each map (..., rows, columns), the mean of its strongest patches, 8 in 256."""
    values = maps.reshape(*maps.shape[:-2], -1)
    return np.sort(values)[..., -max(1, round(_SCORED_SHARE * values.shape[-1])) :].mean(-1)


def thresholds_of(scores: np.ndarray) -> np.ndarray:
    """(units,), from scores (n, units): a unit is present where it reaches half of what its strongest images do."""
    return np.maximum(np.quantile(scores, _STRONGEST_IMAGES, axis=0) / 2, 1e-6).astype(np.float32)


@dataclass(frozen=True)
class Scorer:
    """An image's score for a unit: the geometric mean of its map's peak and of what all the peaks predict for that.

    The prediction is a ridge regression on the peaks' roots. It quietens a unit that fires without its usual company,
    but cannot raise one that is silent.
    """

    coefficients: np.ndarray
    """(units, units)."""
    intercepts: np.ndarray

    @classmethod
    def fit(cls, peaks: np.ndarray) -> Self:
        """From some images' peaks (n, units). Scores are scaled so that a unit is present from 0.5 up."""
        roots = np.sqrt(np.maximum(peaks, 0))
        coefficients = ridge_regression(roots - roots.mean(0), peaks, _CONTEXT_RIDGE)
        intercepts = peaks.mean(0) - roots.mean(0) @ coefficients
        scales = (2 * thresholds_of(cls(coefficients, intercepts)(peaks))) ** -2
        return cls(coefficients * scales, intercepts * scales)

    def __call__(self, peaks: np.ndarray) -> np.ndarray:
        peaks = np.maximum(peaks, 0)
        return np.sqrt(peaks * np.maximum(np.sqrt(peaks) @ self.coefficients + self.intercepts, _LEAST_PREDICTION))


def ridge_regression(x: np.ndarray, y: np.ndarray, strength: float) -> np.ndarray:
    """(a, b), from x (n, a) to y (n, b) less its mean. The penalty is ``strength`` times x's mean sum of squares."""
    gram = x.T @ x
    penalty = strength * gram.diagonal().mean() + 1e-9
    return np.linalg.solve(gram + penalty * np.eye(len(gram), dtype=x.dtype), x.T @ (y - y.mean(0)))


@dataclass(frozen=True, eq=False)
class Parts:
    """The parts that a discovery found. Each array of (parts,) is in the order of ``tree``."""

    tree: ConceptTree
    """Among siblings, the branch with the most salient part comes first."""
    projection: Projection
    """From patch vectors to the encoder's input."""
    encoder: PartEncoder
    thresholds: np.ndarray
    """The activation from which a patch shows each."""
    scorer: Scorer
    stability: np.ndarray
    """Each one's correlation with the closest node of another seed's tree."""
    salience: np.ndarray
    """How well each tells images apart."""
    scores: np.ndarray
    """(images, parts) float16, for the workspace's images at the time, as ``score`` gives them. It may be mapped."""
    controls: Controls | None = None

    def maps(self, vectors: np.ndarray) -> np.ndarray:
        """(..., parts, rows, columns) for patch vectors (..., rows, columns, d). A part is present from 0.5 up."""
        points = self.projection(vectors.reshape(-1, vectors.shape[-1])).reshape(*vectors.shape[:-1], -1)
        return maps_of(self.encoder(points)) / (2 * self.thresholds[:, None, None])

    def score(self, maps: np.ndarray) -> np.ndarray:
        """(..., parts) for images' ``maps``. A part is present from 0.5 up."""
        return self.scorer(peaks_of(maps) * 2 * self.thresholds)

    def labels(self, scores: np.ndarray) -> ConceptLabels:
        """For scores (n, parts), of which NaN is absent. A part brings its ancestors, but each must be partly active.

        A small thing lifts its ancestors' scores only a little, so it cannot wait for them to be present.
        """
        is_open = scores >= _OPEN
        for level in self.tree.levels[1:]:
            is_open[:, level] &= is_open[:, self.tree.parents[level]]
        present = is_open & (scores >= 0.5)
        for part in reversed(np.flatnonzero(self.tree.parents >= 0)):
            present[:, self.tree.parents[part]] |= present[:, part]
        return ConceptLabels(self.tree, present.astype(np.float32))

    def numbers_in(self, tree: ConceptTree) -> list[int]:
        """For each part in another tree, in its order, that part's number here."""
        return [self.tree.index[concept.id] for concept in tree.concepts if concept.part]

    @cached_property
    def background(self) -> set[str]:
        """The ids of the parts in the branches that hardly tell images apart."""
        branches = map(self.tree.subtree, self.tree.children(-1))
        least = _BACKGROUND * self.salience.max()
        return {self.tree.ids[part] for branch in branches if self.salience[branch].max() < least for part in branch}

    def paths(self, maps: np.ndarray) -> np.ndarray:
        """(levels, rows, columns): the part that each patch of one image shows at each level, from its ``maps``.

        That is the most active of the roots, and then of its children, while one is present. Below that it is -1.
        """
        tree = self.tree
        activations = maps * self.thresholds[:, None, None]
        paths = np.full((len(tree.levels), *maps.shape[1:]), -1)
        for depth, level in enumerate(tree.levels):
            is_open = (maps[level] >= 0.5) & (tree.parents[level, None, None] == (paths[depth - 1] if depth else -1))
            paths[depth] = np.where(is_open.any(0), level.start + (activations[level] * is_open).argmax(0), -1)
        return paths
