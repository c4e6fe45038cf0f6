"""Groups of near-identical images, and the test images that are leaked because training has one of their group."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset, join, label_texts
from hcep_core.datasets.groups import Groups, guess_group_column, named_groups, numbered_series
from hcep_core.datasets.splits import is_leaked
from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.vectors import batches, unit_rows
from hcep_core.review.duplicates import MINIATURE_SIZE, Miniatures, copy_pairs, miniature, sequence_links
from hcep_core.runtime.devices import computing_on
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import ImageSet, blocks_of, write_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.datasets import EmbeddedDataset

_NEIGHBOURS = 10
_MOST_IN_FULL = 200_000
"""Past this many images, pixels are not compared, and embeddings only along some random directions."""
_DIRECTIONS = 48
_THUMBNAILS_AT_ONCE = 512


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


@lru_cache(8)
def _groups_in(*folders: Path) -> np.ndarray:
    """(n,) group numbers. They can be cached, as a stored folder never changes."""
    return find_groups([ImageSet(folder) for folder in folders]).numbers


def find_groups(sets: Sequence[ImageSet], device: str = "cpu", progress: Progress = silent) -> Groups:
    """Group the images of some sets, numbered in turn: copies, bursts, clips, and what a column or file name joins."""
    dataset = _as_one_dataset(sets)
    groups = named_groups(dataset)
    if len(dataset) < 2:
        return groups
    is_large = len(dataset) > _MOST_IN_FULL
    miniatures = None if is_large else _miniatures(sets, progress)
    progress("Looking for copies and clips", 0, 0)
    x = _unit_embeddings(sets, is_large)
    with computing_on(device):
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


def miniatures_of(images: ImageSet, rows: np.ndarray, progress: Progress) -> Miniatures | None:
    """The thumbnails of ``rows``, shrunk for comparing. Generated images have none, as each is slow to draw again."""
    if images.facts["renderer"] or not images.stores_thumbnails:
        return None
    known = _all_miniatures(images, progress)
    wanted = np.isin(known.rows, rows)
    return Miniatures(np.searchsorted(rows, known.rows[wanted]), known.pixels[wanted])


def miniature_of(thumbnail: bytes | None) -> np.ndarray | None:
    try:
        return miniature(Image.open(io.BytesIO(thumbnail or b""), formats=["WEBP"]))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


@cached(LRUCache(2), key=lambda images, _: images.folder.name, lock=Lock())
def _all_miniatures(images: ImageSet, progress: Progress) -> Miniatures:
    """Cached, as they take most of a review's time, and no edit of labels changes them."""
    pixels = np.zeros((len(images), MINIATURE_SIZE, MINIATURE_SIZE, 3), np.uint8)

    def fill(row: int) -> bool:
        found = miniature_of(images.thumbnail(row))
        if found is not None:
            pixels[row] = found
        return found is not None

    filled: list[bool] = []
    with ThreadPoolExecutor(4) as pool:
        for batch in batches(len(images), _THUMBNAILS_AT_ONCE):
            progress("Comparing the pictures", batch.start, len(images))
            filled += pool.map(fill, range(batch.start, batch.stop))
    return Miniatures(np.flatnonzero(filled), pixels[filled])
