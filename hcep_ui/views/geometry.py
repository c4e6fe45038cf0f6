"""The Geometry page: each measure of the tree beside a control with shuffled leaves, the map, and a playground."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import histograms, line_figure, method_lines
from hcep_core.figures.geometry import cone_3d, cone_figure, cone_overview, embedding_map
from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.geometry import Construction, current_map, geometries, recover_ideal_paths
from hcep_core.tasks.hierarchy.describe import node_exemplars
from hcep_core.tasks.types import Geometry, Hierarchy, Misplaced, Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, markdown, tag
from hcep_ui.components.uploads import held_in_memory, hold_in_memory
from hcep_ui.components.widgets import (
    chart,
    choice,
    data_table,
    download,
    evenly,
    gallery,
    image_tile,
    lead,
    level_menu,
    navigate,
    node_link,
    panel,
    slider,
    svg_download,
    views,
)

_FEWEST_CLASSES = 10
"""Fewer have so few arrangements that a shuffle may be as good as the tree by luck."""
_TYPICAL_INTRUSION = 0.03
_MOST_INTRUDERS = 12
_MOST_MISPLACED = 50
_MOST_SELECTED_NODES = 40
_MOST_SELECTED_IMAGES = 36
_DECAYS = [hundredths / 100 for hundredths in range(10, 101)]
_TURNS: dict[Literal["svd", "random"], str] = {"svd": "As constructed", "random": "Turned at random"}
_NOISES = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)


def draw(workspace: Workspace) -> None:
    views(
        {
            "Orthogonality": partial(_measured, _draw_orthogonality, workspace),
            "Cones": partial(_measured, _draw_cones, workspace),
            "Simplex and recovery": partial(_measured, _draw_simplex, workspace),
            "Worst placed": partial(_measured, _draw_worst_placed, workspace),
            "Map": partial(_draw_map, workspace),
            "Playground": _draw_playground,
        }
    )


def _measured(view: Callable[[Workspace, Geometry, Geometry], None], workspace: Workspace) -> None:
    """Draw a view of the real geometry and its control, if the tree has groups to measure."""
    real, control = geometries(workspace)
    if not len(real.groups):
        lead("This tree is flat: it has no groups whose shape could be measured.")
        if len(workspace.tree.leaves) > 3:  # induction leaves fewer classes flat
            job_button("Induce a tree from how the classes look", workspace.name, "rearrange", source="induce")
        return
    view(workspace, real, control)
    if real.sampled:
        st.caption(f"The tree is large, so cones and simplices are measured on a sample of {len(real.groups)} groups.")


def _against_control(tree: Hierarchy, real: float, control: float, number_format: str) -> Markup:
    """The end of a sentence about a measure on which less is better."""
    if real < 0.8 * control:
        verdict = "clearly better than chance"
    elif control <= 0 or len(tree.leaves) < _FEWEST_CLASSES:
        verdict = "too small a tree to tell"
    elif real < 0.97 * control:
        verdict = "a little better than chance"
    else:
        verdict = "no better than chance"
    return join(f", against {control:{number_format}} with shuffled leaves: ", tag("b", verdict), ".")


def _draw_orthogonality(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    mean = np.abs(real.parent_cosines).mean()
    lead(
        f"A step's mean absolute cosine with its parent is {mean:.3f}",
        _against_control(real.tree, mean, np.abs(control.parent_cosines).mean(), ".3f"),
    )
    cosines = {"this tree": real.parent_cosines, "shuffled": control.parent_cosines, "non-parents": real.other_cosines}
    depths = real.tree.depths[real.children]
    levels = np.unique(depths).tolist()
    left, right = st.columns([3, 2])
    with right:
        lines = {}
        for name, values in cosines.items():
            lines[name] = [(level, float(np.abs(values[depths == level]).mean())) for level in levels]
        chart(line_figure(lines, "level", "mean absolute cosine", order=("this tree", "non-parents")), "by-level")
    with left:
        above_menu = st.container()
        options = {"all": "All levels"} | {str(level): f"Level {level}" for level in levels}
        chosen = choice("Level", options, "depth", menu=True, width=200)
    if chosen != "all":
        cosines = {name: values[depths == int(chosen)] for name, values in cosines.items()}
    with above_menu:
        chart(histograms(cosines, "cos(child − parent, parent)"), "cosines")
    st.caption(
        "The method assumes that each step is orthogonal to its parent. A parent is the mean of its children, "
        "so the signed mean is near zero for any tree: look at the spread."
    )


def _draw_cones(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree = real.tree
    lead(
        f"A cone holds {real.intrusions.mean():.1%} of the nodes that are not its descendants",
        _against_control(tree, real.intrusions.mean(), control.intrusions.mean(), ".1%"),
        f" {(real.margins > 0).mean():.0%} of cones overlap no sibling's cone.",
    )
    groups = {tree.ids[node]: tree.titles[node] for node in real.groups}
    typical = tree.ids[real.groups[np.argmin(np.abs(real.intrusions - _TYPICAL_INTRUSION))]]
    left, right = st.columns(2)
    with right:
        node = tree.index[choice("Node", groups, "node", menu=True, default=typical, label_visibility="collapsed")]
        chart(cone_3d(real, node), "cone")
        svg_download("cone", partial(cone_figure, real, node))
    with left:
        chart(cone_overview(real, control, node), "cones", lambda nodes: navigate({"node": tree.ids[int(nodes[0])]}))
    _draw_intruders(workspace, real, node)

    left, right = st.columns([2, 3])
    schedule = real.schedule()
    lines = {
        "this tree": [(row["level"], row["half_angle"]) for row in schedule],
        "most that Proposition 3.2 allows": [(row["level"], row["allowed"]) for row in schedule],
        "shuffled": [(row["level"], row["half_angle"]) for row in control.schedule()],
    }
    with left:
        chart(line_figure(lines, "level", "half-angle"), "schedule")
    title = f"All cones: mean violation {real.violations.mean():.2f}°, shuffled {control.violations.mean():.2f}°"
    with right, st.expander(title):
        data_table("cones", [_cone_row(real, number) for number in range(len(real.groups))])


def _cone_row(real: Geometry, number: int) -> dict[str, object]:
    return {
        "node": real.tree.titles[real.groups[number]],
        "half-angle": float(real.half_angles[number]),
        "inside": float(real.intrusions[number]),
        "violation": float(real.violations[number]),
        "margin": float(real.margins[number]),
    }


def _draw_intruders(workspace: Workspace, real: Geometry, node: int) -> None:
    cone = real.cone(node)
    summary = tag(
        "p",
        node_link(workspace, node),
        f" has a half-angle of {cone.half_angle:.1f}° and {counted(len(cone.intruders), 'intruder')}. ",
        tag("span.quiet", "Intruders, in orange, are unrelated nodes inside its cone. "),
        tag("span.quiet", "Angles from its axis are true; directions around it are approximate."),
    )
    tiles = []
    for intruder in cone.intruders[:_MOST_INTRUDERS].tolist():
        label = f"{real.tree.names[intruder]} {cone.angles[intruder]:.0f}°"
        link = {"page": "Hierarchy", "node": real.tree.ids[intruder]}
        if rows := node_exemplars(workspace, intruder, 1):
            tiles.append(image_tile(workspace.images, rows[0], 84, label, send=link))
        else:
            tiles.append(tag("button.chip", label, send=link))
    panel("intruders", summary, tag(".gallery", tiles))


def _draw_simplex(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    if np.isnan(real.irregularities).all():
        lead("Every group has two children, and two points are always a regular simplex.")
        (right,) = st.columns(1)
    else:
        mean = np.nanmean(real.irregularities)
        lead(
            f"Children's cosines miss a regular simplex's by {mean:.2f}",
            _against_control(real.tree, mean, np.nanmean(control.irregularities), ".2f"),
        )
        left, right = st.columns(2)
        samples = {"this tree": real.irregularities, "shuffled": control.irregularities}
        with left:
            chart(histograms(samples, "distance of a node's children from a regular simplex"), "simplex")

    recovery, shuffled = workspace.remember("recovery", lambda: (real.recovery(), control.recovery()))
    samples = {
        "within the subtree": recovery["restricted"],
        "the same, shuffled": shuffled["restricted"],
        "all atoms": recovery["flat"],
    }
    with right:
        chart(histograms(samples, "exact recovery coefficient of a path (under 1 guarantees it)"), "recovery")

    coherences = workspace.remember("coherence", lambda: (real.coherence(), control.coherence()))
    recoveries = (recovery, shuffled)
    measures = {
        "Largest cosine of two atoms (coherence)": [each["largest"] for each in coherences],
        "An atom's largest cosine, on average": [each["typical"] for each in coherences],
        "Median recovery coefficient, all atoms": [np.median(each["flat"]) for each in recoveries],
        "Median recovery coefficient, within the subtree": [np.median(each["restricted"]) for each in recoveries],
    }
    rows = [{"measure": name, "this tree": float(a), "shuffled": float(b)} for name, (a, b) in measures.items()]
    data_table("recovery", rows)

    needed = real.dimension_needed()
    width = workspace.pursuit.width
    st.caption(
        f"Depth plus branching asks for {needed} dimensions and there are {width}, so the depth-dimension condition "
        f"{'holds' if width >= needed else 'fails'}. Recovery is measured on {len(recovery['flat'])} paths. "
        "The atoms of a pair of siblings are exact negatives, which alone makes both measures at least 1."
    )


def _draw_worst_placed(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree = real.tree
    worst, shuffled = workspace.remember("worst", lambda: [each.worst_placed(len(tree)) for each in (real, control)])
    lead(
        tag("b", f"{len(worst):,} of {len(real.children):,} nodes"),
        " lie nearer to an unrelated group than to their own siblings, ",
        f"against {len(shuffled):,} with shuffled leaves.",
    )

    def row(misplaced: Misplaced, name: Callable[[int], str]) -> dict[str, object]:
        return {
            "node": name(misplaced["node"]),
            "filed under": name(int(tree.parents[misplaced["node"]])),
            "nearer to": name(misplaced["nearer"]),
            "by degrees": misplaced["gap"],
        }

    listed = worst[:_MOST_MISPLACED]
    as_text = [row(misplaced, tree.titles.__getitem__) for misplaced in listed]
    as_links = [row(misplaced, partial(node_link, workspace)) for misplaced in listed]
    data_table("worst-placed", as_text, as_links)


def _draw_map(workspace: Workspace) -> None:
    tree = workspace.tree
    layout = current_map(workspace)
    top = st.container()
    level = level_menu("Colour by", tree, _first_varied_level(tree))
    finding = "diamonds are prototypes and dots are images"
    if level < tree.depth:
        real, shuffled = workspace.remember(("neighbours", level), lambda: layout.neighbour_agreement(tree, level))
        finding = (
            f"{real:.0%} of classes have their nearest class in their own level-{level} group, "
            f"against {shuffled:.0%} with shuffled leaves"
        )
    with top:
        lead(f"On this {layout.method} map, {finding}. Drag over points to see them.")

    def select(points: list[int]) -> None:
        navigate({"selected": hold_in_memory((workspace.manifest, [int(point) for point in points]), 30 * len(points))})

    held = held_in_memory("selected")
    figure = embedding_map(tree, layout.nodes, layout.images, layout.rows, workspace.leaves[layout.rows], level)
    left, right = st.columns([2.4, 1])
    with left:
        chart(figure, "map", select)
    with right:
        _draw_selection(workspace, held[1] if isinstance(held, tuple) and held[0] == workspace.manifest else [])

    if len(layout.rows) < workspace.manifest["n_images"]:
        st.caption(f"A sample of {len(layout.rows):,} of the {workspace.manifest['n_images']:,} images is drawn.")
    if layout.method != "UMAP":
        job_button("Compute the UMAP map", workspace.name, "map")


def _first_varied_level(tree: Hierarchy) -> int:
    """A level that is nearly all one group would colour the whole map alike."""
    for level in range(1, tree.depth + 1):
        largest_group = np.bincount(tree.at_level(tree.leaves, level)).max()
        if largest_group <= 0.6 * len(tree.leaves):
            return level
    return 1


def _draw_selection(workspace: Workspace, points: list[int]) -> None:
    """``points`` are the ``customdata`` of ``embedding_map``."""
    rows = [point for point in points if point >= 0]
    nodes = [-1 - point for point in points if point < 0]
    shown_rows = evenly(rows, _MOST_SELECTED_IMAGES)
    shown_nodes = nodes[:_MOST_SELECTED_NODES]
    count = f"Selected: {counted(len(rows), 'image')} and {counted(len(nodes), 'node')}."
    if len(shown_rows) + len(shown_nodes) < len(points):
        count += f" Shown: {len(shown_rows)} and {len(shown_nodes)}."
    hint = tag("p.quiet", count if points else "What you select on the map appears here.")
    links = tag(".wrap", (tag("span.chip", node_link(workspace, node)) for node in shown_nodes))
    panel("selection", hint, tag(".scroll", links, gallery(workspace.images, shown_rows, 64)))
    if rows:
        file = workspace.images.file
        download("All of them, as CSV", "selection.csv", lambda: [{"row": row, "file": file(row)} for row in rows])


def _draw_playground() -> None:
    """The ideal construction of the paper's Appendix C."""
    top = st.container()
    try:
        points = recover_ideal_paths(_choose_construction())
    except HcepError as error:
        top.warning(markdown(error))
        return
    with top:
        recalls = {point["method"]: point["recall"] for point in points}  # at the greatest sparsity
        recovered = "; ".join(f"{method} recovers {recall:.0%}" for method, recall in recalls.items())
        lead(f"Of each path in a made-up ideal tree, {recovered}. OMP is orthogonal matching pursuit.")
        for column, measure in zip(st.columns(2), ("precision", "recall"), strict=True):
            with column:
                chart(method_lines(points, "sparsity", measure, yaxis_range=[0, 1.05]), measure)
    download("CSV", "playground.csv", lambda: points)


def _choose_construction() -> Construction:
    first, second, third = st.columns(3, gap="large")
    with first:
        branching = slider("Branching", range(2, 9), "branching", 3)
        depth = slider("Depth", range(1, 9), "levels", 5)
        turn = choice("Simplices", _TURNS, "turn")
    with second:
        dimension = slider("Dimension", range(3, 129), "dimension", 50)
        angle = slider("First half-angle (degrees)", range(5, 90), "angle", 85)
    with third:
        decay = slider("Decay of the angle", _DECAYS, "decay", 0.4)
        noise = slider("Noise variance", _NOISES, "noise", 1e-5, "{:g}".format)
    return Construction(branching, depth, dimension, angle, decay, noise, turn)
