"""Heatmaps as pictures."""

import io
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageColor, ImageDraw, ImageFilter

from hcep_core.patches.heatmaps import FAINT, Box
from hcep_core.runtime.errors import HcepError

_LARGEST_SIDE = 1024
_LONGEST_NAME = 30
_FOR = ImageColor.getrgb("#F0E442")
_AGAINST = ImageColor.getrgb("#FF5FD2")
_DARKEST = 0.62
_LAYER_SIDE = 400
_LINE = 5
_MARKED_SIDE = 160
_MARGIN = 1.3
_PADDING = 0.03
_FEWEST_PIXELS = 80


def heat_layer(heat: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """To lay over a picture of this shape. It darkens what is cold, and outlines what is above half of the peak.

    A tint would vanish on a picture of its own colour. Light against dark, and a line with a black edge, do not.
    Positive heat is outlined in yellow and negative in pink. A map with nothing in it is clear.
    """
    width, height = (max(1, round(side * _LAYER_SIDE / max(size))) for side in size)
    layer = Image.new("RGBA", (width, height))
    peak = float(np.abs(heat).max())
    if peak < FAINT:
        return layer
    fine = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(layer.size, Image.Resampling.BICUBIC))
    level = min(peak, 1) / 2
    layer.putalpha(Image.fromarray((255 * _DARKEST * (1 - np.abs(fine) / (2 * level)).clip(0, 1)).astype(np.uint8)))
    for inside, colour in ((fine >= level, _FOR), (fine <= -level, _AGAINST)):
        area = Image.fromarray(inside).convert("L")
        for thickness, ink in ((_LINE + 2, (0, 0, 0)), (_LINE - 2, colour)):
            grown = area.filter(ImageFilter.MaxFilter(thickness))
            layer.paste((*ink, 255), ImageChops.subtract(grown, area.filter(ImageFilter.MinFilter(thickness))))
    return layer


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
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
    square = image.resize((_MARKED_SIDE, _MARKED_SIDE), Image.Resampling.BICUBIC, (left, top, right, bottom))
    outline = ((corners - origin) * _MARKED_SIDE / side).clip(0, _MARKED_SIDE - 1)
    for width, ink in ((5, "black"), (3, _FOR)):
        ImageDraw.Draw(square).rounded_rectangle(outline.round().ravel().tolist(), radius=6, outline=ink, width=width)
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
