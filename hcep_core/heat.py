"""How strongly each patch of an image shows a direction, on one scale for every image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FAINT = 0.15
"""A map whose peak is lower looks empty."""
_BLUR = 1.0
"""In patches. Lone patches fire by chance, where a thing covers several."""


class Scale(NamedTuple):
    """The blurred cosines that an absent thing reaches, and that a clearly visible one does."""

    chance: float
    clear: float


TEXT_SCALE = Scale(0.05, 0.25)
WHITENED_SCALE = Scale(0.03, 0.125)


@dataclass(frozen=True)
class PatchField:
    """An image's patch vectors (rows, columns, d), and how much each counts (rows, columns)."""

    vectors: np.ndarray
    weights: np.ndarray
    scale: Scale

    def heat(self, directions: np.ndarray) -> np.ndarray:
        """(n, rows, columns) for directions (n, d): the blurred, weighted cosine. 0 is chance, and 1 is clear."""
        from scipy.ndimage import gaussian_filter

        cosines = np.moveaxis(_unit(self.vectors) @ _unit(directions).T, -1, 0)
        blurred = gaussian_filter(cosines * self.weights, _BLUR, mode="constant", axes=(1, 2))
        return np.maximum(blurred - self.scale.chance, 0) / (self.scale.clear - self.scale.chance)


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


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)).astype(np.float32)
