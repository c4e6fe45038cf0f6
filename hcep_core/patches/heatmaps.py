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
_NOISE = 1.1
_CLEAR = 5.5
"""Both in deviations of the background: what an absent thing reaches, and a clearly visible one."""
_DEVIATIONS_PER_MAD = 1.48


@dataclass(frozen=True)
class Background:
    """Unit patch vectors of unrelated images, which give the null distribution of the cosine with any direction."""

    ordinary: np.ndarray
    """(·, d), of a few unrelated photos."""
    blank: np.ndarray
    """(images, ·, d), of plain ones."""

    def through(self, transform: Callable[[np.ndarray], np.ndarray]) -> "Background":
        """The same patches in another space, such as the whitened one."""
        return Background(*(to_unit(transform(patches)).astype(np.float32) for patches in (self.ordinary, self.blank)))


@dataclass(frozen=True)
class PatchField:
    """An image's patch vectors (rows, columns, d), and how much each counts (rows, columns)."""

    vectors: np.ndarray
    weights: np.ndarray
    background: Background

    def heat(self, directions: np.ndarray) -> np.ndarray:
        """(n, rows, columns) for directions (n, d): the blurred, weighted cosine. 0 is noise, and 1 is clear."""
        directions = to_unit(directions).astype(np.float32)
        # The null is a median, as one of the ordinary photos may show the thing.
        usual, spread = median_and_spread(_cosines(self.background.ordinary, directions))
        level = np.maximum(usual, _cosines(self.background.blank, directions).mean(1).max(0))
        cosines = _cosines(to_unit(self.vectors).astype(np.float32), directions)
        scores = np.moveaxis((cosines - level) / spread, -1, 0)
        return heat_of(scores * self.weights)


def median_and_spread(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median along the first axis, and the standard deviation that the median absolute deviation implies."""
    median = np.median(scores, axis=0)
    return median, np.maximum(_DEVIATIONS_PER_MAD * np.median(np.abs(scores - median), axis=0), 1e-6)


def heat_of(scores: np.ndarray) -> np.ndarray:
    """Heatmaps from scores (n, rows, columns) in deviations of the background."""
    from scipy.ndimage import gaussian_filter

    blurred = gaussian_filter(scores, _BLUR, mode="constant", axes=(1, 2))
    return np.maximum(blurred - _NOISE, 0) / (_CLEAR - _NOISE)


class Box(NamedTuple):
    """In shares of an image's width and height."""

    left: float
    top: float
    right: float
    bottom: float


def hot_box(heat: np.ndarray) -> Box | None:
    """The box around the patches that adjoin the peak and are at least half as hot. None for an empty map."""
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
