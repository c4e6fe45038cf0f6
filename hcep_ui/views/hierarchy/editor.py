"""The Hierarchy page: editing, replacing and exporting the tree."""

from collections.abc import Callable
from functools import partial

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
    return SOURCES | ({"llm": "The configured language model"} if language_model.is_configured() else {})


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
    tree, state = workspace.tree, st.session_state
    id = tree.ids[node] if node >= 0 else None
    title_of = dict(zip(tree.ids, tree.titles, strict=True))

    def submit(label: str, change: Callable[[], Hierarchy]) -> None:
        st.form_submit_button(label, on_click=attempt, args=(lambda: hierarchies.set_tree(workspace, change()),))

    if workspace.bundled:
        st.caption("This workspace is bundled, so the first edit makes your own copy of it.")
    first, second, third = st.columns(3)
    if id is not None:
        with first.form("rename"):
            st.text_input("Name", tree.names[node], key=f"name {id} {tree.names[node]}")
            submit("Rename", lambda: edits.rename(tree, id, state[f"name {id} {tree.names[node]}"]))
        with second.form("move"):
            groups = [tree.ids[n] for n in ((tree.n_children > 0) & ~tree.subtree(node)).nonzero()[0]]
            parents, key = ["", *groups], f"parent {id} {tree.fingerprint}"
            now = parents.index(tree.nodes[node].parent or "")
            st.selectbox("Parent", parents, now, lambda group: title_of.get(group, "(the top)"), key=key)
            submit("Move", lambda: edits.move(tree, id, state[key] or None))
    if len(children := tree.children(node)) > 2:
        with (first if id is None else third).form("group"):
            st.multiselect(
                "Children to group", [tree.ids[n] for n in children], format_func=title_of.__getitem__, key="members"
            )
            st.text_input("Name of the group", key="group name")
            submit("Group", lambda: edits.group(tree, state["members"], state["group name"]))
    st.button("Undo the last edit", icon=":material/undo:", on_click=attempt, args=(hierarchies.undo, workspace))


def _replace(workspace: Workspace) -> None:
    def use_file() -> None:
        if file := st.session_state["tree file"]:
            hierarchies.set_tree(
                workspace, attach_classes(read_hierarchy(file.getvalue(), file.name), workspace.tree), {}
            )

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
    tree, senses = workspace.tree, senses_in(workspace)
    names = {label: tree.names[leaf] for label, leaf in zip(tree.classes, tree.leaves, strict=True)}

    def describe(wnid: str) -> str:
        return f"{wordnet.sense(wnid).name}: {wordnet.sense(wnid).definition}"

    def change(label: str, wnid: str) -> None:
        hierarchies.set_sense(workspace, label, wnid)
        navigate({"node": None})

    first, second, third = st.columns([1, 1, 2])
    start = tree.leaves.tolist().index(node) if node in tree.leaves else 0
    label = first.selectbox("Class", tree.classes, start, format_func=names.__getitem__)
    word = second.text_input("Look up", names[label])
    wnid = third.selectbox(
        "Sense", list(dict.fromkeys([senses[label], *wordnet.senses_of(word)])), format_func=describe
    )
    st.button(
        "Use this sense",
        disabled=wnid == senses[label],
        on_click=attempt,
        args=(change, label, wnid),
        help="The tree is made anew from the senses. Undo brings this one back.",
    )
    data_table(
        "senses", [{"class": names[label], "wnid": wnid, "sense": describe(wnid)} for label, wnid in senses.items()]
    )


def _phrases(workspace: Workspace) -> None:
    text = st.text_area("Visual phrases, one a line. They join the bank of model-written ones, for all workspaces.")
    job_button("Add phrases", workspace.name, "phrases", primary=False, text=text)
