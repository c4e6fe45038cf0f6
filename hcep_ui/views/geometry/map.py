"""The Geometry page: the map."""

import numpy as np
import streamlit as st

from hcep_core.store.workspace import Workspace
from hcep_core.tasks.maps import current_map
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import chart, choice, gallery, lead, node_link, panel
from hcep_ui.figures import spaces


def draw_map(workspace: Workspace) -> None:
    tree, layout = workspace.tree, current_map(workspace)
    top = st.container()
    levels = {str(n): f"Level {n}" for n in range(1, tree.depth + 1)}
    # A level that is nearly all one group would colour the whole map alike.
    varied = (n for n in levels if np.bincount(tree.at_level(tree.leaves, int(n))).max() <= 0.6 * len(tree.leaves))
    level = int(choice("Colour by", levels, "level", menu=True, default=next(varied, "1"), width=200))
    leaves = workspace.leaves[layout.rows] if len(layout.rows) else layout.rows
    if level < tree.depth:
        ours, chance = workspace.remember(("neighbours", level), lambda: layout.neighbour_agreement(tree, level))
        sentence = (
            f"On this {layout.method} map, {ours:.0%} of classes have their nearest class in their own "
            f"level-{level} group, against {chance:.0%} with shuffled leaves."
        )
    else:
        sentence = f"On this {layout.method} map, diamonds are prototypes and dots are images."
    with top:
        lead(sentence, " Drag over points to see them.")
    figure = spaces.embedding_map(tree, layout.nodes, layout.images, layout.rows, leaves, level)
    chart(figure, "map", lambda found: st.session_state.update(selected=(workspace.manifest, [int(n) for n in found])))
    manifest, selected = st.session_state.get("selected", (None, []))
    if manifest == workspace.manifest:
        rows, nodes = [n for n in selected if n >= 0], [-1 - n for n in selected if n < 0]
        links = tag(".wrap", (tag("span.chip", node_link(workspace, node)) for node in nodes[:40]))
        panel("selection", links, rows and gallery(workspace.images, rows[:: len(rows) // 36 + 1]))
    if len(layout.rows) < workspace.manifest["n_images"]:
        st.caption(f"A sample of {len(layout.rows):,} of the {workspace.manifest['n_images']:,} images is drawn.")
    if layout.method != "UMAP":
        job_button("Compute the UMAP map", workspace.name, "map")
