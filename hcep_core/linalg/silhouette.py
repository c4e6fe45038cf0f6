"""The silhouette of a clustering. scikit-learn's makes inducing a tree three times slower, by checking its input."""

import numpy as np


def silhouette(distances: np.ndarray, labels: np.ndarray, smallest: int = 2) -> float:
    """The mean of (b - a) / max(a, b), from distances (n, n) and clusters (n,) numbered from 0.

    A point scores 0 in a cluster of fewer than ``smallest``, and so does every point of a single cluster.
    """
    if not labels.any():
        return 0.0
    is_in = labels[:, None] == np.arange(labels.max() + 1)
    sizes = is_in.sum(0)
    sums = distances @ is_in
    own = sums[is_in] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(is_in, np.inf, sums / sizes).min(1)
    scores = (nearest - own) / np.maximum(np.maximum(own, nearest), 1e-12)
    return float((scores * (sizes[labels] >= smallest)).mean())
