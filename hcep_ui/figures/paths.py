"""An explanation's atoms in HTML, as pure functions."""

from collections.abc import Callable, Mapping

import numpy as np
from markupsafe import Markup

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.explanation import Explanation, Step
from hcep_ui.components.markup import bar, join, percent, tag, with_classes

_WIDTHS = {"probability": "width:104px", "coefficient": "width:64px", "energy": "width:58px"}
_MOST_RIVALS = 3


def path_tree(
    tree: Hierarchy,
    explanation: Explanation,
    chances: np.ndarray,
    words: Callable[[int], list[str]],
    opened: Mapping[int, Markup],
) -> Markup:
    """Each step with its figures, its words and the siblings passed over. ``opened`` holds a clicked step's card."""
    rows = []
    for number, step in enumerate(explanation.steps):
        node = tree.index[step.id]
        line = _step_line(step, words(node), is_open=node in opened)
        below = opened[node] if node in opened else _passed_over(tree, node, chances)
        rows.append(tag(with_classes(".step", unsure=number >= explanation.sure_steps), line, below))
    titles = (tag("span.figure", title, style=width) for title, width in _WIDTHS.items())
    head = tag(".item.quiet", tag("span.grow", "Click a step"), titles)
    return join(head, tag("", rows))


def _step_line(step: Step, words: list[str], is_open: bool) -> Markup:
    described = tag("span.quiet", (f" · {word}" for word in words[:2]))
    return tag(
        with_classes("button.item", chosen=is_open),
        tag("span.grow", tag("b", step.name), described),
        bar(step.probability),
        tag("span.figure", f"{step.coefficient:.2f}", style=_WIDTHS["coefficient"]),
        tag("span.figure", f"{step.energy:.2%}", style=_WIDTHS["energy"]),
        send={"node": None if is_open else step.id},
    )


def _passed_over(tree: Hierarchy, node: int, chances: np.ndarray) -> Markup:
    rivals = [sibling for sibling in tree.children(tree.parents[node]) if sibling != node]
    rivals.sort(key=lambda rival: -chances[rival])
    names = []
    for rival in rivals[:_MOST_RIVALS]:
        name = tree.names[rival]
        names.append(f"{name} {percent(chances[rival])}" if chances[rival] >= 0.005 else name)
    more = f" or {len(rivals) - _MOST_RIVALS} more" if len(rivals) > _MOST_RIVALS else ""
    return tag(".wrap.quiet", "└ not ", ", ".join(names), more)


def scattered_atoms(tree: Hierarchy, explanation: Explanation, path: list[int]) -> Markup:
    """The part of the tree that the atoms touch, each marked as on or off a path. Unused runs are shortened."""
    coefficients = {tree.index[step.id]: step.coefficient for step in explanation.steps}
    touched = {ancestor for node in coefficients for ancestor in tree.path(node)}

    def label(node: int) -> Markup:
        if node not in coefficients:
            return tag("span.quiet", tree.names[node] if node >= 0 else "everything")
        mark = tag("span.good", "● ") if node in path else tag("span.bad", "▲ ")
        return join(mark, tree.names[node], tag("span.quiet", f" {coefficients[node]:+.2f}"))

    def draw(node: int) -> Markup:
        children = [child for child in tree.children(node) if child in touched]
        if node >= 0 and node not in coefficients and len(children) == 1:
            return draw(children[0])
        return tag("", label(node), tag(".branch", map(draw, children)))

    return draw(-1)
