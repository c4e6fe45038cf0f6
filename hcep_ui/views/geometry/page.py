"""The Geometry page."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from hcep_core.pursuit.geometry import Geometry
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.measuring import geometries
from hcep_ui.components.job_status import job_button
from hcep_ui.components.widgets import lead, views
from hcep_ui.views.geometry import cones, orthogonality, playground, simplex, worst_placed
from hcep_ui.views.geometry.map import draw_map


def draw(workspace: Workspace) -> None:
    views(
        {
            "Orthogonality": partial(_measured, orthogonality.draw, workspace),
            "Cones": partial(_measured, cones.draw, workspace),
            "Simplex and recovery": partial(_measured, simplex.draw, workspace),
            "Worst placed": partial(_measured, worst_placed.draw, workspace),
            "Map": partial(draw_map, workspace),
            "Playground": playground.draw,
        }
    )


def _measured(view: Callable[[Workspace, Geometry, Geometry], None], workspace: Workspace) -> None:
    """Draw a view of the real geometry and its shuffled control, if the tree has groups to measure."""
    real, control = geometries(workspace)
    if not len(real.groups):
        lead("This tree is flat: it has no groups whose shape could be measured.")
        if len(workspace.tree.leaves) > 3:  # induction leaves fewer classes flat
            job_button("Induce a tree from how the classes look", workspace.name, "rearrange", source="induce")
        return
    view(workspace, real, control)
    if real.sampled:
        st.caption(f"The tree is large, so cones and simplices are measured on a sample of {len(real.groups)} groups.")
