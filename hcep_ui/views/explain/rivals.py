"""The Explain page: the same photo by the paper's methods."""

import streamlit as st
from markupsafe import Markup

from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.explanation import Explanation
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.explaining import explain_embeddings
from hcep_ui.components import markup
from hcep_ui.components.markup import join, tag
from hcep_ui.components.uploads import Photo
from hcep_ui.components.widgets import panel
from hcep_ui.figures.trees import scattered_atoms


def draw_comparison(workspace: Workspace, photo: Photo, default: Explanation) -> None:
    """The paper's Figure 1."""
    tree, pursuit = workspace.tree, workspace.pursuit
    st.subheader("The same photo by the paper's methods", anchor=False, divider="gray")
    beam = st.select_slider("Beam of Hierarchical OMP", [1, 2, 4, 8, 16, 32, 64], pursuit.default_beam, width=260)
    first, second, third = st.columns([1, 1.6, 1.2], gap="medium")
    path = tree.path(tree.index[default.leaf])

    def atoms(title: str, found: Explanation) -> Markup:
        coefficients = {tree.index[step.id]: step.coefficient for step in found.steps}
        agree = tag(
            "p.quiet",
            f"{len(coefficients.keys() & {*path})} of its {len(coefficients)} atoms are on the default's path (●).",
        )
        return join(
            tag("h4", title), agree if found is not default else None, scattered_atoms(tree, coefficients, path)
        )

    with first:
        panel("exact", atoms("Default: every path scored", default))
    with third:
        panel("omp", atoms("Flat OMP", explain_embeddings(workspace, photo.embedding[None], "omp")[0]))
    found = explain_embeddings(workspace, photo.embedding[None], "hierarchical-omp", beam)[0]
    levels = []
    for level, hypotheses in enumerate(pursuit.trace(unit_rows(photo.embedding[None])[0], beam), 1):
        kept, pruned = ([tree.names[h.node] for h in hypotheses if h.kept == state] for state in (True, False))
        summary = {"kept": kept, "pruned": pruned}
        cells = {
            key: ", ".join(names[:2]) + (f" +{len(names) - 2}" if names[2:] else "") or "–"
            for key, names in summary.items()
        }
        levels.append({"step": level, **cells, "residual": hypotheses[0].residual})
    with second:
        panel(
            "beam",
            atoms("Hierarchical OMP", found),
            tag("h4", "Its search, best first"),
            tag(".quiet", markup.table(levels)),
        )
