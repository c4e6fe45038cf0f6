"""A workspace's thumbnails, shrunk for comparing."""

import io
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np
from cachetools import LRUCache
from PIL import Image

from hcep_core.progress import Progress
from hcep_core.review.duplicates import SIDE, Miniatures, miniature
from hcep_core.store.images import ImageSet

_AT_ONCE = 512
# They take most of a review's time, and no edit of labels changes them.
_latest: LRUCache[str, Miniatures] = LRUCache(2)
_lock = Lock()


def miniatures_of(images: ImageSet, rows: np.ndarray, progress: Progress) -> Miniatures | None:
    """Numbered among ``rows``. Drawn images have none: each is made anew from a seed, which is slow."""
    if images.facts["renderer"] or not images.has_thumbnails:
        return None
    key = images.folder.name
    with _lock:
        known = _latest.get(key)
    known = known or _shrink(images, progress)
    with _lock:
        _latest[key] = known
    wanted = np.isin(known.rows, rows)
    return Miniatures(np.searchsorted(rows, known.rows[wanted]), known.pixels[wanted])


def miniature_of(thumbnail: bytes | None) -> np.ndarray | None:
    try:
        return miniature(Image.open(io.BytesIO(thumbnail or b""), formats=["WEBP"]))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _shrink(images: ImageSet, progress: Progress) -> Miniatures:
    pixels = np.zeros((len(images), SIDE, SIDE, 3), np.uint8)

    def fill(row: int) -> bool:
        found = miniature_of(images.thumbnail(row))
        if found is not None:
            pixels[row] = found
        return found is not None

    filled: list[bool] = []
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(images), _AT_ONCE):
            progress("Comparing the pictures", start, len(images))
            filled += pool.map(fill, range(start, min(start + _AT_ONCE, len(images))))
    return Miniatures(np.flatnonzero(filled), pixels[filled])
