import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageColor

from hcep_core import embed_images
from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.store.workspace import read_workspace
from tests.samples import ROOT, encoded, image_bytes, write_folder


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
        assert np.abs(np.asarray(decode_image(data)) - expected).max() < 1.01
    assert np.abs(np.asarray(decode_image(tiff(grey)))[..., 0] - (RAMP * 255).round()).max() <= 1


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


def test_a_colour_profile_is_applied_once():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = srgb.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    red = Image.new("RGB", (8, 8), "red")
    data = encoded(red, "PNG", icc_profile=swapped)
    assert colour(data) == pytest.approx([0, 0, 255], abs=3)
    assert colour(encoded(decode_image(data), "PNG")) == colour(data)
    for profile in (srgb, b"damaged"):
        plain = encoded(red, "PNG", icc_profile=profile)
        assert colour(plain) == [255, 0, 0]


ROWS, COLUMNS = np.mgrid[:64, :64]
SPOT = np.exp(-((ROWS - 30) ** 2 + (COLUMNS - 32) ** 2) / 200)


def with_corner(values, value, side):
    values = values.copy()
    values[:side, :side] = value
    return values


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(tiff(with_corner(100 + 900 * SPOT, 65535, 1).astype("u2")), id="hot pixel"),
        pytest.param(tiff(with_corner(100 + 900 * SPOT, 40000, 1).astype("u2")), id="warm pixel"),
        pytest.param(tiff(with_corner(100 + 900 * SPOT, -9999, 10).astype("f4")), id="no data"),
        pytest.param(tiff(with_corner(SPOT, -3.4e38, 10).astype("f4")), id="least float"),
        pytest.param(tiff(with_corner(100 + 900 * SPOT, -2000, 10).astype("i2")), id="padding"),
        pytest.param(tiff((30000 + 200 * SPOT).astype("u2")), id="narrow band"),
        pytest.param(tiff(with_corner(30000 + 200 * SPOT, 0, 10).astype("u2")), id="narrow band with a border"),
        pytest.param(tiff((4095 * (1 - SPOT)).astype("u2"), photometric="miniswhite"), id="min is white"),
        pytest.param(imagecodecs.png_encode(np.dstack([4095 * SPOT, 65535 + 0 * SPOT]).astype("u2")), id="grey, alpha"),
    ],
)
def test_a_deep_image_shows_what_is_in_it(data):
    assert np.abs(np.asarray(decode_image(data))[10:, :, 0] - 255 * SPOT[10:]).max() <= 3


def peaks_of(name):
    images = read_workspace(name).images
    return {images.file(row): np.asarray(decode_image(images.thumbnail(row))).max() for row in range(len(images))}


def test_a_set_has_one_window_which_later_images_get_too(hcep, tmp_path, tiny_backbone):
    def spot(peak):
        return tiff((peak * SPOT).astype("u2"))

    peaks = {f"{'dim' if peak < 2000 else 'bright'}/{peak}.tif": peak for peak in (1000, 1020, 1030, 3000, 3900, 4000)}
    source = write_folder(tmp_path / "d", {file: spot(peak) for file, peak in peaks.items()})
    assert "0 is black, and 4000 is white" in " ".join(
        hcep("build", source, "--name", "w", "--backbone", tiny_backbone)["warnings"]
    )
    later = write_folder(tmp_path, {"later.tif": spot(2000)}) / "later.tif"
    hcep("add", "w", later)
    expected = {file: 255 * peak / 4000 for file, peak in (peaks | {"later.tif": 2000}).items()}
    assert peaks_of("w") == pytest.approx(expected, abs=5)
    assert hcep("find", "w", later)[0]["score"] == pytest.approx(1, abs=1e-6)
    assert np.allclose(embed_images(later, workspace="w")[0], read_workspace("w").images.embeddings[-1], atol=1e-5)

    write_folder(source, {"bright/4100.tif": spot(4100)})
    assert hcep("build", source, "--name", "w")["n_embedded"] == 1
    write_folder(source, {"bright/8000.tif": spot(8000)})
    hcep("build", source, "--name", "w")
    assert peaks_of("w")["later.tif"] == pytest.approx(64, abs=5)


@pytest.mark.parametrize(("format", "dtype", "count"), [("TIFF", "u1", 5), ("TIFF", "u2", 40), ("GIF", "u1", 2)])
def test_every_page_counts_and_the_reading_says_so(hcep, tmp_path, format, dtype, count):
    def stack(filled):
        pages = [Image.fromarray((200 * SPOT * (n == filled) + n).astype(dtype)) for n in range(count)]
        return encoded(pages[0], format, save_all=True, append_images=pages[1:])

    assert len({decode_image(stack(filled)).tobytes() for filled in (None, 1, count - 1, 0)}) >= 3
    assert np.ptp(np.asarray(decode_image(stack(count - 1)))) > 50
    source = write_folder(tmp_path / "d", {f"{name}/1.{format}": stack(1) for name in "ab"})
    assert "pages side by side" in " ".join(hcep("build", source, "--dry-run")["warnings"])


def test_a_pyramids_smaller_levels_are_no_pages():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write((255 * SPOT).astype("u1"))
        writer.write((255 * SPOT[::2, ::2]).astype("u1"), subfiletype=1)
    assert decode_image(buffer.getvalue()).size == (64, 64)
