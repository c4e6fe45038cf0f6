"""A quick picture of any points."""

import numpy as np


def principal_plane(points: np.ndarray) -> np.ndarray:
    """(n, 2): the first two principal components, with zeros for any that too few points lack."""
    from sklearn.decomposition import PCA

    places = np.zeros((len(points), 2), np.float32)
    count = min(2, len(points) - 1, points.shape[1])
    if count > 0 and np.ptp(points, axis=0).any():
        places[:, :count] = PCA(count, svd_solver="randomized", random_state=0).fit_transform(points)
    return places
