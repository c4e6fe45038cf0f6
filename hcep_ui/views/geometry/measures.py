"""The Geometry page: cones, orthogonality and simplices, each beside its shuffled control."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import histograms, line_figure
from hcep_core.figures.geometry import cone_3d, cone_figure, cone_overview
from hcep_core.tasks.hierarchy.describe import node_exemplars
from hcep_core.tasks.types import Geometry, Recovery, Workspace
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.widgets import (
    chart,
    choice,
    data_table,
    image_tile,
    lead,
    navigate,
    node_link,
    panel,
    svg_download,
)

# MERGED Words for how a measure compares with its shuffled control.
_FEWEST_CLASSES = 10
"""Fewer have so few arrangements that a shuffle may be as good as the tree by luck."""


def against_chance(real: float, control: float, n_classes: int) -> Markup:
    """For a measure on which less is better."""
    if real < 0.8 * control:
        return tag("b", "clearly better than chance")
    if control <= 0 or n_classes < _FEWEST_CLASSES:
        return tag("b", "too small a tree to tell")
    if real < 0.97 * control:
        return tag("b", "a little better than chance")
    return tag("b", "no better than chance")


# MERGED The Geometry page: whether each subtree keeps to a cone of its own.
_TYPICAL_INTRUSION = 0.03
_MOST_INTRUDERS = 12
_ALLOWED = "most that Proposition 3.2 allows"


def draw_cones(workspace: Workspace, real: Geometry, control: Geometry) -> None:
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


# MERGED The Geometry page: whether each step is orthogonal to its parent.
def draw_orthogonality(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    ours = np.abs(real.parent_cosines).mean()
    chance = np.abs(control.parent_cosines).mean()
    lead(
        f"A step's mean absolute cosine with its parent is {ours:.3f}, against {chance:.3f} with shuffled leaves: ",
        against_chance(ours, chance, len(real.tree.leaves)),
        ".",
    )
    cosines = {"this tree": real.parent_cosines, "shuffled": control.parent_cosines, "non-parents": real.other_cosines}
    depths = real.tree.depths[real.children]
    left, right = st.columns([3, 2])
    with right:
        _draw_means(cosines, depths)
    with left:
        _draw_spread(cosines, depths)
    st.caption(
        "A parent is the mean of its children, so the signed mean is near zero for any tree. The spread is what tells."
    )


def _draw_means(cosines: Mapping[str, np.ndarray], depths: np.ndarray) -> None:
    levels = np.unique(depths).tolist()
    lines = {}
    for name, values in cosines.items():
        lines[name] = [(level, float(np.abs(values[depths == level]).mean())) for level in levels]
    chart(line_figure(lines, "level", "mean absolute cosine", order=("this tree", "non-parents")), "by-level")


def _draw_spread(cosines: Mapping[str, np.ndarray], depths: np.ndarray) -> None:
    above_menu = st.container()
    levels = {"all": "All levels"} | {str(depth): f"Level {depth}" for depth in np.unique(depths)}
    level = choice("Level", levels, "depth", menu=True, width=200)
    if level != "all":
        cosines = {name: values[depths == int(level)] for name, values in cosines.items()}
    with above_menu:
        chart(histograms(cosines, "cos(child − parent, parent)"), "cosines")


# MERGED The Geometry page: whether children form a regular simplex, and whether paths can be recovered.
def draw_simplex(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    if np.isnan(real.irregularities).all():
        lead("Every group has two children, and two points are always a regular simplex.")
        (beside,) = st.columns(1)
    else:
        _summarise(real, control)
        left, beside = st.columns(2)
        samples = {"this tree": real.irregularities, "shuffled": control.irregularities}
        with left:
            chart(histograms(samples, "distance of a node's children from a regular simplex"), "simplex")

    recovery, shuffled = workspace.remember("recovery", lambda: (real.recovery(), control.recovery()))
    with beside:
        _draw_recovery(recovery, shuffled)
    data_table("recovery", _coherence_rows(workspace, real, control) + _recovery_rows(recovery, shuffled))

    needed = real.dimension_needed()
    width = workspace.pursuit.width
    st.caption(
        f"Depth plus branching asks for {needed} dimensions and there are {width}, so the depth-dimension condition "
        f"{'holds' if width >= needed else 'fails'}. Recovery is measured on {len(recovery['flat'])} paths. "
        "Two lone siblings' atoms are exact negatives, which alone makes the coherence and the coefficient at least 1."
    )


def _summarise(real: Geometry, control: Geometry) -> None:
    ours = np.nanmean(real.irregularities)
    chance = np.nanmean(control.irregularities)
    lead(
        f"Children's cosines miss a regular simplex's by {ours:.2f}, against {chance:.2f} with shuffled leaves: ",
        against_chance(ours, chance, len(real.tree.leaves)),
        ".",
    )


def _draw_recovery(ours: Recovery, shuffled: Recovery) -> None:
    samples = {
        "within the subtree": ours["restricted"],
        "the same, shuffled": shuffled["restricted"],
        "all atoms": ours["flat"],
    }
    chart(histograms(samples, "exact recovery coefficient of a path (under 1 guarantees it)"), "recovery")


def _coherence_rows(workspace: Workspace, real: Geometry, control: Geometry) -> list[dict[str, object]]:
    ours, shuffled = workspace.remember("coherence", lambda: (real.coherence(), control.coherence()))
    return [
        _row("Largest cosine of two atoms (coherence)", ours["largest"], shuffled["largest"]),
        _row("An atom's largest cosine, on average", ours["typical"], shuffled["typical"]),
    ]


def _recovery_rows(ours: Recovery, shuffled: Recovery) -> list[dict[str, object]]:
    def medians(among: str, real: np.ndarray, control: np.ndarray) -> dict[str, object]:
        return _row(f"Median recovery coefficient, {among}", float(np.median(real)), float(np.median(control)))

    return [
        medians("all atoms", ours["flat"], shuffled["flat"]),
        medians("within the subtree", ours["restricted"], shuffled["restricted"]),
    ]


def _row(measure: str, ours: float, shuffled: float) -> dict[str, object]:
    return {"measure": measure, "this tree": ours, "shuffled": shuffled}
