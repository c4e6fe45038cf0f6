"""Whitening by the shrunken within-class covariance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Whitening:
    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.matrix


class Scatter:
    """Class means (classes, d) and the scatter matrix (d, d) about them, decomposed once for any shrinkage."""

    def __init__(self, means: np.ndarray, scatter: np.ndarray) -> None:
        self.means = means
        values, self._vectors = np.linalg.eigh(scatter)
        # Single or identical images have no spread to learn from, only rounding error.
        has_spread = values.sum() > 1e-4
        self._values = np.maximum(values, 0) / values.mean() if has_spread else np.ones_like(values)

    def whitening(self, shrinkage: float) -> Whitening:
        """Shrinkage 1 only centres. The scale gives class means unit length on average, which the ridge assumes."""
        centre = self.means.mean(0)
        matrix = self._vectors / np.sqrt((1 - shrinkage) * self._values + shrinkage)
        length = np.linalg.norm((self.means - centre) @ matrix, axis=1).mean()
        return Whitening(centre, matrix / length if length > 1e-6 else matrix)
