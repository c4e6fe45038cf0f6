"""The Explain page: why the answer is not some other class."""

import streamlit as st
from markupsafe import Markup

from hcep_core.pursuit.decisions import parting
from hcep_core.tasks.browsing import nearest_images
from hcep_ui.components.markup import join, percent, tag
from hcep_ui.components.widgets import gallery, navigate, panel
from hcep_ui.views.explain.answer import Answer

_NEAREST = 5
_MOST_TIMES = 1_000_000


def rival_in_url(answer: Answer) -> int | None:
    tree = answer.workspace.tree
    rival = tree.index.get(st.query_params.get("rival", ""))
    return rival if answer.path and rival is not None and not tree.n_children[rival] else None


def draw_why_not(answer: Answer) -> None:
    if not answer.path:
        return
    tree = answer.workspace.tree
    rival = rival_in_url(answer)
    st.session_state["rival-box"] = None if rival is None else tree.ids[rival]
    st.selectbox(
        "Why not another class?",
        [tree.ids[leaf] for leaf in tree.leaves],
        format_func=lambda id: tree.titles[tree.index[id]] if id in tree.index else id,
        key="rival-box",
        placeholder="Type any class",
        index=None,
        width=420,
        on_change=lambda: navigate({"rival": st.session_state["rival-box"], "node": None}),
    )
    if rival is None:
        return
    if rival == answer.path[-1]:
        panel("why-not", tag("p", "That is the answer."))
    else:
        panel("why-not", _sentence(answer, rival), _nearest(answer, answer.path[-1]), _nearest(answer, rival))


def _sentence(answer: Answer, rival: int) -> Markup:
    tree = answer.workspace.tree
    leaf = answer.path[-1]
    fork = parting(tree, leaf, rival, answer.chances)
    parent = tree.parents[fork.node]
    where = f"after {tree.names[parent]}" if parent >= 0 else "at the top"
    likelier, other = sorted((leaf, rival), key=lambda node: -answer.chances[node])
    times = _times(answer.chances[likelier], answer.chances[other])
    return tag(
        "p",
        f"The paths part {where}: ",
        tag("b", tree.names[fork.node]),
        f" ({percent(fork.chance)}) against ",
        tag("b", tree.names[fork.rival]),
        f" ({percent(fork.rival_chance)}). In the end {tree.names[likelier]} is {times} as {tree.names[other]}.",
    )


def _times(larger: float, smaller: float) -> str:
    if larger >= _MOST_TIMES * smaller:
        return "over a million times as likely"
    ratio = larger / smaller
    return f"{ratio:.1f} times as likely" if ratio < 10 else f"{float(f'{ratio:.2g}'):,.0f} times as likely"


def _nearest(answer: Answer, leaf: int) -> Markup | None:
    workspace = answer.workspace
    rows = nearest_images(workspace, leaf, answer.photo.embedding, _NEAREST)
    if not rows:
        return None
    name = workspace.tree.names[leaf]
    heading = tag("p.quiet", f"The nearest training images of {name}", style="margin-top:8px")
    return join(heading, gallery(workspace.images, rows))
