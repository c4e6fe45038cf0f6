"""The Hierarchy page: browsing the tree, and editing, replacing and exporting it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.embed.words import bank_for
from hcep_core.tasks.evaluate import compare_trees
from hcep_core.tasks.held_out import pursuit_measure, scored_images
from hcep_core.tasks.hierarchy import edit
from hcep_core.tasks.hierarchy.describe import (
    contrasting_images,
    node_exemplars,
    node_paths,
    node_phrases,
    summarise_step,
)
from hcep_core.tasks.types import Hierarchy, LabelledBy, Workspace
from hcep_ui.components.icicle import icicle
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, markdown, table, tag, words
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt,
    breadcrumbs,
    data_table,
    download,
    gallery,
    lead,
    navigate,
    node_menu,
    panel,
)

_MOST_PHRASES = 8
_CONTRASTING_IMAGES = 4
_MOST_CHILDREN = 80


def draw(workspace: Workspace) -> None:
    tree = workspace.tree
    node = tree.index.get(st.query_params.get("node", ""), -1)
    if node < 0 and "node" in st.query_params:
        navigate({"node": None})
        st.info("That node is no longer in this tree, so the whole tree is shown.")
    lead(_summary(tree, node))
    left, right = st.columns([1.9, 1], gap="medium")
    with left:
        panel("icicle", tag("p", breadcrumbs(tree, node, "node", "everything")), icicle(tree, node))
    with right:
        node_menu("Search", tree, range(len(tree)), "node", placeholder="Search the tree", label_visibility="collapsed")
        _draw_node(workspace, node)

    sections: dict[str, Callable[[], None]] = {
        "Edit this node": partial(_draw_editor, workspace, node),
        "Use another tree, or export this one": partial(_draw_sources, workspace),
    }
    if edit.class_senses(workspace):
        sections["WordNet senses"] = partial(_draw_senses, workspace, node)
    if workspace.has_text:
        sections["Add your own phrases"] = partial(_draw_own_phrases, workspace)
    for label, section in sections.items():
        with st.expander(label, key=f"section {label}", on_change="rerun") as box:
            if box.open:
                section()


def _summary(tree: Hierarchy, node: int) -> str:
    classes = f"{tree.subtree(node)[tree.leaves].sum():,} classes"
    if node >= 0:
        kind = f"holds {classes}" if tree.n_children[node] else "is a class"
        return join(tag("b", tree.names[node]), f" {kind}, at level {tree.depths[node]}.")
    if tree.depth == 1:
        return f"{classes} and no groups. You can arrange them below."
    groups = counted(len(tree) - len(tree.leaves), "group")
    return f"{classes} in {groups}, up to {tree.depth} levels deep. Click to zoom."


def _draw_node(workspace: Workspace, node: int) -> None:
    if node < 0:
        panel("node", _contents(workspace, node))
        return
    tree = workspace.tree
    phrases = node_phrases(workspace, node)[:_MOST_PHRASES]
    panel("node", _meaning(workspace, node, phrases), _contents(workspace, node))
    if workspace.has_text and bank_for(workspace) is None:
        job_button("Embed the phrase bank, to get words", workspace.name, "phrases", primary=False)
    if phrases and "llm" in edit.offered_sources() and st.button("Summarise in one line"):
        parent = tree.names[tree.parents[node]] if tree.parents[node] >= 0 else "everything"
        panel("summary", tag("p", summarise_step(parent, tree.names[node], phrases)))


def _meaning(workspace: Workspace, node: int, phrases: list[str]) -> Markup:
    """A node's definition, and its phrases, or without any the images that tell it from its siblings."""
    tree = workspace.tree
    parts = [tag("p", tree.nodes[node].definition)]
    if via := tree.nodes[node].via:
        parts.append(tag("p.quiet", "Reached by way of ", " › ".join(via)))
    own, others = ([], []) if phrases else contrasting_images(workspace, node, _CONTRASTING_IMAGES)
    if phrases:
        parts += [tag("h4", "Phrases that tell it from its siblings"), words(phrases)]
    elif own:
        parts += [tag("h4", "What tells it from its siblings"), gallery(workspace.images, own, 72)]
        parts += [tag("p.quiet", "Its siblings"), gallery(workspace.images, others, 72)]
    elif workspace.has_text:
        parts.append(tag("p.quiet", "No phrase was confirmed for this step, and there are no images to show it by."))
    if not workspace.has_text:
        parts.append(tag("p.quiet", "Words are off, as this workspace's backbone has no text encoder."))
    return join(parts)


def _contents(workspace: Workspace, node: int) -> Markup:
    tree = workspace.tree
    parts = []
    if workspace.manifest["n_images"]:
        parts += [tag("h4", "Exemplars"), gallery(workspace.images, node_exemplars(workspace, node), 72)]
        by_machine = workspace.labelling.by == LabelledBy.MACHINE
        if n_machine := int(by_machine[workspace.images_in(tree.subtree(node))].sum()):
            confirm = tag("button.link", "Confirm →", send={"page": "Review", "view": "unconfirmed", "by": "class"})
            parts.append(tag("p.quiet", f"The machine labelled {counted(n_machine, 'image')} here. ", confirm))
        if node >= 0:
            under = {"page": "Discover", "under": node_paths(tree)[node]}
            parts.append(tag("p", tag("button.link", "Discover finer concepts under it →", send=under)))
    if children := tree.children(node):
        shown = children[:_MOST_CHILDREN]
        chips = (tag("button.chip", tree.names[child], send={"node": tree.ids[child]}) for child in shown)
        parts += [tag("h4", f"Children ({len(children)})"), tag(".wrap", chips)]
    return join(parts)


