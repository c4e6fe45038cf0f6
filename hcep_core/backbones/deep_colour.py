"""Colour images of more than 8 bits a channel, which Pillow refuses or cuts to their top 8."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

_TIFF = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
_PNG = b"\x89PNG"
_DEEP_PNG = (b"\x10\x02", b"\x10\x06")
"""The bit depth and colour type in the header: 16 bits of RGB, or of RGBA."""


class DeepImage(NamedTuple):
    n_pixels: int
    orientation: int
    """As EXIF numbers it."""
    read: Callable[[], np.ndarray]
    """(height, width, 3 or 4), or (height, width) for grey floats of a size that Pillow lacks."""


def open_deep(data: bytes) -> DeepImage | None:
    """From the header alone. None for any other file."""
    if data.startswith(_PNG) and data[24:26] in _DEEP_PNG:
        import imagecodecs

        n_pixels = int.from_bytes(data[16:20]) * int.from_bytes(data[20:24])
        return DeepImage(n_pixels, 1, lambda: imagecodecs.png_decode(data))
    if data.startswith(_TIFF):
        with suppress(Exception):  # Pillow then says what is wrong with it
            return _open_tiff(data)
    return None


def _open_tiff(data: bytes) -> DeepImage | None:
    import tifffile

    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    is_colour = page.samplesperpixel in (3, 4) and page.photometric != tifffile.PHOTOMETRIC.SEPARATED
    is_odd_grey = page.samplesperpixel == 1 and (page.bitspersample in (10, 14, 64) or page.dtype == np.float16)
    if not (is_odd_grey or (is_colour and page.bitspersample > 8)):
        return None

    def read() -> np.ndarray:
        values = page.asarray()
        if not is_colour:
            return values
        has_alpha = any(kind != tifffile.EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
        return np.moveaxis(values, page.axes.index("S"), -1)[..., : 4 if has_alpha else 3]

    n_pixels = page.imagewidth * page.imagelength * page.imagedepth
    return DeepImage(n_pixels, int(page.tags.valueof("Orientation", 1)), read)
