"""Showing a node by its images."""

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.exemplars import most_typical
from hcep_core.store.images import ImageSet, blocks_of
from hcep_core.store.workspace import Workspace

_MOST_COMPARED = 2000


def node_exemplars(workspace: Workspace, node: int, count: int = 8) -> list[int]:
    """The rows of the most typical images under a node."""
    rows = np.flatnonzero(workspace.images_in(workspace.tree.subtree(node)))
    rows = rows[:: len(rows) // _MOST_COMPARED + 1]
    if not len(rows):
        return []
    x = np.asarray(workspace.images.embeddings[rows], np.float32)
    return rows[most_typical(workspace.pursuit.dictionary, node, x, workspace.leaves[rows], count)].tolist()


def sample_rows(images: ImageSet, count: int = 6) -> list[int]:
    """A few to try, from the test images if there are any."""
    rows = np.flatnonzero(images.split == TEST)
    if not len(rows):
        rows = np.arange(len(images))
    return np.random.default_rng(0).permutation(rows)[:count].tolist()


def nearest_images(workspace: Workspace, leaf: int, embedding: np.ndarray, count: int) -> list[int]:
    """The rows of a class's training images that are most like an embedding."""
    if not workspace.manifest["n_images"]:
        return []
    images = workspace.images
    rows = np.flatnonzero((workspace.leaves == leaf) & (images.split != TEST))
    likeness = [unit_rows(block) @ embedding for block, _ in blocks_of(images.embeddings, rows)]
    return rows[np.argsort(-np.concatenate(likeness))[:count]].tolist() if likeness else []
