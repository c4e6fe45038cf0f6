"""The Explain page: the same photo by the paper's methods."""

import streamlit as st
from markupsafe import Markup

from hcep_core.linalg.vectors import unit_rows
from hcep_core.tasks.explain import explain_embeddings
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import Explanation, Hierarchy, Workspace
from hcep_ui.components.markup import join, table, tag
from hcep_ui.components.widgets import panel, slider
from hcep_ui.views.explain.paths import scattered_atoms

_BEAMS = (1, 2, 4, 8, 16, 32, 64)
_MOST_NAMED = 2


def chosen_beam(workspace: Workspace) -> int:
    """Where the slider stands, which is drawn below the explanation that it bears on."""
    return {str(beam): beam for beam in _BEAMS}.get(st.query_params.get("beam", ""), workspace.pursuit.default_beam)


def draw_comparison(workspace: Workspace, photo: Photo) -> None:
    """The paper's Figure 1."""
    tree = workspace.tree
    st.subheader("The same photo by the paper's methods", anchor=False, divider="gray")
    if workspace.pursuit.fit.whitening is None:
        st.caption("The paper's methods are made for prototypes from images, and do badly on these, from class names.")
    beam = slider("Beam of Hierarchical OMP", _BEAMS, "beam", workspace.pursuit.default_beam, width=260)
    first, second, third = st.columns([1, 1.6, 1.2], gap="medium")

    x = photo.embedding[None]
    (default,) = explain_embeddings(workspace, x)
    path = tree.path(tree.index[default.leaf])
    with first:
        panel("exact", tag("h4", "Default: every path scored"), scattered_atoms(tree, default, path))
    with third:
        (flat,) = explain_embeddings(workspace, x, "omp")
        panel("omp", tag("h4", "Flat OMP"), _against_default(tree, flat, path))
    with second:
        (searched,) = explain_embeddings(workspace, x, "hierarchical-omp", beam)
        panel(
            "beam",
            tag("h4", "Hierarchical OMP"),
            _against_default(tree, searched, path),
            tag("h4", "Its search, best first"),
            tag(".quiet", _search_table(workspace, photo, beam, path)),
        )


def _against_default(tree: Hierarchy, explanation: Explanation, path: list[int]) -> Markup:
    atoms = {tree.index[step.id] for step in explanation.steps}
    agreement = f"{len(atoms.intersection(path))} of its {len(atoms)} atoms are on the default's path (●)."
    answer = (
        tag("p", "It says ", tag("b", explanation.label), ".") if explanation.leaf else tag("p", "It has no answer.")
    )
    return join(answer, tag("p.quiet", agreement), scattered_atoms(tree, explanation, path))


def _search_table(workspace: Workspace, photo: Photo, beam: int, path: list[int]) -> Markup:
    """A child is pruned before it is fitted if it misses its parent's shortlist, and afterwards if it fits badly."""
    tree = workspace.tree
    (x,) = unit_rows(photo.embedding[None])
    rows = []
    kept = [-1]
    for step, hypotheses in enumerate(workspace.pursuit.trace(x, beam), 1):
        fitted = [hypothesis.node for hypothesis in hypotheses]
        unlisted = [child for parent in kept for child in tree.children(parent) if child not in fitted]
        kept = [hypothesis.node for hypothesis in hypotheses if hypothesis.kept]
        pruned = sorted((node for node in [*fitted, *unlisted] if node not in kept), key=lambda node: node not in path)
        marked = [f"● {tree.names[node]}" if node in path else tree.names[node] for node in pruned]
        names = [tree.names[node] for node in kept]
        rows.append(
            {"step": step, "kept": _first_few(names), "pruned": _first_few(marked), "residual": hypotheses[0].residual}
        )
    return table(rows)


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{listed} +{len(names) - _MOST_NAMED}"
    return listed or "–"
