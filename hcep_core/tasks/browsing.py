"""Showing a node by its images."""

import numpy as np

from hcep_core.pursuit.exemplars import most_typical
from hcep_core.store.workspace import Workspace

_MOST_COMPARED = 2000


def node_exemplars(workspace: Workspace, node: int, count: int = 8) -> list[int]:
    """The rows of the most typical images under a node."""
    rows = np.flatnonzero(workspace.tree.subtree(node)[workspace.leaves])
    rows = rows[:: len(rows) // _MOST_COMPARED + 1]
    if not len(rows):
        return []
    x = np.asarray(workspace.images.embeddings[rows], np.float32)
    return rows[most_typical(workspace.pursuit.dictionary, node, x, workspace.leaves[rows], count)].tolist()
