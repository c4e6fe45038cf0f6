"""The Hierarchy page: editing, replacing and exporting the tree."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from hcep_core.hierarchy import edits, language_model, wordnet
from hcep_core.hierarchy.matching import attach_classes
from hcep_core.hierarchy.reading import read_hierarchy
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.hierarchy.writing import write_hierarchy
from hcep_core.store.parts.hierarchy import senses_in
from hcep_core.store.workspace import Workspace
from hcep_core.tasks import hierarchies
from hcep_ui.components.job_status import job_button
from hcep_ui.components.widgets import attempt, data_table, download, navigate

SOURCES = {
    "folders": "The source's own",
    "wordnet": "WordNet, by class name",
    "induce": "Induced from how classes look",
}


def offered_sources() -> dict[str, str]:
    if language_model.is_configured():
        return SOURCES | {"llm": "The configured language model"}
    return SOURCES


def draw(workspace: Workspace, node: int) -> None:
    sections: dict[str, Callable[[], None]] = {
        "Edit this node": partial(_edit, workspace, node),
        "Use another tree, or export this one": partial(_replace, workspace),
    }
    if senses_in(workspace):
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
    first, second, third = st.columns(3)
    if node >= 0:
        with first:
            _rename_form(workspace, node)
        with second:
            _move_form(workspace, node)
    if len(workspace.tree.children(node)) > 2:
        with third if node >= 0 else first:
            _group_form(workspace, node)
    st.button("Undo the last edit", icon=":material/undo:", on_click=attempt, args=(hierarchies.undo, workspace))


def _submit(workspace: Workspace, label: str, edited: Callable[[], Hierarchy]) -> None:
    def save() -> None:
        hierarchies.set_tree(workspace, edited())

    st.form_submit_button(label, on_click=attempt, args=(save,))


def _rename_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    key = f"name {tree.ids[node]} {tree.names[node]}"
    with st.form("rename"):
        st.text_input("Name", tree.names[node], key=key)
        _submit(workspace, "Rename", lambda: edits.rename(tree, tree.ids[node], st.session_state[key]))


def _move_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    key = f"parent {tree.ids[node]} {tree.fingerprint}"
    groups_outside = np.flatnonzero((tree.n_children > 0) & ~tree.subtree(node))
    parents = {"": "(the top)"} | {tree.ids[group]: tree.titles[group] for group in groups_outside}
    current = list(parents).index(tree.nodes[node].parent or "")
    with st.form("move"):
        st.selectbox("Parent", list(parents), current, format_func=lambda id: parents.get(id, id), key=key)
        _submit(workspace, "Move", lambda: edits.move(tree, tree.ids[node], st.session_state[key] or None))


def _group_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    state = st.session_state
    children = [tree.ids[child] for child in tree.children(node)]
    with st.form("group"):
        st.multiselect("Children to group", children, format_func=lambda id: tree.titles[tree.index[id]], key="members")
        st.text_input("Name of the group", key="group name")
        _submit(workspace, "Group", lambda: edits.group(tree, state["members"], state["group name"]))


def _replace(workspace: Workspace) -> None:
    def use_file() -> None:
        if file := st.session_state["tree file"]:
            uploaded = read_hierarchy(file.getvalue(), file.name)
            hierarchies.set_tree(workspace, attach_classes(uploaded, workspace.tree), {})

    first, second = st.columns(2)
    with first:
        sources = offered_sources()
        source = st.selectbox("Source", list(sources), format_func=sources.__getitem__)
        job_button("Use this tree", workspace.name, "rearrange", primary=False, source=source)
    second.file_uploader(
        "Or an outline, parent-child table or JSON file", key="tree file", on_change=attempt, args=(use_file,)
    )
    with st.container(horizontal=True):
        for label, suffix in (("Outline", ".txt"), ("CSV", ".csv"), ("JSON", ".json")):
            download(label, f"hierarchy{suffix}", partial(write_hierarchy, workspace.tree, suffix))


def _senses(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    names = {label: tree.names[leaf] for label, leaf in zip(tree.classes, tree.leaves, strict=True)}
    senses = {label: wnid for label, wnid in senses_in(workspace).items() if label in names}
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
    st.button(
        "Use this sense",
        disabled=wnid == senses[label],
        on_click=attempt,
        args=(change, label, wnid),
        help="The tree is made anew from the senses. Undo brings this one back.",
    )
    rows = [{"class": names[label], "wnid": wnid, "sense": describe(wnid)} for label, wnid in senses.items()]
    data_table("senses", rows)


def _phrases(workspace: Workspace) -> None:
    text = st.text_area("Visual phrases, one a line. They join the bank of model-written ones, for all workspaces.")
    job_button("Add phrases", workspace.name, "phrases", primary=False, text=text)
