import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageColor

from hcep_core.backbones.cache import content_key, image_key
from hcep_core.backbones.images import ImageError, decode_image
from tests.samples import ROOT, encoded, image_bytes


def colour(data):
    return np.asarray(decode_image(data)).mean((0, 1)).tolist()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_formats(format):
    assert colour(image_bytes((200, 60, 60), format=format)) == pytest.approx([200, 60, 60], abs=5)


def test_heic():
    assert colour((ROOT / "tests/fixtures/red.heic").read_bytes()) == pytest.approx([200, 60, 60], abs=5)


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", [255, 0, 0]),
        (Image.fromarray(np.full((8, 8), 32768, np.uint16)), "PNG", [128] * 3),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", [255] * 3),
        (Image.new("RGB", (8, 8), "blue").convert("P"), "PNG", [0, 0, 255]),
    ],
)
def test_modes(image, format, expected):
    assert colour(encoded(image, format)) == pytest.approx(expected, abs=3)


def test_exif_rotation():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode_image(encoded(Image.new("RGB", (30, 10)), "JPEG", exif=exif)).size == (10, 30)


def claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return image_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + image_bytes()[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"text", "not a JPEG", id="text"),
        pytest.param(image_bytes()[:200], "damaged", id="cut"),
        pytest.param(claiming(17000), "250 megapixels", id="large"),
        pytest.param(claiming(90000), "250 megapixels", id="huge"),
    ],
)
def test_bad_files_give_their_reason(data, reason):
    with pytest.raises(ImageError, match=reason):
        decode_image(data)


RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("low", "top", "dtype"),
    [
        (0, 1023, "u2"),
        (0, 4095, "u2"),
        (0, 65535, "u2"),
        (0, 1, "f4"),
        (0, 1, "f8"),
        (0, 3, "f4"),
        (0, 0.01, "f4"),
        (-1, 1, "f4"),
        (-1000, 3000, "i2"),
    ],
)
def test_deep_images_fill_the_range_in_grey_and_in_colour(low, top, dtype):
    grey = (low + RAMP * (top - low)).astype(dtype)
    rgb = np.dstack([grey, grey.T, grey])
    expected = np.dstack([RAMP, RAMP.T, RAMP]) * 255
    files = [
        tiff(rgb, photometric="rgb", compression="lzw"),
        tiff(np.moveaxis(rgb, 2, 0), photometric="rgb", planarconfig="separate"),
    ]
    if dtype == "u2":
        files.append(imagecodecs.png_encode(rgb))
    for data in files:
        assert np.abs(np.asarray(decode_image(data)) - expected).max() <= 1
    assert np.abs(np.asarray(decode_image(tiff(grey)))[..., 0] - RAMP * 255).max() <= 1


def test_a_deep_image_is_turned_upright():
    data = tiff(np.ones((10, 30, 3), "f4"), photometric="rgb", extratags=[(274, "H", 1, 6, True)])
    assert decode_image(data).size == (10, 30)


@pytest.mark.parametrize(("ink", "background"), [("white", 0), ("black", 255), ("yellow", 255)])
def test_a_shape_on_transparency_gets_a_background_that_shows_it(ink, background):
    image = Image.new("RGBA", (8, 8), (255, 255, 255, 0))
    image.paste(ink, (2, 2, 6, 6))
    decoded = decode_image(encoded(image, "PNG"))
    assert decoded.getpixel((0, 0)) == (background,) * 3
    assert decoded.getpixel((4, 4)) == ImageColor.getrgb(ink)


def test_a_colour_profile_is_applied_once_and_changes_the_cache_key():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = srgb.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    red = Image.new("RGB", (8, 8), "red")
    data = encoded(red, "PNG", icc_profile=swapped)
    assert colour(data) == pytest.approx([0, 0, 255], abs=3)
    assert colour(encoded(decode_image(data), "PNG")) == colour(data)
    assert image_key(data) != content_key(data)
    for profile in (srgb, b"damaged"):
        plain = encoded(red, "PNG", icc_profile=profile)
        assert colour(plain) == [255, 0, 0]
        assert image_key(plain) == content_key(plain)
