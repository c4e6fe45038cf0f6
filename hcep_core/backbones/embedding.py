"""Embedding many images or phrases through the cache."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hcep_core.backbones.batches import FailedImage, ImageSurvey, Outcome, embed_batches
from hcep_core.backbones.cache import CacheEntry, EmbeddingCache, EncoderSettings, content_key, image_key
from hcep_core.backbones.cluster import embed_on_ray
from hcep_core.backbones.registry import is_known_to_stretch, load_backbone
from hcep_core.runtime.progress import Progress, silent

_TEXT_BATCH = 32
_ANSWER = "-answer"


@dataclass
class CachedImages:
    """Where a dataset's images are in the cache, by their number, and why the others are not."""

    keys: dict[int, str] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    n_embedded: int = 0
    answers: dict[int, int] = field(default_factory=dict)
    """Those of a classifier."""


def fill_cache(
    settings: EncoderSettings,
    images: ImageSurvey,
    *,
    workspace: str | None = None,
    device: str | None = None,
    classifies: bool = False,
    ray_address: str | None = None,
    progress: Progress = silent,
) -> CachedImages:
    """Make sure that the images are in the cache, for a ``workspace``. The model loads only if some are not."""
    spec, precision, preprocessing = settings
    overrides_crop = not preprocessing.crop and not is_known_to_stretch(spec)
    keys = {
        n: image_key(images.contents[n], header, preprocessing, overrides_crop) for n, header in images.headers.items()
    }
    found = CachedImages(keys, images.failures)
    with EmbeddingCache(spec, precision) as cache:
        if workspace:
            cache.note_use(workspace, images.contents.values())
        firsts = {key: number for number, key in reversed(keys.items())}
        missing = sorted(
            n for key, n in firsts.items() if key not in cache or (classifies and key + _ANSWER not in cache)
        )
        if missing:
            if ray_address:
                batches = embed_on_ray(ray_address, settings, images.read, missing, device)
            else:
                backbone = load_backbone(spec, device, progress).at(precision)
                batches = embed_batches(backbone, images.read, missing, preprocessing)
            found = _store(cache, found, batches, len(missing), classifies, progress)
        if classifies:
            found.answers = {number: int(cache.get(key + _ANSWER).vector[0]) for number, key in found.keys.items()}
    return found


def _store(
    cache: EmbeddingCache,
    found: CachedImages,
    batches: Iterable[list[Outcome]],
    total: int,
    classifies: bool,
    progress: Progress,
) -> CachedImages:
    """Put the batches in the cache. An image that failed takes its copies, which share its key, with it."""
    reasons: dict[str, str] = {}
    n_embedded = 0
    for batch in batches:
        entries = {}
        answers = {}
        for image in batch:
            key = found.keys[image.number]
            if isinstance(image, FailedImage):
                reasons[key] = image.reason
            else:
                entries[key] = CacheEntry(image.vector, image.thumbnail)
                answers[key + _ANSWER] = CacheEntry(np.array([image.answer]))
        cache.put(entries | answers if classifies else entries)
        n_embedded += len(entries)
        progress("Embedding images", n_embedded + len(reasons), total)
    keys = {number: key for number, key in found.keys.items() if key not in reasons}
    failures = {number: reasons[key] for number, key in found.keys.items() if key in reasons}
    return CachedImages(keys, found.failures | failures, n_embedded)


def embed_texts(spec: str, texts: Sequence[str], device: str | None = None, progress: Progress = silent) -> np.ndarray:
    """Unit embeddings (n, d) of phrases. The model loads only if some are not in the cache."""
    with EmbeddingCache(spec) as cache:
        missing = [text for text in dict.fromkeys(texts) if _text_key(spec, text) not in cache]
        for start in range(0, len(missing), _TEXT_BATCH):
            backbone = load_backbone(spec, device, progress)
            progress("Embedding text", start, len(missing))
            batch = missing[start : start + _TEXT_BATCH]
            vectors = backbone.embed_texts(batch)
            cache.put({_text_key(spec, text): CacheEntry(vector) for text, vector in zip(batch, vectors, strict=True)})
    return cached_texts(spec, texts)


def cached_texts(spec: str, texts: Sequence[str]) -> np.ndarray:
    """Embeddings (n, d) of phrases embedded earlier. Raises LookupError if one was not."""
    with EmbeddingCache(spec) as cache:
        return np.stack([cache.get(_text_key(spec, text)).vector for text in texts])


def _text_key(spec: str, text: str) -> str:
    if "siglip2" in spec.casefold():  # release 1.0.0 embedded its capitals wrongly
        text = text.lower()
    return content_key(b"text:" + text.encode())
