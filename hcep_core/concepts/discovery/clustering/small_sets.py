"""Clustering a few dozen images. A kind can be smaller than a neighbourhood, where Ward's method sees it."""

from typing import NamedTuple

import numpy as np

from hcep_core.linalg.vectors import to_unit

MOST_IN_SMALL_SET = 100
FEWEST_IN_SMALL_KIND = 4
_MOST_KINDS = 15
_TOLERANCE = 0.15
_MONTE_CARLO_DRAWS = 40


class WardCuts(NamedTuple):
    """Into two clusters, three, and so on."""

    labels: np.ndarray
    """(cuts, n), each numbered from 0."""
    silhouettes: np.ndarray
    """(cuts,). An image in too small a cluster counts as 0."""

    @property
    def finest_good_one(self) -> np.ndarray:
        """The very best silhouette is often that of a few broad groups."""
        best = self.silhouettes.max()
        return self.labels[np.flatnonzero(self.silhouettes >= best - _TOLERANCE * abs(best))[-1]]


def ward_cuts(points: np.ndarray) -> WardCuts:
    """For unit points (n, m), with n of 8 or more."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    gaps = pdist(points)
    merges = linkage(gaps, "ward")
    distances = squareform(gaps) ** 2
    counts = range(2, min(len(points) // FEWEST_IN_SMALL_KIND, _MOST_KINDS) + 1)
    labels = np.array([fcluster(merges, count, "maxclust") - 1 for count in counts])
    return WardCuts(labels, np.array([_silhouette(distances, own) for own in labels]))


def gaussian_like(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random combinations of the centred rows have those rows' covariance."""
    mean = x.mean(0)
    weights = rng.standard_normal((len(x), len(x)), np.float32) / len(x) ** 0.5
    return to_unit(mean + weights @ (x - mean))


def has_small_kinds(x: np.ndarray, seed: int) -> bool:
    """Whether some cut of Ward's tree has a silhouette far beyond that of the same cut of Gaussians like ``x``."""
    rng = np.random.default_rng(seed)
    by_chance = np.array([ward_cuts(gaussian_like(x, rng)).silhouettes for _ in range(_MONTE_CARLO_DRAWS)])
    least_z = 2.8 + np.arange(by_chance.shape[1]) / 8  # more for each further cut that is tried
    return bool((ward_cuts(x).silhouettes > by_chance.mean(0) + least_z * by_chance.std(0)).any())


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b). The test for structure needs hundreds, where scikit-learn's checks dominate."""
    if not labels.any():
        return 0.0
    is_in = labels[:, None] == np.arange(labels.max() + 1)
    sizes = is_in.sum(0)
    sums = distances @ is_in
    own = sums[is_in] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(is_in, np.inf, sums / sizes).min(1)
    scores = (nearest - own) / np.maximum(np.maximum(own, nearest), 1e-12)
    return float((scores * (sizes[labels] >= FEWEST_IN_SMALL_KIND)).mean())
