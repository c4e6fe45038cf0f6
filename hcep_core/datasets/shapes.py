"""Where an image's objects are: a box for each, and perhaps a mask inside it."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

_SIDE = 16
"""Of a mask, which spans its box. It is only ever compared with a grid of patches."""


class Shape(NamedTuple):
    label: str
    box: Box
    """In shares of the upright image."""
    mask: str = ""
    """As ``packed`` gives it. Empty if the object has only a box."""

    def cover(self, side: int) -> np.ndarray:
        """(side, side) booleans over the whole image."""
        centres = (np.arange(side) + 0.5) / side
        left, top, right, bottom = self.box
        x, y = (centres - left) / (right - left), (centres - top) / (bottom - top)
        inside = np.outer((y >= 0) & (y < 1), (x >= 0) & (x < 1))
        if not self.mask:
            return inside
        mask = np.unpackbits(np.frombuffer(bytes.fromhex(self.mask), np.uint8)).reshape(_SIDE, _SIDE)
        return inside & (mask[np.ix_(*((own * _SIDE).astype(int).clip(0, _SIDE - 1) for own in (y, x)))] == 1)


def from_corner(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def box_around(polygons: Iterable[Sequence[float]]) -> Box:
    """Each polygon is x, y, x, y and so on."""
    values = [value for polygon in polygons for value in polygon]
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def packed(mask: Image.Image) -> str:
    """A mask of 0 and 255 that spans its box."""
    return np.packbits(np.asarray(mask.resize((_SIDE, _SIDE), Image.Resampling.BOX)) > 127).tobytes().hex()


def packed_polygons(polygons: Iterable[Sequence[float]], box: Box) -> str:
    side = 4 * _SIDE
    mask = Image.new("L", (side, side))
    scale = [side / max(box[n + 2] - box[n], 1e-9) for n in (0, 1)]
    for polygon in polygons:
        if len(polygon) >= 6:
            ImageDraw.Draw(mask).polygon([(value - box[n % 2]) * scale[n % 2] for n, value in enumerate(polygon)], 255)
    return packed(mask)


def read_shapes(text: str) -> list[Shape]:
    return [Shape(label, tuple(box), mask) for label, box, mask in json.loads(text or "[]")]
