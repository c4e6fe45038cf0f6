"""A workspace's geometry beside its shuffled control, and its map in two dimensions."""

import warnings
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from hcep_core.datasets.dataset import positions
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.projections import pca_2d
from hcep_core.linalg.vectors import to_unit, unit_rows
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.geometry import Coherence, ConeSummary, Geometry, Orthogonality, SimplexSummary
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.results import read_map, save_map
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.types import Outcome

# MERGED Embeddings laid out in a plane.
FEWEST_FOR_UMAP = 30


@dataclass(frozen=True)
class Map:
    """Places (·, 2) of some images and of every node. A group is drawn at the mean of its children."""

    method: str
    rows: np.ndarray
    images: np.ndarray
    nodes: np.ndarray

    def neighbour_agreement(self, tree: Hierarchy, level: int) -> tuple[float, float]:
        """How often a class's nearest class on the map shares its group at a level; and the same when shuffled."""
        places = self.nodes[tree.leaves]
        groups = tree.at_level(tree.leaves, level)
        sample = np.arange(0, len(places), len(places) // 1000 + 1)
        nearest = np.array([np.argpartition(((places - places[n]) ** 2).sum(1), 1)[1] for n in sample])
        shuffled = np.random.default_rng(0).permutation(groups)
        return float((groups[sample] == groups[nearest]).mean()), float((shuffled[sample] == shuffled[nearest]).mean())


def umap_2d(points: np.ndarray) -> np.ndarray:
    """(n, 2). UMAP is slow to start and unsafe on threads."""
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        return np.nan_to_num(UMAP(metric="cosine", min_dist=0.3, init="pca", random_state=0).fit_transform(points))


# MERGED Mapping a workspace's images and nodes.
MAP_IMAGES = 5000


def _points(workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """A sample of image rows; and their unit embeddings, followed by the class prototypes in the fit's order."""
    labelled = np.flatnonzero(workspace.leaves >= 0)
    rows = np.sort(np.random.default_rng(0).choice(labelled, min(len(labelled), MAP_IMAGES), replace=False))
    means = workspace.pursuit.fit.means
    means = to_unit(means)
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
        save_map(workspace, rows, umap_2d(points))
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
        places = pca_2d(points)
    leaves = places[len(rows) :][np.argsort(positions(workspace.tree, workspace.pursuit.fit.classes))]
    return Map(method, rows, places[: len(rows)], Dictionary.from_leaves(workspace.tree, leaves).prototypes)


# MERGED A workspace's geometry, beside its shuffled control.
class ControlledOrthogonality(Orthogonality):
    shuffled: Orthogonality


class ControlledCones(ConeSummary):
    shuffled: ConeSummary


class ControlledSimplex(SimplexSummary):
    shuffled: SimplexSummary


class ControlledCoherence(Coherence):
    shuffled: Coherence


class GeometryReport(TypedDict):
    orthogonality: ControlledOrthogonality
    cones: ControlledCones
    simplex: ControlledSimplex
    dimension: dict[str, int]
    coherence: ControlledCoherence
    recovery: dict[str, float]
    sampled: bool
    notes: list[str]
    """Why some measures are None."""


def geometries(workspace: Workspace) -> tuple[Geometry, Geometry]:
    """The real one, and the control with shuffled leaves."""
    workspace.require_classes("no tree to measure")

    def measure() -> tuple[Geometry, Geometry]:
        real = Geometry(workspace.pursuit.dictionary)
        return real, real.shuffled()

    return workspace.remember("geometry", measure)


def measure_geometry(workspace: str) -> GeometryReport:
    """Orthogonality, cones and simplex regularity, each beside its ``shuffled`` control, as ``hcep geometry`` gives."""
    opened = read_workspace(workspace)
    real, control = geometries(opened)
    ours = real.summary()
    shuffled = control.summary()
    recovery = real.recovery()
    return GeometryReport(
        orthogonality={**ours["orthogonality"], "shuffled": shuffled["orthogonality"]},
        cones={**ours["cones"], "shuffled": shuffled["cones"]},
        simplex={**ours["simplex"], "shuffled": shuffled["simplex"]},
        dimension={"needed": real.dimension_needed(), "present": opened.pursuit.width},
        coherence={**real.coherence(), "shuffled": control.coherence()},
        recovery={"flat": float(np.median(recovery["flat"])), "restricted": float(np.median(recovery["restricted"]))},
        sampled=real.sampled,
        notes=_notes_on(opened.tree),
    )


def _notes_on(tree: Hierarchy) -> list[str]:
    if tree.depth == 1:
        return [
            "The classes are in no groups, so there is no orthogonality, cone or simplex to measure. "
            "Group them on the Hierarchy page, or build again with --hierarchy induce, wordnet or a file."
        ]
    if tree.n_children.max() < 3:
        return ["Every group has two children, which always form a regular simplex, so that is not measured."]
    return []
