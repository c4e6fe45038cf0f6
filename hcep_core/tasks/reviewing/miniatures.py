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
from hcep_core.store.workspace import Workspace

_AT_ONCE = 512
# They take most of a review's time, and no edit of labels changes them.
_latest: LRUCache[str, Miniatures] = LRUCache(1)
_lock = Lock()


def miniatures_of(workspace: Workspace, rows: np.ndarray, progress: Progress) -> Miniatures | None:
    """Numbered among ``rows``. Drawn images have none: each is made anew from a seed, which is slow."""
    images = workspace.images
    if images.facts["renderer"] or not images.has_thumbnails:
        return None
    key = workspace.manifest["parts"]["dataset"]["folder"]
    with _lock:
        known = _latest.get(key)
    known = known or _shrink(images, progress)
    with _lock:
        _latest[key] = known
    wanted = np.isin(known.rows, rows)
    return Miniatures(np.searchsorted(rows, known.rows[wanted]), known.pixels[wanted])


def _shrink(images: ImageSet, progress: Progress) -> Miniatures:
    pixels = np.zeros((len(images), SIDE, SIDE, 3), np.uint8)

    def fill(row: int) -> bool:
        try:
            pixels[row] = miniature(Image.open(io.BytesIO(images.thumbnail(row) or b""), formats=["WEBP"]))
        except (OSError, ValueError, Image.DecompressionBombError):
            return False
        return True

    filled: list[bool] = []
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(images), _AT_ONCE):
            progress("Comparing the pictures", start, len(images))
            filled += pool.map(fill, range(start, min(start + _AT_ONCE, len(images))))
    return Miniatures(np.flatnonzero(filled), pixels[filled])
