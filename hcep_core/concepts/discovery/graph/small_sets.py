"""Clustering a few dozen images. A kind can be smaller than a neighbourhood, so Ward's method replaces the graph."""

from typing import NamedTuple

import numpy as np

MOST_IN_SMALL_SET = 100
FEWEST_IN_SMALL_KIND = 4
_MOST_KINDS = 15
_TOLERANCE = 0.15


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
