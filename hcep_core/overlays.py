"""Heatmaps as pictures. The colours stand for the same heat in every image."""

import io
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from hcep_core.errors import HcepError
from hcep_core.heat import Box

_LARGEST_SIDE = 1024
_LONGEST_NAME = 30
_FOR = ImageColor.getrgb("#00A2FF")
_AGAINST = ImageColor.getrgb("#E69F00")
_MOST_OPAQUE = 0.72
_MARKED_SIDE = 160
_MARGIN = 1.3
_PADDING = 0.03
_FEWEST_PIXELS = 80


def heat_layer(heat: np.ndarray) -> Image.Image:
    """A pixel for each cell: blue where it is positive, orange where negative, and clear where there is nothing."""
    colours = np.where(heat[..., None] < 0, _AGAINST, _FOR)
    opacity = 255 * _MOST_OPAQUE * np.abs(heat).clip(max=1)
    return Image.fromarray(np.dstack([colours, opacity]).astype(np.uint8))


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    layer = heat_layer(heat).resize(image.size, Image.Resampling.BICUBIC)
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
    square = image.resize((_MARKED_SIDE, _MARKED_SIDE), Image.Resampling.BICUBIC, (left, top, right, bottom))
    outline = ((corners - origin) * _MARKED_SIDE / side).clip(0, _MARKED_SIDE - 1)
    ImageDraw.Draw(square).rounded_rectangle(outline.round().ravel().tolist(), radius=6, outline=_FOR, width=3)
    buffer = io.BytesIO()
    square.save(buffer, "WEBP", quality=80, method=0)
    return buffer.getvalue()


class OverlayFolder:
    """Overlays named as ``cat-03-tabby.jpg``. No file is ever replaced: a name that is taken gets a number."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise HcepError(f"'{folder}' is a file. Give a folder for the overlays.")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def save(self, file: str, image: Image.Image, steps: Sequence[str], maps: Sequence[np.ndarray]) -> None:
        image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
        names = [f"{number:02}-{_plain(step)}.jpg" for number, step in enumerate(steps, 1)]
        stem = _plain(Path(file).stem)
        prefixes = chain([stem], (f"{stem}({number})" for number in count(2)))
        prefix = next(p for p in prefixes if not any((self._folder / f"{p}-{name}").exists() for name in names))
        for name, heat in zip(names, maps, strict=True):
            overlay(image, heat).save(self._folder / f"{prefix}-{name}", quality=90)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name)[:_LONGEST_NAME]
