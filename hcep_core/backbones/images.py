"""The one image decoder: bytes of any supported format to upright 8-bit RGB."""

import io
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hcep_core.backbones.colour import (
    IntensityWindow,
    ValueRange,
    choose_window,
    profile_transform,
    range_of,
    to_eight_bits,
    to_rgb,
    usual_window,
)
from hcep_core.backbones.frames import MAX_FRAMES, WORKING_SIZE, DeepPixels, Frame, open_frames, open_with_pillow
from hcep_core.runtime.errors import HcepError

# MERGED The one image decoder: bytes of any supported format to upright 8-bit RGB.
MAX_PIXELS = 250_000_000
MAX_BYTES = 1024**3
THUMBNAIL_SIZE = 160
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
_MOST_TILES = 16

if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # decode_image refuses these itself

_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it first"


class ImageError(HcepError):
    """One file is no usable image. The message is the reason; the caller knows the name."""


@dataclass(frozen=True)
class Preprocessing:
    """What a workspace settles about the way from a file to the model's input."""

    windows: Mapping[str, IntensityWindow] = field(default_factory=dict)
    """For deep images, by sample type. An image of another type gets a window of its own."""
    crop: bool = False
    """Let the model crop as it was trained to, and so not see the whole picture."""
    legacy_decoding: bool = False
    """For workspaces that were embedded so: the first page alone, and each deep image in its ``usual_window``."""


STANDARD = Preprocessing()


class Header(NamedTuple):
    n_frames: int
    sample_type: str | None
    """``integer`` or ``float`` if it is deep."""
    is_converted: bool
    """Decoding has to choose a range, a background or colours, and does not just take the pixels."""


def read_image_file(path: Path) -> bytes:
    """The bytes of a file, unless it is absent, unreadable or too large."""
    try:
        if not path.is_file():
            raise ImageError("there is no such file")
        check_size(os.path.getsize(path))
        return path.read_bytes()
    except OSError as error:
        raise ImageError(f"the file cannot be read ({error.strerror})") from error


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ImageError(f"the file is over the limit of {MAX_BYTES // 1024**3} GB; shrink it first")


@contextmanager
def _frames(data: bytes) -> Iterator[list[Frame]]:
    """Any failure to open or to read them becomes an ``ImageError``."""
    if not data:
        raise ImageError("the file is empty")
    try:
        frames = open_frames(data)
        if len(frames) > MAX_FRAMES:
            raise ImageError(f"the file is over the limit of {MAX_FRAMES:,} pages; split it first")
        if sum(frame.n_pixels for frame in frames) > MAX_PIXELS:
            raise ImageError(_TOO_LARGE)
        yield frames
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise ImageError("this is not a JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF image") from error
    except Exception as error:  # each codec has its own ways of failing on damaged data
        raise ImageError(f"the image is damaged ({error})") from error


def _sample_type(frames: Iterable[Frame]) -> str | None:
    return next((frame.sample_type for frame in frames if frame.sample_type), None)


def read_header(data: bytes) -> Header:
    with _frames(data) as frames:
        if sample_type := _sample_type(frames):
            return Header(len(frames), sample_type, True)
        image = open_with_pillow(data)
        profile = profile_transform(image.info.get("icc_profile"), "CMYK" if image.mode == "CMYK" else "RGB")
        return Header(len(frames), None, image.has_transparency_data or profile is not None)


def value_range(data: bytes) -> ValueRange:
    """Of a deep image, over all its pages."""
    with _frames(data) as frames:
        pages = (frame.read() for frame in frames)
        floors, lows, highs = zip(*(range_of(p.values) for p in pages if isinstance(p, DeepPixels)), strict=True)
    return ValueRange(min(floors), min(lows), max(highs))


def decode_image(data: bytes, preprocessing: Preprocessing = STANDARD) -> Image.Image:
    """Decode by content, whatever the extension said. Several pages or frames are set side by side."""
    with _frames(data) as frames:
        if preprocessing.legacy_decoding:
            return _as_rgb(_read_legacy(data, frames[0]))
        window = (0.0, 1.0)
        if sample_type := _sample_type(frames):
            window = preprocessing.windows.get(sample_type) or choose_window([value_range(data)])
        pages = (frame.read() for frame in frames)
        pictures = (_as_rgb(_windowed(page, window) if isinstance(page, DeepPixels) else page) for page in pages)
        return next(pictures) if len(frames) == 1 else _montage(pictures, len(frames))


def _read_legacy(data: bytes, frame: Frame) -> Image.Image:
    page = frame.read()
    if not isinstance(page, DeepPixels):
        return page
    if page.values.shape[2] == 1 and page.alpha is not None:
        return open_with_pillow(data)
    return _windowed(page._replace(min_is_white=False), usual_window(page.values))


def _windowed(page: DeepPixels, window: IntensityWindow) -> Image.Image:
    """Transparency has a range of its own."""
    colours = to_eight_bits(page.values, window)
    layers = [255 - colours if page.min_is_white else colours]
    if page.alpha is not None:
        layers.append(to_eight_bits(page.alpha, usual_window(page.alpha)))
    pixels = np.dstack(layers)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.getexif()[ExifTags.Base.Orientation] = page.orientation
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    image = to_rgb(_upright(image))
    factor = min(image.size) // WORKING_SIZE
    return image.reduce(factor) if factor > 1 else image


def _upright(image: Image.Image) -> Image.Image:
    try:
        return ImageOps.exif_transpose(image)
    except Exception:  # damaged metadata is no reason to lose good pixels
        return image


def _montage(pages: Iterator[Image.Image], count: int) -> Image.Image:
    """A grid of at most 16 tiles, in the shape of the first page. Past that, a tile is the mean of a run of pages."""
    runs = np.array_split(np.arange(count), min(count, _MOST_TILES))
    n_columns = math.ceil(math.sqrt(len(runs)))
    first = next(pages)
    first.thumbnail((WORKING_SIZE // n_columns,) * 2)
    tiles = (np.asarray(page.resize(first.size), np.float32) for page in chain([first], pages))
    montage = Image.new("RGB", (n_columns * first.width, math.ceil(len(runs) / n_columns) * first.height))
    for number, run in enumerate(runs):
        mean = np.round(sum(islice(tiles, len(run))) / len(run)).astype(np.uint8)
        row, column = divmod(number, n_columns)
        montage.paste(Image.fromarray(mean), (column * first.width, row * first.height))
    return montage


def thumbnail(image: Image.Image, size: int = THUMBNAIL_SIZE) -> bytes:
    """A WebP of at most ``size`` pixels a side."""
    small = image.copy()
    small.thumbnail((size, size))
    buffer = io.BytesIO()
    small.save(buffer, "WEBP", quality=80, method=2)
    return buffer.getvalue()


def encode_png(image: Image.Image) -> bytes:
    """Lossless bytes for an image that was drawn or unpacked rather than read from a file."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


# MERGED Images that a caller has opened already.
def encode_as_found(image: Image.Image) -> bytes:
    """Lossless bytes that keep the image's depth and transparency, so that it is decoded as its file would be."""
    buffer = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.mode in ("I", "F", "CMYK"):  # which PNG cannot hold
            upright.save(buffer, "TIFF", icc_profile=image.info.get("icc_profile"))
        elif upright.mode in ("YCbCr", "HSV", "LAB", "RGBX"):
            upright.convert("RGB").save(buffer, "PNG", compress_level=1)
        else:
            upright.save(buffer, "PNG", compress_level=1)
    except (OSError, ValueError) as error:
        raise ImageError(f"its pixels cannot be read ({error})") from error
    return buffer.getvalue()
