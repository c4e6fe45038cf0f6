"""How strongly each patch of an image shows a direction, on one scale for every image."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hcep_core.linalg.vectors import to_unit

FAINT = 0.15
"""A map whose peak is lower looks empty."""
_BLUR = 1.0
"""In patches. Lone patches fire by chance, where a thing covers several."""
_CHANCE = 1.1
_CLEAR = 5.5
"""Both in deviations of the background: what an absent thing reaches, and a clearly visible one."""
_DEVIATIONS_PER_MAD = 1.48


@dataclass(frozen=True)
class Background:
    """Unit patch vectors that say what scores mean nothing, for any backbone, fit and direction."""

    ordinary: np.ndarray
    """(·, d), of a few unrelated photos."""
    blank: np.ndarray
    """(images, ·, d), of plain ones."""

    def through(self, transform: Callable[[np.ndarray], np.ndarray]) -> "Background":
        return Background(_unit(transform(self.ordinary)), _unit(transform(self.blank)))

    def level_and_spread(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each (n,). They are medians, as one of the photos may show the very thing."""
        usual, spread = median_and_spread(_cosines(self.ordinary, directions))
        return np.maximum(usual, _cosines(self.blank, directions).mean(1).max(0)), spread


@dataclass(frozen=True)
class PatchField:
    """An image's patch vectors (rows, columns, d), and how much each counts (rows, columns)."""

    vectors: np.ndarray
    weights: np.ndarray
    background: Background

    def heat(self, directions: np.ndarray) -> np.ndarray:
        """(n, rows, columns) for directions (n, d): the blurred, weighted cosine. 0 is chance, and 1 is clear."""
        directions = _unit(directions)
        level, spread = self.background.level_and_spread(directions)
        scores = np.moveaxis((_cosines(_unit(self.vectors), directions) - level) / spread, -1, 0)
        return heat_of(scores * self.weights)


def median_and_spread(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis. The spread is the deviation that a Gaussian with their quartiles would have."""
    median = np.median(scores, axis=0)
    return median, np.maximum(_DEVIATIONS_PER_MAD * np.median(np.abs(scores - median), axis=0), 1e-6)


def heat_of(scores: np.ndarray) -> np.ndarray:
    """For scores (n, rows, columns) in deviations of the background."""
    from scipy.ndimage import gaussian_filter

    blurred = gaussian_filter(scores, _BLUR, mode="constant", axes=(1, 2))
    return np.maximum(blurred - _CHANCE, 0) / (_CLEAR - _CHANCE)


class Box(NamedTuple):
    """In shares of an image's width and height."""

    left: float
    top: float
    right: float
    bottom: float


def hot_box(heat: np.ndarray) -> Box | None:
    """Round the cells that adjoin the peak and are half as hot. None for an empty map."""
    from scipy.ndimage import find_objects, label

    if heat.max() < FAINT:
        return None
    areas, _ = label(heat >= heat.max() / 2)
    rows, columns = find_objects(areas)[areas.flat[heat.argmax()] - 1]
    height, width = heat.shape
    return Box(columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)


def _cosines(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose threads would spin on after so small a product, and slow the next forward pass."""
    return np.einsum("...d,nd->...n", vectors, directions)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (to_unit(vectors)).astype(np.float32)
