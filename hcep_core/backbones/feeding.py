"""Preparing images as fast as a GPU embeds them: JPEGs are decoded and resized on it, and the rest in worker processes.

Nearly every model's preprocessing is a resizing and then a scaling of each channel. Both are found by trying the
model's own on a picture of noise. A model that does anything else, such as cropping, keeps its own preprocessing.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.images import THUMBNAIL_SIZE, ImageError, Preprocessing, decode_image, thumbnail
from hcep_core.backbones.patches import Window
from hcep_core.linalg.vectors import to_unit
from hcep_core.runtime.devices import to_device
from hcep_core.runtime.precision import LEAST_COSINE

if TYPE_CHECKING:
    import torch

Size = tuple[int, int]

_PIXELS_AT_ONCE = 100_000_000
_IMAGES_A_WORKER = 16
"""Fewer do not repay starting a process."""
_CHECKED = 8
_END_OF_JPEG = b"\xff\xd9"

warnings.filterwarnings("ignore", message=".*image decoding.*torchvision.*")


class Prepared(NamedTuple):
    """An image that is ready for the model."""

    pixels: torch.Tensor
    thumbnail: bytes
    window: Window = Window()


class Resizing(NamedTuple):
    """A model's input is an image resized to ``size`` by ``filter``, times ``scale`` (3, 1, 1), plus ``shift``."""

    size: Size
    filter: Image.Resampling
    scale: torch.Tensor
    shift: torch.Tensor


def resizing_of(backbone: Backbone, crop: bool) -> Resizing | None:
    """None if the model prepares images in another way, or at a size that is too small to make thumbnails from."""
    import torch

    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 410, 3), np.uint8))
    expected = backbone.pixels_of(noise, crop)
    _, height, width = expected.shape
    black, white = (backbone.pixels_of(Image.new("RGB", noise.size, own), crop)[:, :1, :1] for own in ("#000", "#fff"))
    scale = (white - black) / 255
    for filter in (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR):
        resized = torch.tensor(np.array(noise.resize((width, height), filter))).movedim(-1, 0)
        if min(width, height) >= THUMBNAIL_SIZE and torch.allclose(resized * scale + black, expected, atol=1e-3):
            return Resizing((width, height), filter, scale.to(backbone.device), black.to(backbone.device))
    return None


class Feeder:
    """Prepares batches for one model. Several threads may use it at once."""

    def __init__(self, backbone: Backbone, preprocessing: Preprocessing, resizing: Resizing) -> None:
        self._backbone = backbone
        self._preprocessing = preprocessing
        self._resizing = resizing
        self.decodes_jpegs: bool | None = None
        """Whether the device's decoder agrees with Pillow's. It is found out on the first JPEGs."""

    def prepare(self, files: Mapping[int, bytes]) -> dict[int, Prepared | ImageError]:
        found: dict[int, Prepared | ImageError] = {}
        for jpegs in _plain_jpegs(files) if self.decodes_jpegs is not False else ():
            with suppress(RuntimeError, ImportError, ImageError):  # Pillow then reads them, or says what is wrong
                found |= self._on_device(jpegs)
        return found | self._in_workers({number: data for number, data in files.items() if number not in found})

    def _on_device(self, files: Mapping[int, bytes]) -> dict[int, Prepared]:
        import torch
        from torch.nn.functional import interpolate
        from torchvision.io import ImageReadMode, decode_jpeg

        device = self._backbone.device
        size, filter, scale, shift = self._resizing
        encoded = [torch.frombuffer(bytearray(data), dtype=torch.uint8) for data in files.values()]
        images = decode_jpeg(encoded, ImageReadMode.RGB, device if device.startswith("cuda") else "cpu")
        resized = [
            interpolate(image.to(device)[None].float(), size[::-1], mode=filter.name.lower(), antialias=True)
            for image in images
        ]
        levels = torch.cat(resized).round_().clamp_(0, 255)
        pixels = levels * scale + shift
        if self.decodes_jpegs is None:
            self.decodes_jpegs = self._agrees(list(files.values())[:_CHECKED], pixels[:_CHECKED])
        if not self.decodes_jpegs:
            return {}
        on_host = levels.to(torch.uint8).movedim(1, -1).contiguous().cpu().numpy()
        with ThreadPoolExecutor() as pool:
            thumbnails = pool.map(_unstretched_thumbnail, on_host, [image.shape[:0:-1] for image in images])
        return dict(zip(files, map(Prepared, pixels, thumbnails), strict=True))

    def _agrees(self, files: list[bytes], pixels: torch.Tensor) -> bool:
        expected = self._backbone.embed_images([decode_image(data) for data in files], self._preprocessing.crop)
        found = self._backbone.encode(list(pixels)).vectors
        return bool((to_unit(expected) * to_unit(found)).sum(1).min() >= LEAST_COSINE)

    def _in_workers(self, files: Mapping[int, bytes]) -> dict[int, Prepared | ImageError]:
        import torch
        from joblib import Parallel, delayed

        size, filter, scale, shift = self._resizing
        workers = Parallel(n_jobs=-1 if len(files) > _IMAGES_A_WORKER else 1)
        results = workers(delayed(_resized)(data, self._preprocessing, size, filter) for data in files.values())
        found = dict(zip(files, results, strict=True))
        if usable := {number: own for number, own in found.items() if not isinstance(own, ImageError)}:
            arrays, thumbnails = zip(*usable.values(), strict=True)
            levels = to_device(torch.from_numpy(np.stack(arrays)), self._backbone.device).movedim(-1, 1)
            found |= zip(usable, map(Prepared, levels * scale + shift, thumbnails), strict=True)
        return found


def _resized(
    data: bytes, preprocessing: Preprocessing, size: Size, filter: Image.Resampling
) -> tuple[np.ndarray, bytes] | ImageError:
    """A worker's job, which needs no PyTorch: an image's pixels (height, width, 3) and its thumbnail."""
    try:
        image = decode_image(data, preprocessing)
    except ImageError as error:
        return ImageError(str(error))
    return np.asarray(image.resize(size, filter)), thumbnail(image)


def _unstretched_thumbnail(pixels: np.ndarray, size: Size) -> bytes:
    """From the model's input, for an image that had this size."""
    factor = min(THUMBNAIL_SIZE / max(size), 1)
    width, height = (max(round(side * factor), 1) for side in size)
    return thumbnail(Image.fromarray(pixels).resize((width, height)))


def _plain_jpegs(files: Mapping[int, bytes]) -> Iterator[dict[int, bytes]]:
    """The JPEGs that need nothing but decoding, in groups that fit in a device's memory."""
    group: dict[int, bytes] = {}
    room = _PIXELS_AT_ONCE
    for number, data in files.items():
        if not 0 < (n_pixels := _pixels_if_plain(data)) <= _PIXELS_AT_ONCE:
            continue
        if n_pixels > room:
            yield group
            group, room = {}, _PIXELS_AT_ONCE
        group[number] = data
        room -= n_pixels
    if group:
        yield group


def _pixels_if_plain(data: bytes) -> int:
    """0 unless it is a whole, upright JPEG with no colour profile. A device would decode a cut one in silence."""
    with suppress(Exception):  # whatever is wrong with it, the workers will say
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if (
            data.endswith(_END_OF_JPEG)
            and is_upright
            and image.mode in ("RGB", "L")
            and "icc_profile" not in image.info
        ):
            return image.width * image.height
    return 0
