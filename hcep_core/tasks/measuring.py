"""A workspace's geometry, beside its shuffled control."""

from typing import Any

import numpy as np

from hcep_core.pursuit.geometry import Geometry
from hcep_core.store.workspace import Workspace, read_workspace


def geometries(workspace: Workspace) -> tuple[Geometry, Geometry]:
    """The real one, and the control with shuffled leaves."""

    def measure() -> tuple[Geometry, Geometry]:
        real = Geometry(workspace.pursuit.dictionary)
        return real, real.shuffled()

    return workspace.remember("geometry", measure)


def measure_geometry(workspace: str) -> dict[str, Any]:
    """Orthogonality, cones and simplex regularity, each beside its ``shuffled`` control, as ``hcep geometry`` gives."""
    opened = read_workspace(workspace)
    real, control = geometries(opened)
    shuffled, recovery = control.summary(), real.recovery()
    return {key: values | {"shuffled": shuffled[key]} for key, values in real.summary().items()} | {
        "dimension": {"needed": real.dimension_needed(), "present": opened.pursuit.width},
        "coherence": real.coherence() | {"shuffled": control.coherence()},
        "recovery": {key: float(np.median(values)) for key, values in recovery.items()},
        "sampled": real.sampled,
    }
