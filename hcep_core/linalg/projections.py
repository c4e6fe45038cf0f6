"""Linear projections of embeddings: regression residuals, principal axes and discriminant axes."""

import numpy as np

from hcep_core.linalg.vectors import group_means
from hcep_core.linalg.whitening import basis_of, is_wide, within_class_whitening


def regress_out(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What is left of ``x`` (n, d) after the least-squares fit of labels (n, k) and a constant."""
    design = labels - labels.mean(0)
    x = x - x.mean(0)
    return (x - design @ np.linalg.lstsq(design, x, rcond=1e-4)[0]).astype(np.float32)


def leading_axes(x: np.ndarray, count: int) -> np.ndarray:
    """(d, at most count): the principal axes of centred rows, without those along which nothing varies."""
    if is_wide(*x.shape):
        basis = basis_of(x)
        return (basis @ leading_axes(x @ basis, count)).astype(np.float32)
    values, vectors = np.linalg.eigh((x.T @ x).astype(np.float64))
    count = max(1, min(count, int((values > 1e-5 * values[-1]).sum())))
    return vectors[:, ::-1][:, :count].astype(np.float32)


def discriminant_view(x: np.ndarray, y: np.ndarray, shrinkage: float, count: int = 48) -> np.ndarray:
    """``x`` whitened within classes, in the directions in which the class means differ."""
    y = np.unique(y, return_inverse=True)[1]
    whitened = (x - x.mean(0)) @ within_class_whitening(x, y, shrinkage)
    means = group_means(whitened, y)
    return whitened @ leading_axes(means - means.mean(0), count)


def pca_2d(points: np.ndarray) -> np.ndarray:
    """(n, 2): the first two principal components, with zeros for any that too few points lack."""
    from sklearn.decomposition import PCA

    places = np.zeros((len(points), 2), np.float32)
    count = min(2, len(points) - 1, points.shape[1])
    if count > 0 and np.ptp(points, axis=0).any():
        places[:, :count] = PCA(count, svd_solver="randomized", random_state=0).fit_transform(points)
    return places
