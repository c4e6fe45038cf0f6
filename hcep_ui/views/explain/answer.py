"""The Explain page: the answer, the steps that lead to it, and why it is not another class."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.explain import Answer
from hcep_core.tasks.hierarchy.describe import nearest_images, photo_phrases
from hcep_core.tasks.types import Step
from hcep_ui.components.markup import bar, bars, join, percent, tag, with_classes, words
from hcep_ui.components.widgets import gallery, node_menu, panel

_COLUMN_WIDTHS = {"probability": "width:104px", "coefficient": "width:64px", "energy": "width:58px"}
_LEAST_VARIATION = 0.2
_RIVALS_UNDER_STEP = 3
_RIVALS_IN_CARD = 6
_NEAREST_IMAGES = 5


def step_in_url(answer: Answer) -> int | None:
    """The step that was clicked."""
    node = answer.tree.index.get(st.query_params.get("node", ""))
    return node if node in answer.path else None


def rival_in_url(answer: Answer) -> int | None:
    """The class that "Why not" was asked about."""
    rival = answer.tree.index.get(st.query_params.get("rival", ""))
    return rival if rival is not None and not answer.tree.n_children[rival] else None


def describe_answer(answer: Answer) -> Markup:
    if answer.atoms_form_path:
        steps = _path(answer)
    else:
        key = tag("p.quiet", "This method's atoms need not form a path. Those marked ● lead to its answer.")
        steps = join(key, atom_tree(answer, answer.path))
    return join(tag("p.lead", _verdict(answer)), steps, _runners_up(answer))


def _verdict(answer: Answer) -> Markup:
    explanation = answer.explanation
    names = answer.tree.names
    if not answer.path:
        return join("This method gives no answer.")
    label = tag("b", explanation.label)
    if explanation.unfamiliar:
        warning = tag("b.bad", "This resembles nothing in the tree. ")
        return join(warning, "The nearest path, to ", label, ", means little.")
    opening = "This is " if explanation.sure_steps == len(answer.path) else "The best guess is "
    said = join(opening, _with_probability(explanation.label, explanation.confidence))
    if fork := answer.fork_to_default():
        link = f"; at {names[fork.node]} the default method prefers "
    elif not (fork := answer.closest_fork()):
        return join(said, "; no step had a real rival.")
    elif fork.node == answer.path[-1]:
        link = "; its closest rival is "
    else:
        link = f"; the closest step was {names[fork.node]} ({percent(fork.probability)}) against "
    return join(said, link, _with_probability(names[fork.rival], fork.rival_probability), ".")


def _with_probability(name: str, probability: float) -> Markup:
    return join(tag("b", name), f" ({percent(probability)})")


def _path(answer: Answer) -> Markup:
    """The steps from the top down. Each run of steps that decided nothing is folded into a line."""
    decisive = answer.decisive_steps()
    steps = zip(answer.atoms, answer.explanation.steps, strict=True)
    columns = _varying_columns([step for node, step in steps if node in decisive])

    rows = []
    for is_decisive, run in groupby(answer.atoms, decisive.__contains__):
        nodes = list(run)
        drawn = join(_step(answer, node, columns) for node in nodes)
        if not is_decisive:
            summary = tag("summary.quiet", " › ".join(answer.tree.names[node] for node in nodes))
            drawn = tag("details.folded", summary, drawn, open="" if step_in_url(answer) in nodes else None)
        rows.append(drawn)
    titles = (tag("span.figure", column, style=_COLUMN_WIDTHS[column]) for column in columns)
    return join(tag(".item.quiet", tag("span.grow", "Click a step"), titles), tag("", rows))


def _varying_columns(steps: Sequence[Step]) -> list[str]:
    """The probabilities if they read differently, and the other figures if they differ by over a fifth."""
    columns = ["probability"] if len({percent(step.probability) for step in steps}) > 1 else []
    for column in ("coefficient", "energy"):
        values = np.array([getattr(step, column) for step in steps])
        if np.ptp(values) > _LEAST_VARIATION * np.abs(values).max():
            columns.append(column)
    return columns


def _step(answer: Answer, node: int, columns: list[str]) -> Markup:
    number = answer.atoms.index(node)
    step = answer.explanation.steps[number]
    is_open = node == step_in_url(answer)
    phrases = photo_phrases(answer.workspace, node, answer.embedding)
    cells = {
        "probability": bar(step.probability),
        "coefficient": tag("span.figure", f"{step.coefficient:.2f}", style=_COLUMN_WIDTHS["coefficient"]),
        "energy": tag("span.figure", f"{step.energy:.2%}", style=_COLUMN_WIDTHS["energy"]),
    }
    line = tag(
        with_classes("button.item", chosen=is_open),
        tag("span.grow", tag("b", step.name), tag("span.quiet", (f" · {phrase}" for phrase in phrases[:2]))),
        (cells[column] for column in columns),
        send={"node": None if is_open else step.id, "rival": None},
    )
    below = _card(answer, node, phrases) if is_open else _rejected_siblings(answer, node)
    return tag(with_classes(".step", unsure=number >= answer.explanation.sure_steps), line, below, data_map=node)


def _rejected_siblings(answer: Answer, node: int) -> Markup:
    rivals = [sibling for sibling in answer.siblings(node) if sibling != node]
    names = []
    for rival in rivals[:_RIVALS_UNDER_STEP]:
        name = answer.tree.names[rival]
        probability = answer.probabilities[rival]
        names.append(f"{name} {percent(probability)}" if probability >= 0.005 else name)
    more = f" or {len(rivals) - len(names)} more" if len(rivals) > len(names) else ""
    return tag(".wrap.quiet", "└ not ", "; ".join(names), more)


def _card(answer: Answer, node: int, phrases: list[str]) -> Markup:
    """What a clicked step shows."""
    tree = answer.tree
    siblings = answer.siblings(node)
    shares = answer.probabilities[siblings] / max(answer.probabilities[siblings].sum(), 1e-300)
    return tag(
        ".card",
        tag("p", tree.nodes[node].definition),
        words(phrases),
        tag("h4", "Against its rivals"),
        bars((tree.names[sibling], share) for sibling, share in zip(siblings[:_RIVALS_IN_CARD], shares, strict=False)),
        tag("button.link", "Open in the hierarchy", send={"page": "Hierarchy", "node": tree.ids[node]}),
    )


def atom_tree(answer: Answer, path: list[int]) -> Markup:
    """The part of the tree that the atoms touch, each marked as on or off a path. Unused runs are shortened."""
    tree = answer.tree
    coefficients = {tree.index[step.id]: step.coefficient for step in answer.explanation.steps}
    touched = {ancestor for node in answer.atoms for ancestor in tree.path(node)}
    needs_indents = len(touched) > max((tree.depths[node] for node in touched), default=0)

    def label(node: int) -> Markup:
        if node not in coefficients:
            return tag("span.quiet", tree.names[node] if node >= 0 else "everything")
        mark = tag("span.good", "● ") if node in path else tag("span.bad", "▲ ")
        return join(mark, tree.names[node], tag("span.quiet", f" {coefficients[node]:+.2f}"))

    def subtree(node: int) -> Markup:
        children = [child for child in tree.children(node) if child in touched]
        if node >= 0 and node not in coefficients and len(children) == 1:
            return subtree(children[0])
        below = map(subtree, children)
        return tag("", label(node), tag(".branch", below) if needs_indents else below)

    return subtree(-1)


def _runners_up(answer: Answer) -> Markup:
    lines = [
        tag(
            "button.item",
            tag("span.grow", other.label, tag("span.quiet", f" · branches off {_after(answer, other.shared_steps)}")),
            bar(other.probability, muted=True),
            send={"rival": other.leaf, "node": None},
            data_map=f"rival-{answer.tree.index[other.leaf]}",
        )
        for other in answer.explanation.alternatives
    ]
    return tag("", tag("h4", "Runner-up paths"), lines, style="margin-top:10px")


def _after(answer: Answer, shared_steps: int) -> str:
    return f"after {answer.tree.names[answer.path[shared_steps - 1]]}" if shared_steps else "at the top"


def draw_why_not(answer: Answer) -> None:
    if not answer.path:
        return
    leaves = answer.tree.leaves
    node_menu("Why not another class?", answer.tree, leaves, "rival", ["node"], placeholder="Type any class", width=420)
    rival = rival_in_url(answer)
    if rival == answer.path[-1]:
        panel("why-not", tag("p", "That is the answer."))
    elif rival is not None:
        panel("why-not", _why_not(answer, rival), _nearest(answer, answer.path[-1]), _nearest(answer, rival))


def _why_not(answer: Answer, rival: int) -> Markup:
    names = answer.tree.names
    fork = answer.fork_to(rival)
    likelier, other = sorted((answer.path[-1], rival), key=lambda leaf: -answer.probabilities[leaf])
    times = _ratio(answer.probabilities[likelier], answer.probabilities[other])
    return tag(
        "p",
        f"The paths part {_after(answer, answer.path.index(fork.node))}: ",
        _with_probability(names[fork.node], fork.probability),
        " against ",
        _with_probability(names[fork.rival], fork.rival_probability),
        f". In the end {names[likelier]} is {times} times as likely as {names[other]}.",
    )


def _ratio(larger: float, smaller: float) -> str:
    """To two significant digits."""
    if larger >= 1_000_000 * smaller:
        return "over a million"
    ratio = larger / smaller
    return f"{ratio:.1f}" if ratio < 10 else f"{float(f'{ratio:.2g}'):,.0f}"


def _nearest(answer: Answer, leaf: int) -> Markup | None:
    rows = nearest_images(answer.workspace, leaf, answer.embedding, _NEAREST_IMAGES)
    if not rows:
        return None
    heading = tag("p.quiet", f"The nearest training images of {answer.tree.names[leaf]}", style="margin-top:8px")
    return join(heading, gallery(answer.workspace.images, rows))
