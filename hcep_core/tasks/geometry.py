"""A workspace's geometry beside a control with shuffled leaves, and its map in two dimensions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np

from hcep_core.datasets.dataset import positions
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.layout import Placer, fit_umap
from hcep_core.linalg.projections import pca_2d
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import to_unit, unit_rows
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.geometry import Geometry
from hcep_core.pursuit.synthetic import Construction as Construction
from hcep_core.pursuit.synthetic import RecoveryPoint, recover
from hcep_core.runtime.devices import computing_on
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.results import read_map, save_map
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.types import Outcome

_MOST_MAPPED_IMAGES = 5000
_MOST_FITTED = 20_000
_FEWEST_FOR_UMAP = 30
_PLAYGROUND_SAMPLES = 300


Controlled = dict[str, Any]
"""Some measures of the tree, and under ``shuffled`` the same of the control."""


class GeometryReport(TypedDict):
    orthogonality: Controlled
    cones: Controlled
    simplex: Controlled
    dimension: dict[str, int]
    coherence: Controlled
    recovery: dict[str, float]
    sampled: bool
    notes: list[str]
    """Why some measures are None."""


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


def geometries(workspace: Workspace) -> tuple[Geometry, Geometry]:
    """The tree's geometry, and the control with shuffled leaves."""
    workspace.require_classes("no tree to measure")

    def measure() -> tuple[Geometry, Geometry]:
        real = Geometry(workspace.pursuit.dictionary)
        return real, real.shuffled()

    return workspace.remember("geometry", measure)


def _notes_on(tree: Hierarchy) -> list[str]:
    if tree.depth == 1:
        return [
            "The classes are in no groups, so there is no orthogonality, cone or simplex to measure. "
            "Group them on the Hierarchy page, or build again with --hierarchy induce, wordnet or a file."
        ]
    if tree.n_children.max() < 3:
        return ["Every group has two children, which always form a regular simplex, so that is not measured."]
    return []


@lru_cache(64)
def recover_ideal_paths(construction: Construction) -> list[RecoveryPoint]:
    """How much of each path the solvers recover in a made-up ideal tree, by sparsity."""
    return recover(construction, limit=_PLAYGROUND_SAMPLES)


@dataclass(frozen=True)
class Map:
    """Positions in a plane: of some ``rows``' images (n, 2), and of every node (nodes, 2)."""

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


def current_map(workspace: Workspace) -> Map:
    """The stored UMAP, or a PCA until there is one. A group lies at the mean of its children."""

    def lay_out() -> Map:
        if workspace.status("map") == "ready":
            method = "UMAP"
            rows, places = read_map(workspace)
        else:
            method = "PCA"
            rows, points = _points_to_map(
                workspace, sample_of(np.flatnonzero(workspace.leaves >= 0), _MOST_MAPPED_IMAGES)
            )
            places = pca_2d(points)
        leaves = places[len(rows) :][np.argsort(positions(workspace.tree, workspace.pursuit.fit.classes))]
        shown = np.sort(sample_of(np.flatnonzero(workspace.leaves[rows] >= 0), _MOST_MAPPED_IMAGES))
        return Map(method, rows[shown], places[shown], Dictionary.from_leaves(workspace.tree, leaves).prototypes)

    return workspace.remember("map", lay_out)


def store_map(name: str, progress: Progress = silent) -> Outcome:
    """Compute and store the UMAP. Pages do this as a job, since UMAP is slow to start and unsafe on threads."""
    with exclusive(name):
        progress("Laying out the map", 0, 0)
        workspace = read_workspace(name)
        everything = np.arange(len(workspace.images))
        rows, points = _points_to_map(workspace, sample_of(everything, _MOST_FITTED))
        if len(points) < _FEWEST_FOR_UMAP:
            return {"warnings": [f"UMAP needs {_FEWEST_FOR_UMAP} points, so the map stays a PCA."]}
        with computing_on(workspace.device):
            places, classes = np.split(fit_umap(points), [len(rows)])
        save_map(workspace, everything, np.concatenate([place_others(workspace, rows, places, progress), classes]))
    return {}


def place_others(workspace: Workspace, rows: np.ndarray, places: np.ndarray, progress: Progress) -> np.ndarray:
    """The places (n, 2) of all images, from those of some sorted ``rows``."""
    embeddings = workspace.images.embeddings
    everywhere = np.empty((len(workspace.images), 2), np.float32)
    everywhere[rows] = places
    others = np.setdiff1d(np.arange(len(everywhere)), rows)
    if len(others):
        anchors = rows[:: len(rows) // (2 * _MOST_FITTED) + 1]
        place = Placer(unit_rows(embeddings[anchors]), everywhere[anchors])
        for block, own in blocks_of(embeddings, others):
            progress("Placing the other images", int(np.searchsorted(others, own[0])), len(others))
            everywhere[own] = place(unit_rows(block))
    return everywhere


def _points_to_map(workspace: Workspace, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order; and their unit embeddings, followed by the class prototypes in the fit's order."""
    rows = np.sort(rows)
    means = to_unit(workspace.pursuit.fit.means)
    if not len(rows):
        return rows, means
    return rows, np.concatenate([unit_rows(workspace.images.embeddings[rows]), means])
