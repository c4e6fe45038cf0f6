"""A workspace's geometry, beside its shuffled control."""

from typing import TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.geometry import Coherence, ConeSummary, Geometry, Orthogonality, SimplexSummary
from hcep_core.store.workspace import Workspace, read_workspace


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
