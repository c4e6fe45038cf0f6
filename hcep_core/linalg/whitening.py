"""Whitening: the linear map that gives vectors about the same variance in every direction.

For a scatter matrix S, scaled to a mean eigenvalue of one, it is a matrix W with W W' = inv((1 - s) S + s I). The
shrinkage s runs from 0, which whitens fully, to 1, which changes no angle.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hcep_core.linalg.vectors import group_means, to_unit
from hcep_core.runtime.devices import product

MAX_WIDTH = 8192
"""Of embeddings. With as many rows as dimensions, time grows with its cube and memory with its square."""
_NARROW = 1024


@dataclass(frozen=True)
class LowRankScaling:
    """The symmetric matrix (d, d) that scales by ``scales`` (k,) along orthonormal ``axes`` (d, k), else by ``rest``.

    It stands in for an array on either side of ``@``, so that very wide embeddings need no (d, d) array.
    """

    axes: np.ndarray
    scales: np.ndarray
    rest: float

    __array_ufunc__ = None  # so that NumPy leaves ``array @ scaling`` to this class

    @property
    def T(self) -> Self:
        return self

    def __rmatmul__(self, x: np.ndarray) -> np.ndarray:
        """For x (..., d): rest * x + x V diag(scales - rest) V'."""
        return self.rest * x + ((x @ self.axes) * (self.scales - self.rest)) @ self.axes.T

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return (columns.T @ self).T

    def __truediv__(self, divisor: float) -> "LowRankScaling":
        return LowRankScaling(self.axes, self.scales / divisor, self.rest / divisor)


Matrix = np.ndarray | LowRankScaling


@dataclass(frozen=True)
class Whitening:
    """Subtracts ``centre`` (d,) from vectors (..., d), and multiplies them by ``matrix`` (d, d)."""

    centre: np.ndarray
    matrix: Matrix

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return product(x - self.centre, self.matrix)


class Projection(Whitening):
    """A whitening whose ``matrix`` (d, m) may drop dimensions, followed by scaling to unit length."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return to_unit(super().__call__(x)).astype(np.float32, copy=False)


class Scatter:
    """A scatter matrix (k, k), which is the sum of the outer products of some offsets, and its whitening.

    With a ``basis`` (d, k) the offsets are coordinates along its axes, and nothing varies outside its span.
    A trace below ``noise`` is only rounding error, as among identical images, and whitens nothing.
    """

    def __init__(self, matrix: np.ndarray, basis: np.ndarray | None = None, noise: float = 1e-9) -> None:
        self.basis = basis
        self._matrix = matrix
        trace = float(np.trace(matrix))
        width = len(matrix if basis is None else basis)
        self._scale = width / trace if trace > noise else 0.0

    @classmethod
    def of(cls, offsets: np.ndarray) -> Self:
        """The scatter of ``offsets`` (n, d) about zero."""
        if not is_wide(*offsets.shape):
            return cls(offsets.T @ offsets)
        basis = basis_of(offsets)
        coordinates = offsets @ basis
        return cls(coordinates.T @ coordinates, basis)

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self._matrix)

    def _deviations(self, shrinkage: float) -> np.ndarray:
        """(k,): the standard deviation along each eigenvector, after shrinking."""
        values, _ = self._eigen
        return np.sqrt((1 - shrinkage) * self._scale * np.maximum(values, 0) + shrinkage)

    def whitening(self, shrinkage: float, dtype: type[np.floating] = np.float32) -> Matrix:
        """W (d, d), for vectors in the full space."""
        if self.basis is None:
            return self.whitening_in_span(shrinkage).astype(dtype)
        _, vectors = self._eigen
        scales = 1 / self._deviations(shrinkage)
        return LowRankScaling((self.basis @ vectors).astype(dtype), scales.astype(dtype), shrinkage**-0.5)

    def whitening_in_span(self, shrinkage: float) -> np.ndarray:
        """W (k, k), for coordinates along the basis."""
        _, vectors = self._eigen
        return vectors / self._deviations(shrinkage)

    def cholesky_whitening(self, shrinkage: float) -> np.ndarray:
        """``whitening_in_span`` up to a rotation. For a single shrinkage it takes a quarter of the time."""
        from scipy.linalg import cholesky, solve_triangular

        identity = np.eye(len(self._matrix))
        factor = cholesky((1 - shrinkage) * self._scale * self._matrix + shrinkage * identity)
        return solve_triangular(factor, identity)


def within_class_whitening(x: np.ndarray, y: np.ndarray, shrinkage: float) -> Matrix:
    """W (d, d) for the scatter of ``x`` (n, d) within its classes, scaled to leave ``x`` a mean variance of one."""
    y = np.unique(y, return_inverse=True)[1]
    offsets = (x - group_means(x, y)[y]).astype(np.float64)
    matrix = Scatter.of(offsets).whitening(shrinkage)
    return matrix / max(float(((x - x.mean(0)) @ matrix).std()), 1e-6)


def basis_of(rows: np.ndarray) -> np.ndarray:
    """(d, min(n, d)): orthonormal axes whose span holds the rows (n, d)."""
    return np.linalg.qr(rows.T.astype(np.float64)).Q


def is_wide(n_rows: int, width: int) -> bool:
    """Whether to work in the rows' span. That turns the axes, and so changes what a seed finds: it must be worth it."""
    return width > max(n_rows, _NARROW)
