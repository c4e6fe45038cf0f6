"""Embedding images a batch at a time, while threads read and decode the next."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from hcep_core.backbones.base import NOT_FINITE, Backbone
from hcep_core.backbones.images import ImageError, decode_image, thumbnail

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
ReadImage = Callable[[int], bytes]


class EmbeddedImage(NamedTuple):
    number: int
    vector: np.ndarray
    thumbnail: bytes
    answer: int = 0
    """Its position in the classes of a model that has some."""


class FailedImage(NamedTuple):
    """Its ``vector`` is there so that any outcome can be asked for one."""

    number: int
    vector: None
    reason: str


Outcome = EmbeddedImage | FailedImage


class _Prepared(NamedTuple):
    pixels: torch.Tensor
    thumbnail: bytes


def read_ahead(work: Callable[[int], T], numbers: Iterable[int], ahead: int) -> Iterator[tuple[int, T | ImageError]]:
    """Do ``work`` on threads, in order, never more than ``ahead`` items in front of the consumer."""

    def attempt(number: int) -> tuple[int, T | ImageError]:
        try:
            return number, work(number)
        except ImageError as error:
            return number, error

    waiting: deque[Future[tuple[int, T | ImageError]]] = deque()
    spare_cores = (os.cpu_count() or 2) - 1
    pool = ThreadPoolExecutor(min(16, max(1, spare_cores)))
    try:
        for number in numbers:
            waiting.append(pool.submit(attempt, number))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def embed_batches(backbone: Backbone, read: ReadImage, numbers: Sequence[int]) -> Iterator[list[Outcome]]:
    """Batches come in order. Within one, the images may not."""

    def prepare(number: int) -> _Prepared:
        image = decode_image(read(number))
        return _Prepared(backbone.preprocess(image), thumbnail(image))

    size = 4 if backbone.device == "cpu" else 128
    stream = read_ahead(prepare, numbers, 2 * size)
    while batch := list(islice(stream, size)):
        results: list[Outcome] = []
        ready = []
        for number, item in batch:
            if isinstance(item, ImageError):
                results.append(FailedImage(number, None, str(item)))
            else:
                ready.append((number, item))
        if ready:
            vectors, answers = backbone.encode([item.pixels for _, item in ready])
            for (number, item), vector, answer in zip(ready, vectors, answers.tolist(), strict=True):
                if np.isfinite(vector).all():
                    results.append(EmbeddedImage(number, vector, item.thumbnail, answer))
                else:
                    results.append(FailedImage(number, None, NOT_FINITE))
        yield results
