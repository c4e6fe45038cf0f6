"""Removing a concept from one picture and adding it to another, with a control edit of the same size for each."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import maximum_filter

_OF_PEAK = 0.4
_FINER = 4
"""Masks are drawn on a grid so many times finer than the patches."""
_PLACES_TRIED = 12


class Edits(NamedTuple):
    """Of a picture that has the concept, and of one that lacks it."""

    removed: Image.Image
    added: Image.Image
    removed_control: Image.Image
    added_control: Image.Image


def region_of(heat: np.ndarray) -> np.ndarray:
    """Booleans for maps (..., rows, columns): the patches in which each concept lies."""
    return heat > _OF_PEAK * np.maximum(heat.max((-2, -1), keepdims=True), 0)


def swap_region(has: Image.Image, lacks: Image.Image, heat: np.ndarray, rng: np.random.Generator) -> Edits:
    """The two pictures exchange the pixels under the first one's map, so that no filling is new to the model.

    In the control they exchange the same shape at a random place, which overlaps the first as little as a few tries
    allow. The mask is a little wider than the map, as a remnant of a mark would still be seen.
    """
    size = (_FINER * heat.shape[1], _FINER * heat.shape[0])
    fine = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    mask = maximum_filter(region_of(fine), _FINER - 1)
    moved = (np.roll(mask, rng.integers(mask.shape), (0, 1)) for _ in range(_PLACES_TRIED))
    control = min(moved, key=lambda other: (other & mask).sum())
    return Edits(
        _paste(lacks, has, mask), _paste(has, lacks, mask), _paste(lacks, has, control), _paste(has, lacks, control)
    )


def _paste(source: Image.Image, target: Image.Image, mask: np.ndarray) -> Image.Image:
    alpha = Image.fromarray(mask).convert("L").resize(target.size, Image.Resampling.BILINEAR)
    return Image.composite(source.resize(target.size), target, alpha.filter(ImageFilter.BoxBlur(1)))
