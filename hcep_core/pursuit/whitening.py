"""Whitening by the shrunken within-class covariance."""

from dataclasses import dataclass

import numpy as np

from hcep_core.spans import Matrix, Stretch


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
        deviations = _deviations(self._values, shrinkage)
        return Whitening(self.means.mean(0), self._vectors / deviations / self._length(deviations))

    def lifted_means(self) -> np.ndarray:
        """(classes, d)."""
        return self.means if self._basis is None else self.means @ self._basis.T

    def lifted_whitening(self, shrinkage: float) -> Whitening:
        """The same map, up to a rotation, for embeddings (n, d) in place of their coordinates."""
        if self._basis is None:
            return self.whitening(shrinkage)
        deviations = _deviations(self._values, shrinkage)
        outside = float(_deviations(self._value_outside, shrinkage))
        stretch = Stretch(self._basis @ self._vectors, 1 / deviations, 1 / outside)
        return Whitening(self.lifted_means().mean(0), stretch / self._length(deviations))

    def _length(self, deviations: np.ndarray) -> float:
        """The mean length of the whitened class means, or one if they coincide."""
        offsets = (self.means - self.means.mean(0)) @ self._vectors / deviations
        length = float(np.linalg.norm(offsets, axis=1).mean())
        return length if length > 1e-6 else 1.0


def _deviations(values: np.ndarray | float, shrinkage: float) -> np.ndarray:
    return np.sqrt((1 - shrinkage) * values + shrinkage)
