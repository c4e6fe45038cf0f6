"""Reading many image files ahead of the model: a first pass over their headers, then embedding them in batches."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, TypeVar, cast

import numpy as np

from hcep_core.backbones.base import NOT_FINITE, Backbone
from hcep_core.backbones.colour import IntensityWindow, choose_window
from hcep_core.backbones.feeding import Feeder, Prepared, resizing_of
from hcep_core.backbones.images import (
    STANDARD,
    Header,
    ImageError,
    Preprocessing,
    content_key,
    decode_image,
    read_header,
    thumbnail,
    value_range,
)
from hcep_core.backbones.patches import Patches
from hcep_core.runtime.devices import own_stream
from hcep_core.runtime.precision import FLOAT32
from hcep_core.runtime.progress import Progress, silent

T = TypeVar("T")
ReadImage = Callable[[int], bytes]
"""Gives the bytes of an image by its number, or raises ``ImageError``."""

_CPU_BATCH = 8
_GPU_BATCH = 128
_STREAMS = 3
"""Batches that a GPU has at once: one being read, one being decoded, and one in the model."""
_MOST_WORKERS = 8
"""More would queue for the interpreter, so further cores are shared out among these."""
_MOST_MEASURED = 200
_TOLERATED_DRIFT = 0.25


class EncoderSettings(NamedTuple):
    """All that an embedding depends on, beside the image."""

    spec: str
    precision: str = FLOAT32
    preprocessing: Preprocessing = STANDARD


class Embedded(NamedTuple):
    """The embedding (d,) of an image or a phrase."""

    vector: np.ndarray
    thumbnail: bytes = b""
    answer: int = 0
    """The predicted position in ``Backbone.classes``, if the model is a classifier."""
    patches: Patches | None = None


Batch = dict[int, Embedded | ImageError]
"""Some images by their numbers, each with its embedding or the reason why it has none."""


@dataclass(frozen=True)
class ImageSurvey:
    """The content key and header of each image of a set, or why it cannot be read, by its number."""

    read: ReadImage
    contents: dict[int, str] = field(default_factory=dict)
    headers: dict[int, Header] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    def windows(self, earlier: Mapping[str, IntensityWindow] | None = None) -> dict[str, IntensityWindow]:
        """A window for each sample type, from up to 200 images. An ``earlier`` one stays while it nearly fits."""
        windows = dict(earlier or {})
        for sample_type in {header.sample_type for header in self.headers.values() if header.sample_type}:
            deep = [number for number, header in self.headers.items() if header.sample_type == sample_type]
            sample = sorted(deep, key=self.contents.__getitem__)[:_MOST_MEASURED]  # a draw that ignores their order
            measured = read_ahead(lambda number: value_range(self.read(number)), sample, 4)
            if ranges := [each for _, each in measured if not isinstance(each, ImageError)]:
                new = choose_window(ranges)
                old = windows.get(sample_type, new)
                nearly_fits = np.allclose(old, new, rtol=0, atol=_TOLERATED_DRIFT * (new[1] - new[0]))
                windows[sample_type] = old if nearly_fits else new
        return windows


def survey_images(read: ReadImage, count: int, progress: Progress = silent) -> ImageSurvey:
    def look(number: int) -> tuple[str, Header]:
        data = read(number)
        return content_key(data), read_header(data)

    survey = ImageSurvey(read)
    for number, found in read_ahead(look, range(count), 32):
        progress("Reading the images", number, count)
        if isinstance(found, ImageError):
            survey.failures[number] = str(found)
        else:
            survey.contents[number], survey.headers[number] = found
    return survey


def embed_batches(
    backbone: Backbone,
    read: ReadImage,
    numbers: Sequence[int],
    preprocessing: Preprocessing = STANDARD,
    with_patches: bool = False,
) -> Iterator[Batch]:
    """Embed images in order. A CPU gives an image to each core. A GPU embeds a batch while the next are prepared."""

    def prepare(data: bytes) -> Prepared:
        image = decode_image(data, preprocessing)
        window = backbone.window_on(image, preprocessing.crop and with_patches)
        return Prepared(backbone.pixels_of(image, preprocessing.crop), thumbnail(image), window)

    def embed(images: list[Prepared]) -> list[Embedded | ImageError]:
        pixels, thumbnails, windows = zip(*images, strict=True)
        vectors, answers, grids = backbone.encode(pixels, with_patches)
        patches = [grid and replace(grid, window=window) for grid, window in zip(grids, windows, strict=True)]
        embedded = map(Embedded, vectors, thumbnails, answers.tolist(), patches)
        return [image if np.isfinite(image.vector).all() else ImageError(NOT_FINITE) for image in embedded]

    if backbone.device == "cpu":
        pool = pool_of_cores(len(numbers))
        done = read_ahead(lambda number: embed([prepare(read(number))])[0], numbers, 4 * _CPU_BATCH, pool)
        while batch := dict(islice(done, _CPU_BATCH)):
            yield batch
        return

    resizing = resizing_of(backbone, preprocessing.crop)
    feeder = resizing and Feeder(backbone, preprocessing, resizing)

    def embed_batch(start: int) -> Batch:
        own = numbers[start : start + _GPU_BATCH]
        files, unread = _without_errors(read_ahead(read, own, _GPU_BATCH))
        with own_stream(backbone.device):
            prepared = feeder.prepare(files).items() if feeder else read_ahead(lambda n: prepare(files[n]), files, 32)
            ready, undecoded = _without_errors(prepared)
            found = dict(zip(ready, embed(list(ready.values())) if ready else (), strict=True)) | unread | undecoded
        return {number: found[number] for number in own}

    starts = range(0, len(numbers), _GPU_BATCH)
    for _, embedded in read_ahead(embed_batch, starts, _STREAMS, ThreadPoolExecutor(_STREAMS)):
        yield cast(Batch, embedded)


def _without_errors(items: Iterable[tuple[int, T | ImageError]]) -> tuple[dict[int, T], dict[int, ImageError]]:
    found = dict(items)
    errors = {number: item for number, item in found.items() if isinstance(item, ImageError)}
    return {number: item for number, item in found.items() if not isinstance(item, ImageError)}, errors


def read_ahead(
    work: Callable[[int], T], numbers: Iterable[int], ahead: int, pool: ThreadPoolExecutor | None = None
) -> Iterator[tuple[int, T | ImageError]]:
    """Do ``work`` on threads, in order, never more than ``ahead`` items in front of the consumer."""

    def attempt(number: int) -> tuple[int, T | ImageError]:
        try:
            return number, work(number)
        except ImageError as error:
            return number, ImageError(str(error))  # without its traceback, which holds the file's bytes

    waiting: deque[Future[tuple[int, T | ImageError]]] = deque()
    spare_cores = (os.cpu_count() or 2) - 1
    pool = pool or ThreadPoolExecutor(min(16, max(1, spare_cores)))
    try:
        for number in numbers:
            waiting.append(pool.submit(attempt, number))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def pool_of_cores(n_images: int) -> ThreadPoolExecutor:
    """One image's activations stay in its core's cache, and no core waits for another after each layer."""
    import torch

    cores = torch.get_num_threads()
    workers = max(1, min(cores, n_images, _MOST_WORKERS))

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first call would undo the setting
        torch.set_num_threads(cores // workers)
        # That has also changed what new threads start with, which only another thread can put back.
        restoring = threading.Thread(target=torch.set_num_threads, args=(cores,))
        restoring.start()
        restoring.join()

    return ThreadPoolExecutor(workers, initializer=take_share)
