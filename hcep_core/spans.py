"""Working in the span of the rows, where they are fewer than the dimensions, so that no (d, d) matrix is made."""

from dataclasses import dataclass

import numpy as np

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
