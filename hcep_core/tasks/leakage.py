"""Which images are close relatives, and so which test images have in effect been trained on."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
from cachetools import LRUCache
from PIL import Image

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset, join, label_texts
from hcep_core.datasets.groups import Groups, guess_group_column, named_groups, numbered_series
from hcep_core.datasets.splits import is_leaked
from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.vectors import unit_rows
from hcep_core.review.duplicates import MINIATURE_SIZE, Miniatures, copy_pairs, miniature, sequence_links
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import ImageSet, blocks_of, write_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.datasets import EmbeddedDataset

# MERGED A workspace's thumbnails, shrunk for comparing.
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
    pixels = np.zeros((len(images), MINIATURE_SIZE, MINIATURE_SIZE, 3), np.uint8)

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


# MERGED Which images are close relatives, and so which test images have in effect been trained on.
_NEIGHBOURS = 10
_MOST_IN_FULL = 200_000
"""Past this many images, pixels are not compared, and embeddings only along some random directions."""
_DIRECTIONS = 48


def find_groups(sets: Sequence[ImageSet], progress: Progress = silent) -> Groups:
    """Over the images of some sets, one after another: copies, bursts, clips, and what a column or a name groups."""
    dataset = _as_one_dataset(sets)
    groups = named_groups(dataset)
    if len(dataset) < 2:
        return groups
    is_large = len(dataset) > _MOST_IN_FULL
    miniatures = None if is_large else _miniatures(sets, progress)
    progress("Looking for copies and clips", 0, 0)
    x = _unit_embeddings(sets, is_large)
    neighbours = nearest(x, _NEIGHBOURS)
    copies = copy_pairs(neighbours, miniatures)
    groups = groups.joined(copies.same, "copies").joined(copies.near, "near-copies", dataset.labels)
    if not dataset.guesses_groups:
        return groups
    links = sequence_links(x, neighbours, miniatures, numbered_series(dataset.files))
    groups = groups.joined(links.bursts, "bursts", dataset.labels)
    for pairs in (links.shots, links.clips):
        groups = groups.joined(pairs, "consecutive frames", dataset.labels)
    return groups


def _as_one_dataset(sets: Sequence[ImageSet]) -> Dataset:
    whole, *others = (images.as_dataset(np.arange(len(images))) for images in sets)
    for other in others:
        whole = join(whole, other, label_texts(other), other.tree)
    if whole.group is None and whole.guesses_groups:
        return replace(whole, group=guess_group_column(whole.facts, whole.labels.tolist()))
    return whole


def _miniatures(sets: Sequence[ImageSet], progress: Progress) -> Miniatures | None:
    rows = []
    pixels = []
    start = 0
    for images in sets:
        if own := miniatures_of(images, np.arange(len(images)), progress):
            rows.append(start + own.rows)
            pixels.append(own.pixels)
        start += len(images)
    return Miniatures(np.concatenate(rows), np.concatenate(pixels)) if rows else None


def _unit_embeddings(sets: Sequence[ImageSet], projected: bool) -> np.ndarray:
    blocks = (unit_rows(block) for images in sets for block, _ in blocks_of(images.embeddings, np.arange(len(images))))
    if projected:
        random = np.random.default_rng(0).normal(size=(sets[-1].embeddings.shape[1], _DIRECTIONS))
        directions = np.linalg.qr(random)[0].astype(np.float32)
        blocks = (unit_rows(block @ directions) for block in blocks)
    return np.concatenate(list(blocks))


@lru_cache(8)
def _groups_in(*folders: Path) -> np.ndarray:
    """A part's folder never changes."""
    return find_groups([ImageSet(folder) for folder in folders]).numbers


def leaked_among(workspace: Workspace, rows: np.ndarray, images: ImageSet | None = None) -> np.ndarray:
    """(rows,) booleans: which test images have a close relative among those that the workspace trains on.

    The rows are the workspace's own, or those of other ``images``.
    """
    own = workspace.images
    if workspace.labelling.by_names or not len(rows):
        return np.zeros(len(rows), bool)
    if images is None or images is own:
        groups = own.groups
        return is_leaked(_groups_in(own.folder) if groups is None else groups, own.split)[rows]
    split = np.concatenate([np.where(np.isin(own.split, (TEST, UNSPLIT)), UNSPLIT, TRAIN), np.full(len(images), TEST)])
    return is_leaked(_groups_in(own.folder, images.folder), split)[len(own) + rows]


def leaked_in_source(workspace: Workspace, embedded: EmbeddedDataset) -> np.ndarray:
    """The same for all the images of a set that is not stored."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_images(Path(folder), embedded.dataset, embedded.blocks(silent))
        return leaked_among(workspace, np.arange(len(embedded.dataset)), ImageSet(Path(folder)))
