"""Removing a concept from one picture and adding it to another, with a control edit of the same size for each."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy.ndimage import maximum_filter

_OF_PEAK = 0.4
_FINER = 4
"""Masks are drawn on a grid so many times finer than the patches."""
_PLACES_TRIED = 12
_BLUR = 0.06
"""As a share of the picture's side."""


class Edits(NamedTuple):
    """Of a picture that has the concept, and of one that lacks it."""

    removed: Image.Image
    added: Image.Image
    removed_control: Image.Image
    added_control: Image.Image


def region_of(heat: np.ndarray) -> np.ndarray:
    """Booleans for maps (..., rows, columns): the patches in which each concept lies."""
    return heat > _OF_PEAK * np.maximum(heat.max((-2, -1), keepdims=True), 0)


def move_region(
    has: Image.Image, lacks: Image.Image, heat: np.ndarray, rng: np.random.Generator, blurs: bool = True
) -> Edits:
    """Cover what lies under the first picture's map, and paste it into the second.

    The cover is the second picture, which it ``blurs`` so that it speaks for no class. The controls take the same
    shape from a random place, which overlaps the region as little as a few tries allow: one covers that, and the other
    pastes it where the region would go. The mask is a little wider than the map, as a remnant would still be seen.
    """
    size = (_FINER * heat.shape[1], _FINER * heat.shape[0])
    fine = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    mask = maximum_filter(region_of(fine), _FINER - 1)
    shifts = rng.integers(mask.shape, size=(_PLACES_TRIED, 2))
    down, across = min(shifts, key=lambda shift: (np.roll(mask, shift, (0, 1)) & mask).sum())
    elsewhere = ImageChops.offset(has, -across * has.width // size[0], -down * has.height // size[1])
    cover = lacks.filter(ImageFilter.GaussianBlur(_BLUR * min(lacks.size))) if blurs else lacks
    return Edits(
        removed=_paste(cover, has, mask),
        added=_paste(has, lacks, mask),
        removed_control=_paste(cover, has, np.roll(mask, (down, across), (0, 1))),
        added_control=_paste(elsewhere, lacks, mask),
    )


def _paste(source: Image.Image, target: Image.Image, mask: np.ndarray) -> Image.Image:
    alpha = Image.fromarray(mask).convert("L").resize(target.size, Image.Resampling.BILINEAR)
    return Image.composite(source.resize(target.size), target, alpha)
