"""The Geometry page: whether each subtree keeps to a cone of its own."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.cones import cone_figure
from hcep_core.figures.curves import line_figure
from hcep_core.pursuit.geometry import Geometry
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.browsing import node_exemplars
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.widgets import chart, choice, data_table, image_tile, lead, navigate, node_link, panel
from hcep_ui.figures.cones import cone_3d, cone_overview
from hcep_ui.views.geometry.verdict import against_chance

_TYPICAL_INTRUSION = 0.03
_MOST_INTRUDERS = 12
_ALLOWED = "most that Proposition 3.2 allows"


def draw(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    ours = real.intrusions.mean()
    chance = control.intrusions.mean()
    lead(
        f"A cone holds {ours:.1%} of the nodes that are not its descendants, "
        f"against {chance:.1%} with shuffled leaves: ",
        against_chance(ours, chance, len(real.tree.leaves)),
        f". {(real.margins > 0).mean():.0%} of cones are clear of their siblings'.",
    )

    def open_first(nodes: list[int]) -> None:
        navigate({"node": real.tree.ids[int(nodes[0])]})

    left, right = st.columns(2)
    with right:
        node = _choose_node(real)
        chart(cone_3d(real, node), "cone")
        svg_download("cone", partial(cone_figure, real, node))
    with left:
        chart(cone_overview(real, control, node), "cones", open_first)
    _draw_intruders(workspace, real, node)

    left, right = st.columns([2, 3])
    with left:
        _draw_schedule(real, control)
    with right:
        _draw_table(real, control)


def _choose_node(real: Geometry) -> int:
    tree = real.tree
    groups = {tree.ids[node]: tree.titles[node] for node in real.groups}
    typical = real.groups[np.argmin(np.abs(real.intrusions - _TYPICAL_INTRUSION))]
    chosen = choice("Node", groups, "node", menu=True, default=tree.ids[typical], label_visibility="collapsed")
    return tree.index[chosen]


def _draw_intruders(workspace: Workspace, real: Geometry, node: int) -> None:
    cone = real.cone(node)
    summary = tag(
        "p",
        node_link(workspace, node),
        f" has a half-angle of {cone.half_angle:.1f}° and {counted(len(cone.intruders), 'intruder')}. ",
        tag("span.quiet", "Angles from its axis are true; bearings around it are approximate. Intruders are orange."),
    )
    shown = cone.intruders[:_MOST_INTRUDERS].tolist()
    panel("intruders", summary, tag(".gallery", (_intruder(workspace, other, cone.angles[other]) for other in shown)))


def _intruder(workspace: Workspace, node: int, angle: float) -> Markup:
    label = f"{workspace.tree.names[node]} {angle:.0f}°"
    send = {"page": "Hierarchy", "node": workspace.tree.ids[node]}
    rows = node_exemplars(workspace, node, 1) if workspace.manifest["n_images"] else []
    if rows:
        return image_tile(workspace.images, rows[0], 84, label, send=send)
    return tag("button.chip", label, send=send)


def _draw_schedule(real: Geometry, control: Geometry) -> None:
    schedule = real.schedule()
    lines = {
        "this tree": [(row["level"], row["half_angle"]) for row in schedule],
        _ALLOWED: [(row["level"], row["allowed"]) for row in schedule],
        "shuffled": [(row["level"], row["half_angle"]) for row in control.schedule()],
    }
    chart(line_figure(lines, "level", "half-angle"), "schedule")


def _draw_table(real: Geometry, control: Geometry) -> None:
    rows = [
        {
            "node": real.tree.titles[node],
            "half-angle": float(real.half_angles[number]),
            "inside": float(real.intrusions[number]),
            "violation": float(real.violations[number]),
            "margin": float(real.margins[number]),
        }
        for number, node in enumerate(real.groups)
    ]
    title = f"All cones: mean violation {real.violations.mean():.2f}°, shuffled {control.violations.mean():.2f}°"
    with st.expander(title):
        data_table("cones", rows)
