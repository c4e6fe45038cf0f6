"""The Explain page: the answer, the steps that lead to it, and why it is not another class."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.explanation import Fork, fork_between, forks_along, steps_worth_showing
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS
from hcep_core.tasks.hierarchy.describe import nearest_images, words_for_photo
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import Explanation, Workspace
from hcep_ui.components.markup import bar, bars, join, percent, tag, words
from hcep_ui.components.widgets import gallery, navigate, panel
from hcep_ui.views.explain.paths import PathView, scattered_atoms, varying_columns

# MERGED The Explain page: the verdict, the steps that lead to it, and the runners-up.
_MOST_RIVALS = 6


@dataclass(frozen=True)
class Answer:
    workspace: Workspace
    photo: Photo
    explanation: Explanation
    method: str

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(nodes,). Scaled as for the explanation, or rounding could show one probability as both 100% and >99%."""
        (at_leaves,) = self.workspace.pursuit.leaf_probabilities(unit_rows(self.photo.embedding[None]))
        return self.workspace.tree.sum_up(at_leaves).clip(max=1)

    @cached_property
    def path(self) -> list[int]:
        """The steps of a method that scatters its atoms are not the path to its answer."""
        tree = self.workspace.tree
        return tree.path(tree.index[self.explanation.leaf]) if self.explanation.leaf else []

    @property
    def opened(self) -> int | None:
        """The step that was clicked."""
        node = self.workspace.tree.index.get(st.query_params.get("node", ""))
        return node if node in self.path else None


def describe_answer(answer: Answer) -> Markup:
    if SOLVERS[answer.method].gives_path and answer.explanation.steps:
        steps = _steps(answer)
    else:
        key = tag("p.quiet", "This method's atoms need not form a path. Those marked ● lead to its answer.")
        steps = join(key, scattered_atoms(answer.workspace.tree, answer.explanation, answer.path))
    return join(tag("p.lead", _verdict(answer)), steps, _runners_up(answer))


def _verdict(answer: Answer) -> Markup:
    explanation = answer.explanation
    names = answer.workspace.tree.names
    if not answer.path:
        return join("This method gives no answer.")
    label = tag("b", explanation.label)
    if explanation.unfamiliar:
        warning = tag("b.bad", "This resembles nothing in the tree. ")
        return join(warning, "The nearest path, to ", label, ", means little.")
    opening = "This is " if explanation.sure_steps == len(answer.path) else "The best guess is "
    said = join(opening, label, f" ({percent(explanation.confidence)})")
    if fork := _parting_from_default(answer):
        rival = join(tag("b", names[fork.rival]), f" ({percent(fork.rival_probability)})")
        return join(said, f"; at {names[fork.node]} the default method prefers ", rival, ".")
    forks = forks_along(answer.workspace.tree, answer.path, answer.probabilities)
    if not forks or not forks[0].is_real:
        return join(said, "; no step had a real rival.")
    closest = forks[0]
    rival = join(tag("b", names[closest.rival]), f" ({percent(closest.rival_probability)})")
    if closest.node == answer.path[-1]:
        return join(said, "; its closest rival is ", rival, ".")
    return join(
        said, f"; the closest step was {names[closest.node]} ({percent(closest.probability)}) against ", rival, "."
    )


def _parting_from_default(answer: Answer) -> Fork | None:
    """The first step that the default method takes otherwise, if there is one."""
    if answer.method == DEFAULT_METHOD:
        return None
    workspace = answer.workspace
    (default,) = workspace.pursuit.solve(answer.photo.embedding[None]).answers.tolist()
    if answer.path[-1] in workspace.tree.path(default):
        return None
    return fork_between(workspace.tree, answer.path[-1], default, answer.probabilities)


def _steps(answer: Answer) -> Markup:
    tree = answer.workspace.tree
    steps = answer.explanation.steps
    view = PathView(
        tree=tree,
        explanation=answer.explanation,
        probabilities=answer.probabilities,
        words=partial(words_for_photo, answer.workspace, embedding=answer.photo.embedding),
        unfolded=steps_worth_showing(tree, [tree.index[step.id] for step in steps], answer.probabilities),
        opened={} if answer.opened is None else {answer.opened: _card(answer, answer.opened)},
    )
    if answer.method == DEFAULT_METHOD:
        view = replace(view, columns=varying_columns([step for step in steps if tree.index[step.id] in view.unfolded]))
    return view.draw()


def _card(answer: Answer, node: int) -> Markup:
    tree = answer.workspace.tree
    probabilities = answer.probabilities
    family = sorted(tree.children(tree.parents[node]), key=lambda sibling: -probabilities[sibling])
    total = max(probabilities[family].sum(), 1e-300)
    shares = [(tree.names[sibling], min(probabilities[sibling] / total, 1.0)) for sibling in family[:_MOST_RIVALS]]
    return tag(
        ".card",
        tag("p", tree.nodes[node].definition),
        words(words_for_photo(answer.workspace, node, answer.photo.embedding)),
        tag("h4", "Against its rivals"),
        bars(shares),
        tag("button.link", "Open in the hierarchy", send={"page": "Hierarchy", "node": tree.ids[node]}),
    )


def _runners_up(answer: Answer) -> Markup:
    tree = answer.workspace.tree
    lines = []
    for other in answer.explanation.alternatives:
        where = f"after {tree.names[answer.path[other.shared_steps - 1]]}" if other.shared_steps else "at the top"
        line = tag(
            "button.item",
            tag("span.grow", other.label, tag("span.quiet", f" · parts {where}")),
            bar(other.probability, muted=True),
            send={"rival": other.leaf, "node": None},
            data_map=f"rival-{tree.index[other.leaf]}",
        )
        lines.append(line)
    return tag("", tag("h4", "Runner-up paths"), lines, style="margin-top:10px")


# MERGED The Explain page: why the answer is not some other class.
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
    fork = fork_between(tree, leaf, rival, answer.probabilities)
    parent = tree.parents[fork.node]
    where = f"after {tree.names[parent]}" if parent >= 0 else "at the top"
    likelier, other = sorted((leaf, rival), key=lambda node: -answer.probabilities[node])
    times = _times(answer.probabilities[likelier], answer.probabilities[other])
    return tag(
        "p",
        f"The paths part {where}: ",
        tag("b", tree.names[fork.node]),
        f" ({percent(fork.probability)}) against ",
        tag("b", tree.names[fork.rival]),
        f" ({percent(fork.rival_probability)}). In the end {tree.names[likelier]} is {times} as {tree.names[other]}.",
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
