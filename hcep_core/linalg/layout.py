"""Laying points out in two dimensions: UMAP on a sample, and every other point beside its nearest in that sample."""

import warnings

import numpy as np

from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.vectors import batches, to_unit

_NEIGHBOURS = 15
_DIMENSIONS = 96
_PAIRS_AT_ONCE = 16_000_000
_PULL = 0.5
"""How far a point moves from its nearest towards its next nearest, at most."""


def fit_umap(points: np.ndarray) -> np.ndarray:
    """(n, 2) for unit points (n, d)."""
    own = np.arange(len(points))[:, None]
    rows, distances = nearest(points, _NEIGHBOURS - 1)
    graph = np.hstack([own, rows]), np.hstack([np.zeros_like(own, np.float32), distances.clip(0, 2)])
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        model = UMAP(_NEIGHBOURS, metric="cosine", min_dist=0.3, init="pca", random_state=0, precomputed_knn=graph)
        return np.nan_to_num(model.fit_transform(points))


class Placer:
    """Places unit points on a map of others, the ``anchors`` (m, d), which lie at ``places`` (m, 2)."""

    def __init__(self, anchors: np.ndarray, places: np.ndarray) -> None:
        self._places = places
        self._axes = np.linalg.eigh(anchors.T @ anchors)[1][:, -_DIMENSIONS:]
        self._anchors = to_unit(anchors @ self._axes)
        self._spacing = float(np.ptp(places, axis=0).max()) / np.sqrt(len(places)) / 2
        self._rng = np.random.default_rng(0)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Never between two clusters, as a mean of neighbours would be."""
        placed = np.empty((len(points), 2), np.float32)
        for some in batches(len(points), _PAIRS_AT_ONCE // len(self._anchors)):
            cosines = points[some] @ self._axes @ self._anchors.T
            first = cosines.argmax(1)
            cosines[np.arange(len(first)), first] = -1
            step = _PULL * (self._places[cosines.argmax(1)] - self._places[first])
            step *= np.minimum(1, self._spacing / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1e-9))
            placed[some] = self._places[first] + step + self._rng.normal(0, self._spacing / 2, step.shape)
        return placed
