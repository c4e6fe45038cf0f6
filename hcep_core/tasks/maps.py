"""A workspace's images and nodes laid out in a plane."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcep_core.datasets.dataset import positions
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.store.array_files import read_arrays, write_arrays
from hcep_core.store.drafts import draft_of, exclusive
from hcep_core.store.workspace import Workspace, read_workspace

MAP_IMAGES = 5000


_FEWEST_FOR_UMAP = 30


@dataclass(frozen=True)
class Map:
    """Places (·, 2) of some images and of every node. A group is drawn at the mean of its children."""

    method: str
    rows: np.ndarray
    images: np.ndarray
    nodes: np.ndarray

    def neighbour_agreement(self, tree: Hierarchy, level: int) -> tuple[float, float]:
        """How often a class's nearest class on the map shares its group at a level; and the same when shuffled."""
        places, groups = self.nodes[tree.leaves], tree.at_level(tree.leaves, level)
        sample = np.arange(0, len(places), len(places) // 1000 + 1)
        nearest = np.array([np.argpartition(((places - places[n]) ** 2).sum(1), 1)[1] for n in sample])
        shuffled = np.random.default_rng(0).permutation(groups)
        return float((groups[sample] == groups[nearest]).mean()), float((shuffled[sample] == shuffled[nearest]).mean())


def _points(workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """A sample of image rows; and their unit embeddings, followed by the class prototypes in the fit's order."""
    count, means = workspace.manifest["n_images"], workspace.pursuit.fit.means
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, MAP_IMAGES), replace=False))
    means = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
    return rows, np.concatenate([unit_rows(workspace.images.embeddings[rows]), means]) if count else means


def _principal_plane(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    axes = np.random.default_rng(0).normal(size=(points.shape[1], 8)).astype(np.float32)
    for _ in range(6):  # subspace iteration: two axes are all that is wanted, and at once
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    left, sizes, _ = np.linalg.svd(centred @ axes, full_matrices=False)
    return np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2]


def store_map(name: str, progress: Progress = silent) -> dict[str, Any]:
    """UMAP, which is slow to start and unsafe on threads, so the pages run it as a job."""
    with exclusive(name):
        progress("Laying out the map", 0, 0)
        workspace = read_workspace(name)
        rows, points = _points(workspace)
        if len(points) < _FEWEST_FOR_UMAP:
            return {"warnings": [f"UMAP needs {_FEWEST_FOR_UMAP} points, so the map stays a PCA."]}
        with warnings.catch_warnings(action="ignore"):
            from umap import UMAP

            places = UMAP(metric="cosine", min_dist=0.3, init="pca", random_state=0).fit_transform(points)
        with draft_of(name) as draft:
            arrays = {"rows": rows, "places": np.nan_to_num(places)}
            write_arrays(draft.add("map", workspace.stamp("dataset")) / "map.safetensors", arrays)
            draft.commit(workspace.manifest)
    return {}


def current_map(workspace: Workspace) -> Map:
    """The stored UMAP, or a PCA until there is one."""

    def load() -> Map:
        if stored := workspace.status("map") == "ready":
            with workspace.reading("map") as folder:
                arrays = read_arrays(folder / "map.safetensors")
            rows, places = arrays["rows"], arrays["places"]
        else:
            rows, points = _points(workspace)
            places = _principal_plane(points)
        leaves = places[len(rows) :][np.argsort(positions(workspace.tree, workspace.pursuit.fit.classes))]
        nodes = Dictionary.from_leaves(workspace.tree, leaves).prototypes
        return Map("UMAP" if stored else "PCA", rows, places[: len(rows)], nodes)

    return workspace.remember("map", load)
