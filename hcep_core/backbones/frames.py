"""The pages or frames in an image file. Those of more than 8 bits, which Pillow refuses or cuts, come as arrays."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image

MAX_FRAMES = 10_000
WORKING_SIZE = 1024
"""Backbones see a few hundred pixels, so larger photos are shrunk early, which JPEG can do while decoding."""

# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# The further images in a phone's JPEG or HEIC are depth maps and previews.
_ANIMATED = ("PNG", "WEBP", "GIF", "AVIF")
_TIFF = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
_PNG = b"\x89PNG"

pi_heif.register_heif_opener()


class DeepPixels(NamedTuple):
    values: np.ndarray
    """(height, width, 1 or 3)."""
    alpha: np.ndarray | None
    orientation: int = 1
    """As EXIF numbers it."""
    min_is_white: bool = False


class Frame(NamedTuple):
    n_pixels: int
    read: Callable[[], Image.Image | DeepPixels]
    sample_type: str | None = None
    """``integer`` or ``float`` if it is deep."""


def open_with_pillow(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def open_frames(data: bytes) -> list[Frame]:
    """From the headers alone. The list stops at one past ``MAX_FRAMES``."""
    if data.startswith(_TIFF):
        with suppress(Exception):  # Pillow then says what is wrong with it
            return _tiff_frames(data)
    image = open_with_pillow(data)
    n_pixels = image.width * image.height
    if data.startswith(_PNG) and data[24] == 16:
        return [Frame(n_pixels, partial(_read_png, data), "integer")]
    count = min(getattr(image, "n_frames", 1), MAX_FRAMES + 1) if image.format in _ANIMATED else 1
    return [Frame(n_pixels, partial(_read_frame, image, number)) for number in range(count)]


def _read_frame(image: Image.Image, number: int) -> Image.Image:
    if number:
        image.seek(number)
    image.draft(None, (WORKING_SIZE, WORKING_SIZE))
    image.load()
    return image


def _with_alpha_apart(values: np.ndarray, has_alpha: bool = True) -> tuple[np.ndarray, np.ndarray | None]:
    values = np.atleast_3d(values)
    n_colours = 3 if values.shape[2] >= 3 else 1
    return values[..., :n_colours], values[..., n_colours] if has_alpha and values.shape[2] > n_colours else None


def _read_png(data: bytes) -> DeepPixels:
    import imagecodecs

    exif = Image.Exif()
    exif.load(open_with_pillow(data).info.get("exif", b""))
    return DeepPixels(*_with_alpha_apart(imagecodecs.png_decode(data)), exif.get(ExifTags.Base.Orientation, 1))


def _tiff_frames(data: bytes) -> list[Frame]:
    import tifffile

    pages: list[Any] = list(islice(tifffile.TiffFile(io.BytesIO(data)).pages, MAX_FRAMES + 1))
    full = [page for page in pages if not (page.is_reduced or page.is_mask)] or [pages[0]]
    return [_tiff_frame(data, page) for page in full]


def _tiff_frame(data: bytes, page: Any) -> Frame:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    def read() -> DeepPixels:
        values = page.asarray()
        if "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
        if "GDAL_NODATA" in page.tags:
            values = np.where(values == page.nodata, np.nan, values)
        return DeepPixels(
            *_with_alpha_apart(values, has_alpha),
            orientation=int(page.tags.valueof("Orientation", 1)),
            min_is_white=page.photometric == PHOTOMETRIC.MINISWHITE,
        )

    n_pixels = page.imagewidth * page.imagelength * page.imagedepth
    has_alpha = any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
    is_grey_or_rgb = page.samplesperpixel in (1, 3, 4) or (page.samplesperpixel == 2 and has_alpha)
    if page.bitspersample > 8 and is_grey_or_rgb and page.photometric != PHOTOMETRIC.SEPARATED:
        return Frame(n_pixels, read, "float" if page.dtype.kind == "f" else "integer")
    return Frame(n_pixels, lambda: _read_frame(open_with_pillow(data), page.index))
