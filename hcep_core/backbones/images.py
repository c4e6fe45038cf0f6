"""The one image decoder: bytes of any supported format to upright 8-bit RGB."""

import hashlib
import io
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hcep_core.backbones.colour import (
    IntensityWindow,
    ValueRange,
    choose_window,
    range_of,
    to_eight_bits,
    to_rgb,
    usual_window,
)
from hcep_core.runtime.errors import HcepError

MAX_PIXELS = 250_000_000
MAX_BYTES = 1024**3
MAX_FRAMES = 10_000
WORKING_SIZE = 1024
"""Backbones see a few hundred pixels, so larger photos are shrunk early, which JPEG can do while decoding."""
THUMBNAIL_SIZE = 160
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# The further images in a phone's JPEG or HEIC are depth maps and previews.
_ANIMATED = ("PNG", "WEBP", "GIF", "AVIF")
_TIFF = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
_PNG = b"\x89PNG"
_MOST_TILES = 16
_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it first"

pi_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # decode_image refuses these itself


class ImageError(HcepError):
    """One file is no usable image. The message is the reason; the caller knows the name."""


@dataclass(frozen=True)
class Preprocessing:
    """A workspace's settings for turning an image file into the model's input."""

    windows: Mapping[str, IntensityWindow] = field(default_factory=dict)
    """For deep images (of more than 8 bits), by sample type. An image of another type gets a window of its own."""
    crop: bool = False
    """Let the model crop as it was trained to, and so not see the whole picture."""
    legacy_decoding: bool = False
    """Decode the first page alone, and each deep image in its ``usual_window``, for workspaces embedded that way."""


STANDARD = Preprocessing()


class Header(NamedTuple):
    n_frames: int
    sample_type: str | None
    """``integer`` or ``float`` if it is deep."""


class DeepPixels(NamedTuple):
    """A page of more than 8 bits, which Pillow would refuse or cut."""

    values: np.ndarray
    """(height, width, 1 or 3)."""
    alpha: np.ndarray | None
    orientation: int = 1
    """As EXIF numbers it."""
    min_is_white: bool = False


class Frame(NamedTuple):
    """One page or frame of a file, not yet decoded."""

    n_pixels: int
    read: Callable[[], Image.Image | DeepPixels]
    sample_type: str | None = None
    """``integer`` or ``float`` if it is deep."""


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


def open_upright(data: bytes) -> Image.Image:
    """The first page at its full size and depth, to cut pieces from."""
    with _frames(data):
        return _upright(_open_with_pillow(data)).copy()


def upright_size(data: bytes) -> tuple[int, int]:
    """From the header alone."""
    with _frames(data):
        image = _open_with_pillow(data)
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (image.height, image.width) if is_turned else image.size


def content_key(data: bytes) -> str:
    """A hash that identifies a file by its bytes."""
    return hashlib.sha256(data).hexdigest()[:32]


def read_image_file(path: Path) -> bytes:
    """The bytes of a file, unless it is absent, unreadable or too large."""
    try:
        if not path.is_file():
            raise ImageError("there is no such file")
        check_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise ImageError(f"the file cannot be read ({error.strerror})") from error


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ImageError(f"the file is over the limit of {MAX_BYTES // 1024**3} GB; shrink it first")


def read_header(data: bytes) -> Header:
    with _frames(data) as frames:
        return Header(len(frames), _sample_type(frames))


def value_range(data: bytes) -> ValueRange:
    """The range of a deep image's values, over all its pages."""
    with _frames(data) as frames:
        pages = (frame.read() for frame in frames)
        floors, lows, highs = zip(*(range_of(p.values) for p in pages if isinstance(p, DeepPixels)), strict=True)
    return ValueRange(min(floors), min(lows), max(highs))


def thumbnail(image: Image.Image, size: int = THUMBNAIL_SIZE) -> bytes:
    """A WebP of at most ``size`` pixels a side."""
    small = image.copy()
    small.thumbnail((size, size))
    return _encoded(small, "WEBP", quality=80, method=2)


def encode_png(image: Image.Image) -> bytes:
    """Lossless bytes for an image that was drawn or unpacked rather than read from a file."""
    return _encoded(image, "PNG", compress_level=1)


def encode_as_found(image: Image.Image) -> bytes:
    """Lossless bytes that keep the image's depth and transparency, so that it is decoded as its file would be."""
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.mode in ("I", "F", "CMYK"):  # which PNG cannot hold
            return _encoded(upright, "TIFF", icc_profile=image.info.get("icc_profile"))
        return encode_png(upright.convert("RGB") if upright.mode in ("YCbCr", "HSV", "LAB", "RGBX") else upright)
    except (OSError, ValueError) as error:
        raise ImageError(f"its pixels cannot be read ({error})") from error


def _encoded(image: Image.Image, format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@contextmanager
def _frames(data: bytes) -> Iterator[list[Frame]]:
    """Any failure to open or to read them becomes an ``ImageError``."""
    if not data:
        raise ImageError("the file is empty")
    try:
        frames = _open_frames(data)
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


def _open_with_pillow(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def _open_frames(data: bytes) -> list[Frame]:
    """From the headers alone. The list stops at one past ``MAX_FRAMES``."""
    if data.startswith(_TIFF):
        with suppress(Exception):  # Pillow then says what is wrong with it
            return _tiff_frames(data)
    image = _open_with_pillow(data)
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
    exif.load(_open_with_pillow(data).info.get("exif", b""))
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
    return Frame(n_pixels, lambda: _read_frame(_open_with_pillow(data), page.index))


def _read_legacy(data: bytes, frame: Frame) -> Image.Image:
    page = frame.read()
    if not isinstance(page, DeepPixels):
        return page
    if page.values.shape[2] == 1 and page.alpha is not None:
        return _open_with_pillow(data)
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
