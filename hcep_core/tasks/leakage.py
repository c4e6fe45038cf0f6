"""Which images are close relatives, and so which test images have in effect been trained on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset
from hcep_core.datasets.group_splits import is_leaked
from hcep_core.datasets.groups import Groups, guess_group_column, named_groups, numbered_series
from hcep_core.datasets.joining import join, label_texts
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.review.duplicates import Miniatures, copy_pairs
from hcep_core.review.neighbours import nearest
from hcep_core.review.sequences import sequence_links
from hcep_core.store.images import ImageSet, blocks_of, write_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.ingestion import EmbeddedDataset
from hcep_core.tasks.miniatures import miniatures_of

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