def _draw_editor(workspace: Workspace, node: int) -> None:
    if workspace.bundled:
        st.caption("This workspace is bundled, so the first edit makes your own copy of it.")
    if workspace.status("concepts") == "ready" and workspace.images.concepts is None:
        st.caption("Moving or grouping puts the concept model out of date, until you retrain it or undo.")
    forms = [_rename_form, _move_form] if node >= 0 else []
    if len(workspace.tree.children(node)) > 2:
        forms.append(_group_form)
    for column, form in zip(st.columns(3), forms, strict=False):
        with column:
            form(workspace, node)
    st.button("Undo the last edit", icon=":material/undo:", on_click=attempt, args=(edit.undo, workspace))
    _draw_tree_scores(workspace, "scores of edits")


def _submit(workspace: Workspace, label: str, edited: Callable[[], Hierarchy]) -> None:
    def save() -> None:
        announce(*edit.apply_edit(workspace, edited()))

    st.form_submit_button(label, on_click=attempt, args=(save,))


def _rename_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    key = f"name {tree.ids[node]} {tree.names[node]}"
    with st.form("rename"):
        st.text_input("Name", tree.names[node], key=key)
        _submit(workspace, "Rename", lambda: edit.rename(tree, tree.ids[node], st.session_state[key]))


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
        _submit(workspace, "Move", lambda: edit.move(tree, tree.ids[node], st.session_state[key] or None))


def _group_form(workspace: Workspace, node: int) -> None:
    tree = workspace.tree
    state = st.session_state
    children = [tree.ids[child] for child in tree.children(node)]
    with st.form("group"):
        st.multiselect("Children to group", children, format_func=lambda id: tree.titles[tree.index[id]], key="members")
        st.text_input("Name of the group", key="group name")
        _submit(workspace, "Group", lambda: edit.group(tree, state["members"], state["group name"]))


def _draw_sources(workspace: Workspace) -> None:
    def use_file() -> None:
        if file := st.session_state["tree file"]:
            announce(*edit.import_tree(workspace, file.getvalue(), file.name))

    first, second = st.columns(2)
    with first:
        sources = edit.offered_sources()
        source = st.selectbox("Source", list(sources), format_func=sources.__getitem__)
        job_button("Use this tree", workspace.name, "rearrange", primary=False, source=source)
    label = "Or an outline, parent-child table or JSON file"
    second.file_uploader(label, key="tree file", on_change=attempt, args=(use_file,))
    with st.container(horizontal=True):
        for label, suffix in (("Outline", ".txt"), ("CSV", ".csv"), ("JSON", ".json")):
            download(label, f"hierarchy{suffix}", partial(edit.export_tree, workspace, suffix))
    _draw_tree_scores(workspace, "scores of trees")


def _draw_tree_scores(workspace: Workspace, key: str) -> None:
    st.caption(
        "Another tree changes few answers: every class is scored, whatever its group, and only a class with few "
        "images borrows from its neighbours. A better tree keeps mistakes close, and lets an unsure answer still "
        "rule out more."
    )
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        return
    by_tree, leaked = workspace.remember("tree scores", partial(compare_trees, workspace))
    shows_without = leaked.any() and not leaked.all()
    rows = [
        {
            "on test images": title,
            pursuit_measure(workspace): f"{scores.right.mean():.1%}",
            **({"without leaks": f"{scores.right[~leaked].mean():.1%}"} if shows_without else {}),
            "a mistake stays within": _classes(scores.mistake_group_size),
            "an unsure answer narrows it to": _classes(scores.unsure_group_size),
        }
        for title, scores in by_tree.items()
    ]
    panel(key, table(rows))


def _classes(count: float | None) -> str | None:
    return None if count is None else f"{count:,.1f} classes"


def _draw_senses(workspace: Workspace, node: int) -> None:
    senses = edit.class_senses(workspace)
    leaves = workspace.tree.leaves_of(list(senses)).tolist()
    names = {label: workspace.tree.names[leaf] for label, leaf in zip(senses, leaves, strict=True)}

    first, second, third = st.columns([1, 1, 2])
    label = first.selectbox("Class", list(senses), leaves.index(node) if node in leaves else 0, names.__getitem__)
    word = second.text_input("Look up", names[label])
    offered = list(dict.fromkeys([senses[label], *edit.senses_of(word)]))
    wnid = third.selectbox("Sense", offered, format_func=edit.describe_sense)

    def change() -> None:
        edit.set_sense(workspace, label, wnid)
        navigate({"node": None})

    hint = "The tree is made anew from the senses. Undo brings this one back."
    action_button("Use this sense", change, disabled=wnid == senses[label], help=hint)
    rows = [{"class": names[each], "wnid": id, "sense": edit.describe_sense(id)} for each, id in senses.items()]
    data_table("senses", rows)


def _draw_own_phrases(workspace: Workspace) -> None:
    label = "Visual phrases, one a line. They join the bank of model-written ones, for all workspaces."
    text = st.text_area(label, key="phrases", persist_state="session")
    job_button("Add phrases", workspace.name, "phrases", primary=False, text=text)
