"""The Explain page: the verdict, the steps that lead to it, and the runners-up."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.explanation import Explanation
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.phrases import step_words
from hcep_ui.components.markup import bars, join, percent, tag, words
from hcep_ui.components.uploads import Photo
from hcep_ui.figures.paths import path_tree, scattered_atoms

_MOST_RIVALS = 6


def describe_answer(workspace: Workspace, photo: Photo, explanation: Explanation, method: str) -> Markup:
    tree = workspace.tree
    # Scaled as for the explanation, or rounding could show one probability as both 100% and >99%.
    (at_leaves,) = workspace.pursuit.leaf_probabilities(unit_rows(photo.embedding[None]))
    chances = tree.sum_up(at_leaves).clip(max=1)
    # The steps of a method that scatters its atoms are not the path to its answer.
    path = tree.path(tree.index[explanation.leaf]) if explanation.leaf else []
    if SOLVERS[method].gives_path:
        steps = _steps(workspace, explanation, chances)
    else:
        key = tag("p.quiet", "This method's atoms need not form a path. Those marked ● lead to its answer.")
        steps = join(key, scattered_atoms(tree, explanation, path))
    verdict = tag("p.lead", _verdict(tree, explanation, path, chances))
    return join(verdict, steps, _runners_up(tree, explanation, path))


def _verdict(tree: Hierarchy, explanation: Explanation, path: list[int], chances: np.ndarray) -> Markup:
    if not path:
        return join("This method gives no answer.")
    label = tag("b", explanation.label)
    if explanation.unfamiliar:
        warning = tag("b.bad", "This resembles nothing in the tree. ")
        return join(warning, "The nearest path, to ", label, ", means little.")
    guess = join(label, f" ({percent(explanation.confidence)})")
    if explanation.sure_steps == len(path):
        return join("This is ", guess, ".")
    if not explanation.sure_steps:
        return join("Even the top level is unclear. The best guess is ", guess, ".")
    last_sure = path[explanation.sure_steps - 1]
    known = join(tag("b", tree.names[last_sure]), f" ({percent(chances[last_sure])})")
    return join("This is ", known, "; which kind is unclear. The best guess is ", guess, ".")


def _steps(workspace: Workspace, explanation: Explanation, chances: np.ndarray) -> Markup:
    node = workspace.tree.index.get(st.query_params.get("node", ""))
    opened = {} if node is None else {node: _card(workspace, node, chances)}
    return path_tree(workspace.tree, explanation, chances, partial(step_words, workspace), opened)


def _card(workspace: Workspace, node: int, chances: np.ndarray) -> Markup:
    tree = workspace.tree
    family = sorted(tree.children(tree.parents[node]), key=lambda sibling: -chances[sibling])
    total = max(chances[family].sum(), 1e-300)
    shares = [(tree.names[sibling], min(chances[sibling] / total, 1.0)) for sibling in family[:_MOST_RIVALS]]
    return tag(
        ".card",
        tag("p", tree.nodes[node].definition),
        words(step_words(workspace, node)),
        tag("h4", "Against its rivals"),
        bars(shares),
        tag("button.link", "Open in the hierarchy", send={"page": "Hierarchy", "node": tree.ids[node]}),
    )


def _runners_up(tree: Hierarchy, explanation: Explanation, path: list[int]) -> Markup:
    shares = []
    for other in explanation.alternatives:
        where = f"after {tree.names[path[other.shared_steps - 1]]}" if other.shared_steps else "at the top"
        label = join(other.label, tag("span.quiet", f" · parts {where}"))
        shares.append((label, other.probability))
    return tag("", tag("h4", "Runner-up paths"), bars(shares, muted=True), style="margin-top:10px")
