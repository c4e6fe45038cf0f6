"""The Geometry page: the map."""

import numpy as np
import streamlit as st

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.maps import current_map
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.shelf import from_shelf, put_on_shelf
from hcep_ui.components.widgets import chart, choice, download, gallery, lead, navigate, node_link, panel
from hcep_ui.figures.spaces import embedding_map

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
        navigate({"selected": put_on_shelf((workspace.manifest, [int(point) for point in points]), 30 * len(points))})

    shelved = from_shelf("selected")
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
