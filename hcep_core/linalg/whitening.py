"""Whitening, and other linear maps that bring out what matters in embeddings."""

from dataclasses import dataclass

import numpy as np

from hcep_core.linalg.vectors import group_means

MAX_WIDTH = 8192
"""Of embeddings. With as many rows as dimensions, time grows with its cube and memory with its square."""


def basis_of(rows: np.ndarray) -> np.ndarray:
    """(d, min(n, d)): orthonormal axes whose span holds the rows (n, d)."""
    return np.linalg.qr(rows.T.astype(np.float64)).Q


@dataclass(frozen=True)
class Stretch:
    """The symmetric matrix (d, d) that scales by ``scales`` (k,) along orthonormal ``axes`` (d, k), else by ``rest``.

    It stands in for an array on either side of ``@``.
    """

    axes: np.ndarray
    scales: np.ndarray
    rest: float

    __array_ufunc__ = None  # so that NumPy leaves ``array @ stretch`` to this class

    @property
    def T(self) -> "Stretch":
        return self

    def __rmatmul__(self, x: np.ndarray) -> np.ndarray:
        """For x (..., d): rest * x + x V diag(scales - rest) V'."""
        return self.rest * x + ((x @ self.axes) * (self.scales - self.rest)) @ self.axes.T

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return (columns.T @ self).T

    def __truediv__(self, divisor: float) -> "Stretch":
        return Stretch(self.axes, self.scales / divisor, self.rest / divisor)


Matrix = np.ndarray | Stretch


@dataclass(frozen=True)
class Whitening:
    centre: np.ndarray
    matrix: Matrix

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.matrix


class Scatter:
    """Class means (classes, k) and the scatter matrix (k, k) about them, decomposed once for any shrinkage.

    With a ``basis`` (d, k) they are coordinates along its axes, and nothing varies outside its span.
    """

    def __init__(self, means: np.ndarray, scatter: np.ndarray, basis: np.ndarray | None = None) -> None:
        self.means = means
        self._basis = basis
        width = len(scatter if basis is None else basis)
        values, self._vectors = np.linalg.eigh(scatter)
        # Single or identical images have no spread to learn from, only rounding error.
        has_spread = values.sum() > 1e-4
        self._values = np.maximum(values, 0) / (values.sum() / width) if has_spread else np.ones_like(values)
        self._value_outside = 0.0 if has_spread else 1.0

    def whitening(self, shrinkage: float) -> Whitening:
        """Shrinkage 1 only centres. The scale gives class means unit length on average, which the ridge assumes."""
        deviations = _shrunken_deviations(self._values, shrinkage)
        return Whitening(self.means.mean(0), self._vectors / deviations / self._length(deviations))

    def lifted_means(self) -> np.ndarray:
        """(classes, d)."""
        return self.means if self._basis is None else self.means @ self._basis.T

    def lifted_whitening(self, shrinkage: float) -> Whitening:
        """The same map, up to a rotation, for embeddings (n, d) in place of their coordinates."""
        if self._basis is None:
            return self.whitening(shrinkage)
        deviations = _shrunken_deviations(self._values, shrinkage)
        outside = float(_shrunken_deviations(self._value_outside, shrinkage))
        stretch = Stretch(self._basis @ self._vectors, 1 / deviations, 1 / outside)
        return Whitening(self.lifted_means().mean(0), stretch / self._length(deviations))

    def _length(self, deviations: np.ndarray) -> float:
        """The mean length of the whitened class means, or one if they coincide."""
        offsets = (self.means - self.means.mean(0)) @ self._vectors / deviations
        length = float(np.linalg.norm(offsets, axis=1).mean())
        return length if length > 1e-6 else 1.0


def _shrunken_deviations(values: np.ndarray | float, shrinkage: float) -> np.ndarray:
    return np.sqrt((1 - shrinkage) * values + shrinkage)


_NARROW = 1024


def is_wide(n_rows: int, width: int) -> bool:
    """Whether to work in the rows' span. That turns the axes, and so changes what a seed finds: it must be worth it."""
    return width > max(n_rows, _NARROW)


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
