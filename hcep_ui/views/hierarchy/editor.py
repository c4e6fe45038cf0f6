"""The Hierarchy page: editing, replacing and exporting the tree."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from hcep_core.files.text import Decoder
from hcep_core.hierarchy import wordnet
from hcep_core.hierarchy.edits import group, move, rename
from hcep_core.hierarchy.formats import read_hierarchy, write_hierarchy
from hcep_core.hierarchy.matching import attach_classes
from hcep_core.runtime.errors import name_some
from hcep_core.store.edits import read_senses
from hcep_core.store.results import scored_images
from hcep_core.tasks.held_out import pursuit_measure
from hcep_core.tasks.hierarchy import edit as hierarchies
from hcep_core.tasks.hierarchy.scores import compare_trees
from hcep_core.tasks.types import Hierarchy, Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import markdown, table
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt_at,
    data_table,
    download,
    navigate,
    panel,
    show_failure,
)


# MERGED The Hierarchy page: what a better tree does and does not improve.
def draw_tree_scores(workspace: Workspace, key: str) -> None:
    st.caption(
        "Another tree changes few answers: every class is scored, whatever its group, and only a class with few "
        "images borrows from its neighbours. A better tree keeps mistakes close, and lets an unsure answer still "
        "rule out more."
    )
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        return
    tree_scores, leaked = workspace.remember("tree worths", partial(compare_trees, workspace))
    shows_without = leaked.any() and not leaked.all()
    rows = [
        {
            "on test images": title,
            pursuit_measure(workspace): f"{worth.right.mean():.1%}",
            **({"without leaks": f"{worth.right[~leaked].mean():.1%}"} if shows_without else {}),
            "a mistake stays within": _classes(worth.mistake_reach),
            "an unsure answer narrows it to": _classes(worth.sure_reach),
        }
        for title, worth in tree_scores.items()
    ]
    panel(key, table(rows))


def _classes(reach: float | None) -> str | None:
    return None if reach is None else f"{reach:,.1f} classes"


# MERGED The Hierarchy page: editing, replacing and exporting the tree.


def draw(workspace: Workspace, node: int) -> None:
    sections: dict[str, Callable[[], None]] = {
        "Edit this node": partial(_edit, workspace, node),
        "Use another tree, or export this one": partial(_replace, workspace),
    }
    if read_senses(workspace):
        sections["WordNet senses"] = partial(_senses, workspace, node)
    if workspace.has_text:
        sections["Add your own phrases"] = partial(_phrases, workspace)
    for label, section in sections.items():
        with st.expander(label, key=f"section {label}", on_change="rerun") as box:
            if box.open:
                section()


def _edit(workspace: Workspace, node: int) -> None:
    if workspace.bundled:
        st.caption("This workspace is bundled, so the first edit makes your own copy of it.")
    if workspace.status("concepts") == "ready" and workspace.images.concepts is None:
        st.caption("Moving or grouping puts the concept model out of date, until you retrain it or undo.")
    first, second, third = st.columns(3)
    if node >= 0:
        with first:
            _rename_form(workspace, node)
        with second:
            _move_form(workspace, node)
    if len(workspace.tree.children(node)) > 2:
        with third if node >= 0 else first:
            _group_form(workspace, node)
    show_failure("tree form")
    st.button(
        "Undo the last edit",
        icon=":material/undo:",
        on_click=attempt_at,
        args=("tree form", hierarchies.undo, workspace),
    )
    draw_tree_scores(workspace, "worth of edits")


def _save(workspace: Workspace, tree: Hierarchy, senses: dict[str, str] | None = None) -> None:
    """Store a tree, and say what else that has changed."""
    hierarchies.set_tree(workspace, tree, senses)
    after = read_workspace(workspace.name)
    said = []
    if senses is None and (gone := [node.name for node in workspace.tree.nodes if node.id not in tree.index]):
        said.append(f"A group needs two members, so {name_some(gone)} is gone.")
    for part, title in (("concepts", "concept model"), ("evaluation", "stored evaluation")):
        if workspace.status(part) == "ready" and after.status(part) == "stale":
            said.append(f"The {title} is out of date now.")
    if said:
        said.append("'Undo the last edit' puts that right.")
    if workspace.bundled:
        said.append("This is your own copy of the demo now. Deleting it, under Data, brings the original back.")
    if said:
        announce(" ".join(said))


def _submit(workspace: Workspace, label: str, edited: Callable[[], Hierarchy]) -> None:
    st.form_submit_button(label, on_click=attempt_at, args=("tree form", lambda: _save(workspace, edited())))


def _rename_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    key = f"name {tree.ids[node]} {tree.names[node]}"
    with st.form("rename"):
        st.text_input("Name", tree.names[node], key=key)
        _submit(workspace, "Rename", lambda: rename(tree, tree.ids[node], st.session_state[key]))


def _move_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    key = f"parent {tree.ids[node]} {tree.fingerprint}"
    groups_outside = np.flatnonzero((tree.n_children > 0) & ~tree.subtree(node))
    parents = {"": "(the top)"} | {tree.ids[group]: tree.titles[group] for group in groups_outside}
    current = list(parents).index(tree.nodes[node].parent or "")
    with st.form("move"):
        st.selectbox("Parent", list(parents), current, format_func=lambda id: parents.get(id, id), key=key)
        parent = tree.parents[node]
        if parent >= 0 and tree.n_children[parent] == 2:
            st.caption(markdown(f"Moving it dissolves '{tree.names[parent]}', which would have one member left."))
        _submit(workspace, "Move", lambda: move(tree, tree.ids[node], st.session_state[key] or None))


def _group_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    state = st.session_state
    children = [tree.ids[child] for child in tree.children(node)]
    with st.form("group"):
        st.multiselect("Children to group", children, format_func=lambda id: tree.titles[tree.index[id]], key="members")
        st.text_input("Name of the group", key="group name")
        _submit(workspace, "Group", lambda: group(tree, state["members"], state["group name"]))


def _replace(workspace: Workspace) -> None:
    def use_file() -> None:
        if file := st.session_state["tree file"]:
            decoder = Decoder()
            uploaded = read_hierarchy(file.getvalue(), file.name, decoder)
            _save(workspace, attach_classes(uploaded, workspace.tree), {})
            announce(" ".join(decoder.warnings))

    first, second = st.columns(2)
    with first:
        sources = hierarchies.offered_sources()
        source = st.selectbox("Source", list(sources), format_func=sources.__getitem__)
        job_button("Use this tree", workspace.name, "rearrange", primary=False, source=source)
    second.file_uploader(
        "Or an outline, parent-child table or JSON file",
        key="tree file",
        on_change=attempt_at,
        args=("tree file failure", use_file),
    )
    show_failure("tree file failure")
    with st.container(horizontal=True):
        for label, suffix in (("Outline", ".txt"), ("CSV", ".csv"), ("JSON", ".json")):
            download(
                label, f"hierarchy{suffix}", partial(write_hierarchy, workspace.tree, suffix, workspace.images.tree)
            )
    draw_tree_scores(workspace, "worth of trees")


def _senses(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    names = {label: tree.names[leaf] for label, leaf in zip(tree.classes, tree.leaves, strict=True)}
    senses = {label: wnid for label, wnid in read_senses(workspace).items() if label in names}
    if not senses:
        st.caption("None of the present classes was placed by WordNet.")
        return

    def describe(wnid: str) -> str:
        sense = wordnet.sense(wnid)
        return f"{sense.name}: {sense.definition}"

    def change(label: str, wnid: str) -> None:
        hierarchies.set_sense(workspace, label, wnid)
        navigate({"node": None})

    first, second, third = st.columns([1, 1, 2])
    nodes = tree.leaves_of(list(senses)).tolist()
    label = first.selectbox("Class", list(senses), nodes.index(node) if node in nodes else 0, names.__getitem__)
    word = second.text_input("Look up", names[label])
    offered = list(dict.fromkeys([senses[label], *wordnet.senses_of(word)]))
    wnid = third.selectbox("Sense", offered, format_func=describe)
    hint = "The tree is made anew from the senses. Undo brings this one back."
    action_button("Use this sense", partial(change, label, wnid), disabled=wnid == senses[label], help=hint)
    rows = [{"class": names[label], "wnid": wnid, "sense": describe(wnid)} for label, wnid in senses.items()]
    data_table("senses", rows)


def _phrases(workspace: Workspace) -> None:
    text = st.text_area(
        "Visual phrases, one a line. They join the bank of model-written ones, for all workspaces.",
        key="phrases",
        persist_state="session",
    )
    job_button("Add phrases", workspace.name, "phrases", primary=False, text=text)
