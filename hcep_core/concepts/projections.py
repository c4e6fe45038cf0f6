"""Linear maps that bring out what matters in embeddings."""

import numpy as np

from hcep_core.spans import Matrix, Stretch, basis_of

_NARROW = 1024


def is_wide(n_rows: int, width: int) -> bool:
    """Whether to work in the rows' span. That turns the axes, and so changes what a seed finds: it must be worth it."""
    return width > max(n_rows, _NARROW)


def group_means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, d), for groups numbered from 0 without gaps."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    return np.add.reduceat(x[order], np.cumsum(sizes) - sizes) / sizes[:, None]


def whitening_of(spread: np.ndarray, shrinkage: float) -> np.ndarray:
    """A matrix (d, d) that evens out a scatter matrix, after shrinking it towards a multiple of the identity."""
    values, vectors = np.linalg.eigh(spread)
    return (vectors / _deviations(values, shrinkage)).astype(np.float32)


def whitening_in_span(spread: np.ndarray, basis: np.ndarray, shrinkage: float) -> Stretch:
    """The same up to a rotation, for a scatter matrix (k, k) of coordinates along a ``basis`` (d, k), with k < d."""
    values, vectors = np.linalg.eigh(spread)
    width, count = basis.shape
    scales = 1 / _deviations(np.pad(values, (0, width - count)), shrinkage)
    return Stretch((basis @ vectors).astype(np.float32), scales[:count].astype(np.float32), float(scales[-1]))


def _deviations(values: np.ndarray, shrinkage: float) -> np.ndarray:
    """Along each axis of a scatter matrix with these eigenvalues, after shrinking."""
    values = np.maximum(values, 0) / values.mean() if values.mean() > 1e-12 else np.ones_like(values)
    return np.sqrt((1 - shrinkage) * values + shrinkage)


def whitening_of_rows(offsets: np.ndarray, shrinkage: float) -> Matrix:
    """A matrix (d, d) that evens out the scatter of ``offsets`` (n, d) about zero."""
    if not is_wide(*offsets.shape):
        return whitening_of(offsets.T @ offsets, shrinkage)
    basis = basis_of(offsets)
    coordinates = offsets @ basis
    return whitening_in_span(coordinates.T @ coordinates, basis, shrinkage)


def within_class_whitening(x: np.ndarray, y: np.ndarray, shrinkage: float) -> Matrix:
    """A matrix (d, d) that evens out the spread within classes, scaled to leave ``x`` a mean variance of one."""
    y = np.unique(y, return_inverse=True)[1]
    spread = (x - group_means(x, y)[y]).astype(np.float64)
    matrix = whitening_of_rows(spread, shrinkage)
    return matrix / max(float(((x - x.mean(0)) @ matrix).std()), 1e-6)


def to_unit(x: np.ndarray) -> np.ndarray:
    """Rows at length one; a zero row stays zero."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-9)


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
