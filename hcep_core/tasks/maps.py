"""Mapping a workspace's images and nodes."""

import numpy as np

from hcep_core.datasets.dataset import positions
from hcep_core.planes import principal_plane
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.maps import FEWEST_FOR_UMAP, Map, umap_plane
from hcep_core.store.locks import exclusive
from hcep_core.store.parts.map import read_map, save_map
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.outcome import Outcome

MAP_IMAGES = 5000


def _points(workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """A sample of image rows; and their unit embeddings, followed by the class prototypes in the fit's order."""
    labelled = np.flatnonzero(workspace.leaves >= 0)
    rows = np.sort(np.random.default_rng(0).choice(labelled, min(len(labelled), MAP_IMAGES), replace=False))
    means = workspace.pursuit.fit.means
    means = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
    if not len(rows):
        return rows, means
    return rows, np.concatenate([unit_rows(workspace.images.embeddings[rows]), means])


def store_map(name: str, progress: Progress = silent) -> Outcome:
    """Compute and keep the UMAP, which the pages do as a job."""
    with exclusive(name):
        progress("Laying out the map", 0, 0)
        workspace = read_workspace(name)
        rows, points = _points(workspace)
        if len(points) < FEWEST_FOR_UMAP:
            return {"warnings": [f"UMAP needs {FEWEST_FOR_UMAP} points, so the map stays a PCA."]}
        save_map(workspace, rows, umap_plane(points))
    return {}


def current_map(workspace: Workspace) -> Map:
    """The stored UMAP, or a PCA until there is one."""
    return workspace.remember("map", lambda: _lay_out(workspace))


def _lay_out(workspace: Workspace) -> Map:
    if workspace.status("map") == "ready":
        method = "UMAP"
        rows, places = read_map(workspace)
    else:
        method = "PCA"
        rows, points = _points(workspace)
        places = principal_plane(points)
    leaves = places[len(rows) :][np.argsort(positions(workspace.tree, workspace.pursuit.fit.classes))]
    return Map(method, rows, places[: len(rows)], Dictionary.from_leaves(workspace.tree, leaves).prototypes)
