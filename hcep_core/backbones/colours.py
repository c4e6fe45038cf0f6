"""From pixels of any depth, colour space or transparency to 8-bit sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_USUAL_TOPS = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_DARKEST_PEAK = 1 / 8
_NEARLY_WHITE = 230


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Files seldom state their range, so it is the smallest usual one that holds the values, or else their own."""
    finite = values[np.isfinite(values)]
    low = float(finite.min(initial=0))
    peak = float(finite.max(initial=low))
    top = next((top for top in _USUAL_TOPS if peak <= top), peak)
    if low < -_DARKEST_PEAK * peak or peak < _DARKEST_PEAK * top:
        top = peak
    else:
        low = 0.0
    scaled = (np.nan_to_num(values.astype(np.float32), nan=low) - low) * (255 / (top - low or 1))
    return np.clip(scaled + 0.5, 0, 255).astype(np.uint8)


def from_deep(values: np.ndarray) -> Image.Image:
    """Of (height, width, 3 or 4). Transparency has a range of its own."""
    layers = [to_eight_bits(values[..., :3])]
    if values.shape[2] > 3:
        layers.append(to_eight_bits(values[..., 3]))
    return Image.fromarray(np.dstack(layers))


def to_rgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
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
    transform = profile_transform(profile, image.mode)
    converted = transform.apply(image) if transform else image.convert("RGB")
    converted.info.pop("icc_profile", None)  # or a copy saved from it would be converted twice
    return converted


@lru_cache(32)
def profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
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
