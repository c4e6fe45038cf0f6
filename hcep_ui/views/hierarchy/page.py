"""The Hierarchy page: browsing."""

import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.data import node_paths
from hcep_core.hierarchy import language_model
from hcep_core.tasks.embed.words import bank_for
from hcep_core.tasks.hierarchy.describe import checked_words, node_exemplars, telling_images
from hcep_core.tasks.types import By, Hierarchy, Workspace
from hcep_ui.components.icicle import icicle
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, tag, words
from hcep_ui.components.widgets import gallery, lead, navigate, panel
from hcep_ui.views.hierarchy import editor

_MOST_PHRASES = 8
_N_TELLING = 4
_MOST_CHILDREN = 80


def draw(workspace: Workspace) -> None:
    tree = workspace.tree
    node = tree.index.get(st.query_params.get("node", ""), -1)
    if node < 0 and "node" in st.query_params:
        navigate({"node": None})
        st.info("That node is no longer in this tree, so the whole tree is shown.")
    lead(_about_tree(tree) if node < 0 else _about_node(tree, node))
    left, right = st.columns([1.9, 1], gap="medium")
    with left:
        panel("icicle", _trail(tree, node), icicle(tree, node))
    with right:
        _search_box(tree)
        _describe(workspace, node)
    editor.draw(workspace, node)


def _about_tree(tree: Hierarchy) -> str:
    classes = f"{len(tree.leaves):,} classes"
    if tree.depth == 1:
        return f"{classes} and no groups. You can arrange them below."
    groups = counted(len(tree) - len(tree.leaves), "group")
    return f"{classes} in {groups}, up to {tree.depth} levels deep. Click to zoom."


def _about_node(tree: Hierarchy, node: int) -> Markup:
    n_classes = int(tree.subtree(node)[tree.leaves].sum())
    kind = f"holds {n_classes:,} classes" if tree.n_children[node] else "is a class"
    return join(tag("b", tree.names[node]), f" {kind}, at level {tree.depths[node]}.")


def _trail(tree: Hierarchy, node: int) -> Markup:
    links = [tag("button.link", "everything", send={"node": None})]
    for ancestor in tree.path(node):
        links.append(tag("button.link", tree.names[ancestor], send={"node": tree.ids[ancestor]}))
    return tag("p", Markup(" › ").join(links))


def _search_box(tree: Hierarchy) -> None:
    def jump() -> None:
        title = st.session_state["search"]
        if title in tree.titles:
            navigate({"node": tree.ids[tree.titles.index(title)]})
        st.session_state["search"] = None

    st.selectbox(
        "Search",
        tree.titles,
        index=None,
        key="search",
        placeholder="Search the tree",
        label_visibility="collapsed",
        on_change=jump,
    )


def _describe(workspace: Workspace, node: int) -> None:
    if node < 0:
        panel("node", _contents(workspace, node))
        return
    tree = workspace.tree
    phrases = checked_words(workspace, node)[:_MOST_PHRASES]
    panel("node", _meaning(workspace, node, phrases), _contents(workspace, node))
    if workspace.has_text and bank_for(workspace) is None:
        job_button("Embed the phrase bank, to get words", workspace.name, "phrases", primary=False)
    if phrases and language_model.is_configured() and st.button("Summarise in one line"):
        summary = language_model.summarise_step(_parent_name(tree, node), tree.names[node], phrases)
        panel("summary", tag("p", summary))


def _parent_name(tree: Hierarchy, node: int) -> str:
    parent = tree.parents[node]
    return tree.names[parent] if parent >= 0 else "everything"


def _meaning(workspace: Workspace, node: int, phrases: list[str]) -> Markup:
    tree = workspace.tree
    parts = [tag("p", tree.nodes[node].definition)]
    if via := tree.nodes[node].via:
        parts.append(tag("p.quiet", "Reached by way of ", " › ".join(via)))
    own, others = ([], []) if phrases else telling_images(workspace, node, _N_TELLING)
    if phrases:
        parts += [tag("h4", f"What the step from {_parent_name(tree, node)} means"), words(phrases)]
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
        if n_machine := int((workspace.images_in(tree.subtree(node)) & (workspace.labelling.by == By.MACHINE)).sum()):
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
