"""Heatmaps and boxes drawn over pictures, with Pillow."""

import io
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from hcep_core.patches.heatmaps import FAINT, Box, hot_box

_POSITIVE = ImageColor.getrgb("#F0E442")
_NEGATIVE = ImageColor.getrgb("#FF5FD2")
_DARKEST = 0.62
_LAYER_PIXELS = 400
_LINE_WIDTH = 5
_MARKED_PIXELS = 160
_TINT = 120
_MARGIN = 1.5
_PADDING = 0.03
_FEWEST_PIXELS = 80
_Corners = tuple[float, float, float, float]


def heat_layer(heat: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """A transparent layer for a picture of this shape. It darkens what is cold, and outlines half of the peak.

    A tint would vanish on a picture of its own colour. Light against dark, and a line with a black edge, do not.
    Positive heat is outlined in yellow and negative in pink. A map with nothing in it is clear.
    """
    layer = _blank_layer(size)
    peak = float(np.abs(heat).max())
    if peak < FAINT:
        return layer
    fine = _resized(heat, layer.size)
    level = min(peak, 1) / 2
    layer.putalpha(Image.fromarray((255 * _DARKEST * (1 - np.abs(fine) / (2 * level)).clip(0, 1)).astype(np.uint8)))
    for inside, colour in ((fine >= level, _POSITIVE), (fine <= -level, _NEGATIVE)):
        _outline(layer, inside, colour)
    return layer


def _outline(image: Image.Image, inside: np.ndarray, colour: tuple[int, ...]) -> None:
    """Draw a line with a black edge around the pixels (height, width) that are ``inside``."""
    from scipy.ndimage import morphological_gradient

    for thickness, ink in ((_LINE_WIDTH + 2, (0, 0, 0)), (_LINE_WIDTH - 2, colour)):
        line = morphological_gradient(inside.astype(np.uint8), thickness)
        image.paste((*ink, 255), Image.fromarray(255 * line))


def parts_layer(parts: np.ndarray, colours: Mapping[int, str], size: tuple[int, int]) -> Image.Image:
    """A transparent layer that tints the patches (rows, columns) of each of some parts in its colour."""
    from scipy.ndimage import binary_erosion

    layer = _blank_layer(size)
    for part, colour in colours.items():
        inside = _resized(parts == part, layer.size) >= 0.45
        layer.paste((*ImageColor.getrgb(colour), _TINT), Image.fromarray(inside))
        layer.paste("white", Image.fromarray(inside & ~binary_erosion(inside, iterations=2)))
    return layer


def _blank_layer(size: tuple[int, int]) -> Image.Image:
    width, height = (max(1, round(side * _LAYER_PIXELS / max(size))) for side in size)
    return Image.new("RGBA", (width, height))


def _resized(values: np.ndarray, size: tuple[int, int], box: _Corners | None = None) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.BICUBIC, box))


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture under its ``heat_layer``."""
    layer = heat_layer(heat, image.size).resize(image.size, Image.Resampling.BICUBIC)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def outlined(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture, unchanged but for a line around half of a map's peak."""
    layer = _blank_layer(image.size)
    _outline(layer, _resized(heat, layer.size) >= heat.max() / 2, _POSITIVE)
    return Image.alpha_composite(image.resize(layer.size).convert("RGBA"), layer).convert("RGB")


@lru_cache(2048)
def marked(thumbnail: bytes, box: Box) -> bytes:
    """A square of the picture with the box outlined."""

    def draw(square: Image.Image, shown: np.ndarray) -> None:
        padded = np.reshape(box, (2, 2)) + np.array([[-_PADDING], [_PADDING]])
        outline = ((padded - shown[0]) / (shown[1] - shown[0]) * _MARKED_PIXELS).clip(0, _MARKED_PIXELS - 1)
        for width, ink in ((5, "black"), (3, _POSITIVE)):
            ImageDraw.Draw(square).rounded_rectangle(outline.round().ravel().tolist(), 6, outline=ink, width=width)

    return _crop(thumbnail, box, draw)


def outlined_crop(thumbnail: bytes, heat: np.ndarray) -> bytes:
    """A square of the picture around the peak of a map (rows, columns), darker where it is under half of that."""

    def draw(square: Image.Image, shown: np.ndarray) -> None:
        left, top, right, bottom = (shown * heat.shape[::-1]).ravel().tolist()
        inside = _resized(heat, square.size, (left, top, right, bottom)) >= heat.max() / 2
        square.paste(square.point(lambda value: value // 2), mask=Image.fromarray(~inside))
        _outline(square, inside, _POSITIVE)

    box = hot_box(heat)
    return _crop(thumbnail, box, draw) if box else thumbnail


def _crop(thumbnail: bytes, box: Box, draw: Callable[[Image.Image, np.ndarray], None]) -> bytes:
    """A square around a box, which is zoomed in on as far as the pixels allow.

    ``draw`` is given the square, and its two corners (2, 2) in shares of the picture's width and height.
    """
    try:
        image = Image.open(io.BytesIO(thumbnail), formats=("WEBP", "JPEG")).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        return thumbnail
    size = np.array(image.size)
    corners = np.reshape(box, (2, 2)) * size
    side = min(max(_MARGIN * np.ptp(corners, axis=0).max(), _FEWEST_PIXELS), size.min())
    origin = (corners.mean(0) - side / 2).clip(0, size - side)
    shown = np.array([origin, np.minimum(origin + side, size)])
    square = image.resize((_MARKED_PIXELS, _MARKED_PIXELS), Image.Resampling.BICUBIC, tuple(shown.ravel()))
    draw(square, shown / size)
    buffer = io.BytesIO()
    square.convert("RGB").save(buffer, "WEBP", quality=80, method=0)
    return buffer.getvalue()
