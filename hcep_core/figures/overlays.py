"""Heatmaps and boxes drawn over pictures, with Pillow."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageChops, ImageColor, ImageDraw, ImageFilter

from hcep_core.patches.heatmaps import FAINT, Box

_POSITIVE = ImageColor.getrgb("#F0E442")
_NEGATIVE = ImageColor.getrgb("#FF5FD2")
_DARKEST = 0.62
_LAYER_PIXELS = 400
_LINE_WIDTH = 5
_MARKED_PIXELS = 160
_MARGIN = 1.3
_PADDING = 0.03
_FEWEST_PIXELS = 80


def heat_layer(heat: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """A transparent layer for a picture of this shape. It darkens what is cold, and outlines half of the peak.

    A tint would vanish on a picture of its own colour. Light against dark, and a line with a black edge, do not.
    Positive heat is outlined in yellow and negative in pink. A map with nothing in it is clear.
    """
    width, height = (max(1, round(side * _LAYER_PIXELS / max(size))) for side in size)
    layer = Image.new("RGBA", (width, height))
    peak = float(np.abs(heat).max())
    if peak < FAINT:
        return layer
    fine = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(layer.size, Image.Resampling.BICUBIC))
    level = min(peak, 1) / 2
    layer.putalpha(Image.fromarray((255 * _DARKEST * (1 - np.abs(fine) / (2 * level)).clip(0, 1)).astype(np.uint8)))
    for inside, colour in ((fine >= level, _POSITIVE), (fine <= -level, _NEGATIVE)):
        area = Image.fromarray(inside).convert("L")
        for thickness, ink in ((_LINE_WIDTH + 2, (0, 0, 0)), (_LINE_WIDTH - 2, colour)):
            grown = area.filter(ImageFilter.MaxFilter(thickness))
            layer.paste((*ink, 255), ImageChops.subtract(grown, area.filter(ImageFilter.MinFilter(thickness))))
    return layer


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture under its ``heat_layer``."""
    layer = heat_layer(heat, image.size).resize(image.size, Image.Resampling.BICUBIC)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


@lru_cache(2048)
def marked(thumbnail: bytes, box: Box) -> bytes:
    """A square of the picture with the box outlined. A small box is zoomed in on, as far as the pixels allow."""
    try:
        image = Image.open(io.BytesIO(thumbnail), formats=("WEBP", "JPEG")).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError):
        return thumbnail
    size = np.array(image.size)
    corners = (np.reshape(box, (2, 2)) + np.array([[-_PADDING], [_PADDING]])) * size
    side = min(max(_MARGIN * np.ptp(corners, axis=0).max(), _FEWEST_PIXELS), size.min())
    origin = (corners.mean(0) - side / 2).clip(0, size - side)
    left, top = origin
    right, bottom = np.minimum(origin + side, size)
    square = image.resize((_MARKED_PIXELS, _MARKED_PIXELS), Image.Resampling.BICUBIC, (left, top, right, bottom))
    outline = ((corners - origin) * _MARKED_PIXELS / side).clip(0, _MARKED_PIXELS - 1)
    draw = ImageDraw.Draw(square)
    for width, ink in ((5, "black"), (3, _POSITIVE)):
        draw.rounded_rectangle(outline.round().ravel().tolist(), radius=6, outline=ink, width=width)
    buffer = io.BytesIO()
    square.save(buffer, "WEBP", quality=80, method=0)
    return buffer.getvalue()
