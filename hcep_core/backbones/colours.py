"""From pixels of any colour space or transparency to sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_NEARLY_WHITE = 230


def to_rgb(image: Image.Image) -> Image.Image:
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
