"""From pixels of any colour space, transparency or depth to 8-bit sRGB."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

IntensityWindow = tuple[float, float]
"""The range of a deep image's values that is spread over 8 bits."""

_NEARLY_WHITE = 230
_NO_DATA = (-99999, -32768, -32767, -9999, -999, 9999, 32767, 65535, 99999)
_LARGEST_VALUE = 1e15
_MEASURED_SIDE = 512
_FEWEST_LEVELS = 8
_USUAL_TOPS = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_DARKEST_PEAK = 1 / 8


def to_rgb(image: Image.Image) -> Image.Image:
    """An image in sRGB, with a background behind any transparency."""
    profile = image.info.get("icc_profile")
    if not image.has_transparency_data:
        return _in_srgb(image, profile)
    layer = image.convert("RGBA")
    alpha = layer.getchannel("A")
    colours = _in_srgb(layer.convert("RGB"), profile)
    return Image.composite(colours, Image.new("RGB", layer.size, _background(colours, alpha)), alpha)


def _background(colours: Image.Image, alpha: Image.Image) -> str:
    """White, unless what is drawn would vanish on it."""
    weights = np.asarray(alpha)
    is_white = weights.any() and np.average(np.asarray(colours).min(2), weights=weights) > _NEARLY_WHITE
    return "black" if is_white else "white"


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode != "CMYK":
        image = image.convert("RGB")
    transform = _profile_transform(profile, image.mode)
    converted = transform.apply(image) if transform else image.convert("RGB")
    converted.info.pop("icc_profile", None)  # or a copy saved from it would be converted twice
    return converted


@lru_cache(32)
def _profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to convert, or the profile is damaged or for another mode."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in ImageCms.getProfileDescription(source).casefold():
            return None
        # Threads share the transform, so it may not keep its last pixel.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None


class ValueRange(NamedTuple):
    """The range of one image's values, without its hot pixels and the usual no-data values."""

    floor: float
    """The least value, which may be a border or padding."""
    low: float
    """The next one above it."""
    high: float


def range_of(values: np.ndarray) -> ValueRange:
    """For (height, width, channels). A median filter finds the bulk, and values far beyond that do not count."""
    from scipy.ndimage import median_filter

    step = max(values.shape[:2]) // _MEASURED_SIDE + 1
    values = values[::step, ::step].astype(np.float64)
    is_number = np.abs(values) < _LARGEST_VALUE
    is_data = is_number & ~np.isin(values, _NO_DATA)
    levels = np.unique(values[is_data])
    if len(levels) < 2:
        levels = np.unique(values[is_number]) if is_number.any() else np.zeros(1)
        return ValueRange(levels[0], levels[0], levels[-1])

    smooth = median_filter(np.where(is_data, values, np.median(values[is_data])), (3, 3, 1), mode="mirror")
    if margin := np.ptp(smooth) / 2:
        levels = levels[(levels >= smooth.min() - margin) & (levels <= smooth.max() + margin)]
    return ValueRange(levels[0], levels[1] if len(levels) >= _FEWEST_LEVELS else levels[0], levels[-1])


def choose_window(ranges: Sequence[ValueRange]) -> IntensityWindow:
    """A window for all the images, but for a tenth at either end if those would leave the rest under a quarter."""
    floors, lows, highs = np.array([each for each in ranges if each.high > each.floor] or ranges).T
    if (highs == floors).all():
        return usual_window(highs)
    bottom = np.quantile(lows, 0.1, method="nearest")
    top = np.quantile(highs, 0.9, method="nearest")
    margin = 3 * (top - bottom)
    low = lows[lows >= bottom - margin].min()
    high = highs[highs <= top + margin].max()
    return float(floors[floors >= low - (high - low)].min(initial=low)), float(high)


def usual_window(values: np.ndarray) -> IntensityWindow:
    """The smallest usual range that holds the values (0 to 1, or 8 to 16 bits), or else their own."""
    finite = values[np.isfinite(values)]
    low = float(finite.min(initial=0))
    peak = float(finite.max(initial=low))
    top = next((top for top in _USUAL_TOPS if peak <= top), peak)
    return (low, peak) if low < -_DARKEST_PEAK * peak or peak < _DARKEST_PEAK * top else (0.0, top)


def to_eight_bits(values: np.ndarray, window: IntensityWindow) -> np.ndarray:
    low, high = window
    inside = np.nan_to_num(values.astype(np.result_type(values, np.float32)), nan=low).clip(low, high)
    return ((inside - low) * (255 / (high - low or 1)) + 0.5).clip(0, 255).astype(np.uint8)
