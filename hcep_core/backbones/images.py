"""The one image decoder: bytes of any supported format to upright 8-bit RGB."""

import io
import os
import warnings
from pathlib import Path

import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hcep_core.backbones.colours import from_deep, profile_transform, to_eight_bits, to_rgb
from hcep_core.backbones.deep_colour import open_deep
from hcep_core.errors import HcepError

MAX_PIXELS = 250_000_000
MAX_BYTES = 1024**3
THUMBNAIL_SIZE = 160
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# Backbones see a few hundred pixels, so larger photos are shrunk early, which JPEG can do while decoding.
_WORKING_SIZE = 1024

pi_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # decode_image refuses these itself

_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it first"


class ImageError(HcepError):
    """One file is no usable image. The message is the reason; the caller knows the name."""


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


def decode_image(data: bytes) -> Image.Image:
    """Decode by content, whatever the extension said. Animations give frame one."""
    if not data:
        raise ImageError("the file is empty")
    try:
        image = to_rgb(_upright(_load(data)))
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise ImageError("this is not a JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF image") from error
    except Exception as error:  # each codec has its own ways of failing on damaged data
        raise ImageError(f"the image is damaged ({error})") from error
    factor = min(image.size) // _WORKING_SIZE
    return image.reduce(factor) if factor > 1 else image


def _load(data: bytes) -> Image.Image:
    if deep := open_deep(data):
        _check_pixels(deep.n_pixels)
        values = deep.read()
        converted = from_deep(values) if values.ndim == 3 else Image.fromarray(to_eight_bits(values))
        converted.getexif()[ExifTags.Base.Orientation] = deep.orientation
        return converted
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    _check_pixels(image.width * image.height)
    image.draft(None, (_WORKING_SIZE, _WORKING_SIZE))
    image.load()
    return image


def _check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise ImageError(_TOO_LARGE)


def _upright(image: Image.Image) -> Image.Image:
    try:
        return ImageOps.exif_transpose(image)
    except Exception:  # damaged metadata is no reason to lose good pixels
        return image


def needs_conversion(data: bytes) -> bool:
    """Whether decoding has to choose a range, a background or colours, and does not just take the pixels."""
    if open_deep(data):
        return True
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Exception:  # decode_image says why
        return False
    has_profile = profile_transform(image.info.get("icc_profile"), "CMYK" if image.mode == "CMYK" else "RGB")
    return image.mode.startswith(("I", "F")) or image.has_transparency_data or has_profile is not None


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
