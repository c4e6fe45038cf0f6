"""Embedding many images or phrases through the cache."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.cache import EmbeddingCache, content_key
from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.backbones.registry import load_backbone
from hcep_core.progress import Progress, silent

T = TypeVar("T")
ReadImage = Callable[[int], bytes]
Embedded = tuple[int, np.ndarray, bytes] | tuple[int, None, str]
"""An image's number with its embedding and thumbnail, or with None and the reason why it has none."""


@dataclass
class CachedImages:
    """Where a dataset's images are in the cache, by their number, and why the others are not."""

    keys: dict[int, str] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    n_embedded: int = 0


def _read_ahead(work: Callable[[int], T], numbers: Iterable[int], ahead: int) -> Iterator[tuple[int, T | ImageError]]:
    """Do ``work`` on threads, in order, never more than ``ahead`` items in front of the consumer."""

    def attempt(number: int) -> tuple[int, T | ImageError]:
        try:
            return number, work(number)
        except ImageError as error:
            return number, error

    waiting: deque[Future[tuple[int, T | ImageError]]] = deque()
    pool = ThreadPoolExecutor(min(16, max(1, (os.cpu_count() or 2) - 1)))
    try:
        for number in numbers:
            waiting.append(pool.submit(attempt, number))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def embed_batches(backbone: Backbone, read: ReadImage, numbers: Sequence[int]) -> Iterator[list[Embedded]]:
    """Embed images a batch at a time, decoding the next batch while the model runs."""

    def prepare(number: int) -> tuple[Any, bytes]:
        image = decode_image(read(number))
        return backbone.preprocess(image), thumbnail(image)

    size = 8 if backbone.device == "cpu" else 128
    stream = _read_ahead(prepare, numbers, 2 * size)
    while batch := list(islice(stream, size)):
        results: list[Embedded] = [(n, None, str(item)) for n, item in batch if isinstance(item, ImageError)]
        good = [(n, item) for n, item in batch if not isinstance(item, ImageError)]
        if good:
            vectors = backbone.embed_pixels([pixels for _, (pixels, _) in good])
            results += [(n, vector, small) for (n, (_, small)), vector in zip(good, vectors, strict=True)]
        yield results


def fill_cache(
    spec: str,
    read: ReadImage,
    count: int,
    *,
    device: str | None = None,
    ray_address: str | None = None,
    progress: Progress = silent,
) -> CachedImages:
    """Make sure that images ``0..count-1`` are in the cache. The model loads only if some are not."""
    found = CachedImages()
    missing: dict[str, int] = {}
    with EmbeddingCache(spec) as cache:
        for number, key in _read_ahead(lambda n: content_key(read(n)), range(count), 32):
            progress("Looking for images embedded earlier", number, count)
            if isinstance(key, ImageError):
                found.failures[number] = str(key)
            else:
                found.keys[number] = key
                if key not in cache:
                    missing.setdefault(key, number)
        numbers = list(missing.values())
        batches: Iterable[list[Embedded]] = []
        if numbers and ray_address:
            from hcep_core.backbones.cluster import embed_on_ray

            batches = embed_on_ray(ray_address, spec, read, numbers, device)
        elif numbers:
            batches = embed_batches(load_backbone(spec, device, progress), read, numbers)
        bad: dict[str, str] = {}
        for batch in batches:
            good = [(found.keys[item[0]], item[1], item[2]) for item in batch if item[1] is not None]
            cache.put(good)
            bad.update({found.keys[item[0]]: item[2] for item in batch if item[1] is None})
            found.n_embedded += len(good)
            progress("Embedding images", found.n_embedded + len(bad), len(numbers))
    found.failures.update({number: bad[key] for number, key in found.keys.items() if key in bad})
    found.keys = {number: key for number, key in found.keys.items() if key not in bad}
    return found


def embed_texts(spec: str, texts: Sequence[str], device: str | None = None, progress: Progress = silent) -> np.ndarray:
    """Unit embeddings (n, d) of phrases. The model loads only if some are not in the cache."""
    keys = [_text_key(text) for text in texts]
    with EmbeddingCache(spec) as cache:
        missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in cache}.items())
        for start in range(0, len(missing), 32):
            backbone = load_backbone(spec, device, progress)
            progress("Embedding text", start, len(missing))
            batch = missing[start : start + 32]
            vectors = backbone.embed_texts([text for _, text in batch])
            cache.put((key, vector, b"") for (key, _), vector in zip(batch, vectors, strict=True))
    return cached_texts(spec, texts)


def cached_texts(spec: str, texts: Sequence[str]) -> np.ndarray:
    """Embeddings (n, d) of phrases embedded earlier. Raises LookupError if one was not."""
    with EmbeddingCache(spec) as cache:
        return np.stack([cache.get(_text_key(text))[0] for text in texts])


def _text_key(text: str) -> str:
    return content_key(b"text:" + text.encode())
