"""The Hierarchy page: browsing."""

import streamlit as st
from markupsafe import Markup

from hcep_core.hierarchy import language_model
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.browsing import node_exemplars
from hcep_core.tasks.phrases import step_words
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, tag, words
from hcep_ui.components.widgets import gallery, lead, navigate, panel
from hcep_ui.figures.trees import icicle
from hcep_ui.views.hierarchy import editor


def draw(workspace: Workspace) -> None:
    tree = workspace.tree
    node = tree.index.get(st.query_params.get("node", ""), -1)
    if node < 0 and "node" in st.query_params:
        navigate({"node": None})
        st.info("That node is no longer in this tree, so the whole tree is shown.")
    count = int(tree.subtree(node)[tree.leaves].sum())
    if node < 0:
        shape = f"in {counted(len(tree) - count, 'group')}, up to {tree.depth} levels deep. Click to zoom."
        lead(f"{count:,} classes {shape if tree.depth > 1 else 'and no groups. You can arrange them below.'}")
    else:
        kind = f"holds {count:,} classes" if tree.n_children[node] else "is a class"
        lead(tag("b", tree.names[node]), f" {kind}, at level {tree.depths[node]}.")
    left, right = st.columns([1.9, 1], gap="medium")
    with left:
        crumbs = [("everything", None), *((tree.names[n], tree.ids[n]) for n in tree.path(node))]
        trail = Markup(" › ").join(tag("button.link", name, send={"node": id}) for name, id in crumbs)
        panel("icicle", tag("p", trail), icicle(tree, node))
    with right:
        st.selectbox(
            "Search",
            tree.titles,
            None,
            key="search",
            placeholder="Search the tree",
            label_visibility="collapsed",
            on_change=_jump,
            args=(workspace,),
        )
        _describe(workspace, node)
    editor.draw(workspace, node)


def _jump(workspace: Workspace) -> None:
    if (title := st.session_state["search"]) in workspace.tree.titles:
        navigate({"node": workspace.tree.ids[workspace.tree.titles.index(title)]})
    st.session_state["search"] = None


def _describe(workspace: Workspace, node: int) -> None:
    tree, parts = workspace.tree, []
    phrases = step_words(workspace, node, 8) if node >= 0 else []
    if node >= 0:
        parent = tree.names[tree.parents[node]] if tree.parents[node] >= 0 else "everything"
        parts += [tag("p", tree.nodes[node].definition)]
        parts += [tag("p.quiet", "Reached by way of ", " › ".join(tree.nodes[node].via))] * bool(tree.nodes[node].via)
        parts += [tag("h4", f"What the step from {parent} means"), words(phrases)]
        if not workspace.has_text:
            parts.append(tag("p.quiet", "Words are off, as this workspace's backbone has no text encoder."))
    if workspace.manifest["n_images"]:
        parts += [tag("h4", "Exemplars"), gallery(workspace.images, node_exemplars(workspace, node), 72)]
    if children := tree.children(node):
        chips = (tag("button.chip", tree.names[child], send={"node": tree.ids[child]}) for child in children[:80])
        parts += [tag("h4", f"Children ({len(children)})"), tag(".wrap", chips)]
    panel("node", join(parts))
    if node >= 0 and workspace.has_text and not phrases:
        job_button("Embed the phrase bank, to get words", workspace.name, "phrases", primary=False)
    if phrases and language_model.is_configured() and st.button("Summarise in one line"):
        panel("summary", tag("p", language_model.summarise_step(parent, tree.names[node], phrases)))
