"""Images that a caller has opened already."""

import io

from PIL import Image, ImageOps

from hcep_core.backbones.images import ImageError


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
