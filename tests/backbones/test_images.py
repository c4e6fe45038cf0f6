import struct
import zlib

import numpy as np
import pytest
from PIL import Image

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
