"""The Geometry page, with its map and the nodes that seem misplaced."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from hcep_core.figures.geometry import embedding_map
from hcep_core.tasks.geometry import current_map, geometries
from hcep_core.tasks.types import Geometry, Hierarchy, Misplaced, Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.uploads import held_in_memory, hold_in_memory
from hcep_ui.components.widgets import (
    chart,
    choice,
    data_table,
    download,
    gallery,
    lead,
    navigate,
    node_link,
    panel,
    views,
)
from hcep_ui.views.geometry import playground
from hcep_ui.views.geometry.measures import draw_cones, draw_orthogonality, draw_simplex

# MERGED The Geometry page: the map.
_MOST_LINKS = 40
_MOST_PICTURES = 36


def draw_map(workspace: Workspace) -> None:
    tree = workspace.tree
    layout = current_map(workspace)
    top = st.container()
    levels = {str(level): f"Level {level}" for level in range(1, tree.depth + 1)}
    level = int(choice("Colour by", levels, "level", menu=True, default=str(_first_varied_level(tree)), width=200))
    with top:
        lead(_sentence(workspace, level), " Drag over points to see them.")

    def select(points: list[int]) -> None:
        navigate({"selected": hold_in_memory((workspace.manifest, [int(point) for point in points]), 30 * len(points))})

    shelved = held_in_memory("selected")
    points = shelved[1] if isinstance(shelved, tuple) and shelved[0] == workspace.manifest else []
    left, right = st.columns([2.4, 1])
    with left:
        chart(
            embedding_map(tree, layout.nodes, layout.images, layout.rows, workspace.leaves[layout.rows], level),
            "map",
            select,
        )
    with right:
        _draw_selection(workspace, points)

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


def _sentence(workspace: Workspace, level: int) -> str:
    tree = workspace.tree
    layout = current_map(workspace)
    if level == tree.depth:
        return f"On this {layout.method} map, diamonds are prototypes and dots are images."
    ours, chance = workspace.remember(("neighbours", level), lambda: layout.neighbour_agreement(tree, level))
    return (
        f"On this {layout.method} map, {ours:.0%} of classes have their nearest class in their own "
        f"level-{level} group, against {chance:.0%} with shuffled leaves."
    )


def _draw_selection(workspace: Workspace, points: list[int]) -> None:
    """``points`` are the ``customdata`` of ``embedding_map``."""
    rows = [point for point in points if point >= 0]
    nodes = [-1 - point for point in points if point < 0]
    links = tag(".wrap", (tag("span.chip", node_link(workspace, node)) for node in nodes[:_MOST_LINKS]))
    shown = rows[:: (len(rows) - 1) // _MOST_PICTURES + 1] if rows else []
    count = f"Selected: {counted(len(rows), 'image')} and {counted(len(nodes), 'node')}." if points else ""
    if len(shown) < len(rows) or len(nodes) > _MOST_LINKS:
        count += f" Shown: {len(shown)} and {min(len(nodes), _MOST_LINKS)}."
    hint = tag("p.quiet", count or "What you select on the map appears here.")
    panel("selection", hint, tag(".scroll", links, gallery(workspace.images, shown, 64)))
    if rows:
        download(
            "All of them, as CSV",
            "selection.csv",
            lambda: [{"row": row, "file": workspace.images.file(row)} for row in rows],
        )


# MERGED The Geometry page: the nodes that seem to be filed in the wrong place.
_MOST_LISTED = 50


def draw_worst_placed(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree = real.tree
    worst, chance = workspace.remember("worst", lambda: (real.worst_placed(len(tree)), control.worst_placed(len(tree))))
    lead(
        tag("b", f"{len(worst):,} of {len(real.children):,} nodes"),
        " lie nearer to an unrelated group than to their own siblings, ",
        f"against {len(chance):,} with shuffled leaves.",
    )

    def row(misplaced: Misplaced, name: Callable[[int], str]) -> dict[str, object]:
        return {
            "node": name(misplaced["node"]),
            "filed under": name(int(tree.parents[misplaced["node"]])),
            "nearer to": name(misplaced["nearer"]),
            "by degrees": misplaced["gap"],
        }

    listed = worst[:_MOST_LISTED]
    as_text = [row(misplaced, tree.titles.__getitem__) for misplaced in listed]
    as_links = [row(misplaced, partial(node_link, workspace)) for misplaced in listed]
    data_table("worst-placed", as_text, as_links)


# MERGED The Geometry page.
def draw(workspace: Workspace) -> None:
    views(
        {
            "Orthogonality": partial(_measured, draw_orthogonality, workspace),
            "Cones": partial(_measured, draw_cones, workspace),
            "Simplex and recovery": partial(_measured, draw_simplex, workspace),
            "Worst placed": partial(_measured, draw_worst_placed, workspace),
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
