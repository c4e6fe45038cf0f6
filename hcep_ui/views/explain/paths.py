"""An explanation's atoms in HTML, as pure functions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from markupsafe import Markup

from hcep_core.tasks.types import Explanation, Hierarchy, Step
from hcep_ui.components.markup import bar, join, percent, tag, with_classes

_WIDTHS = {"probability": "width:104px", "coefficient": "width:64px", "energy": "width:58px"}
_MOST_RIVALS = 3
_ALIKE = 0.2


def varying_columns(steps: Sequence[Step]) -> list[str]:
    """The probabilities if they read differently, and the figures that differ by over a fifth."""
    columns = ["probability"] if len({percent(step.probability) for step in steps}) > 1 else []
    for column in ("coefficient", "energy"):
        values = np.array([getattr(step, column) for step in steps])
        if np.ptp(values) > _ALIKE * np.abs(values).max():
            columns.append(column)
    return columns


@dataclass(frozen=True)
class PathView:
    """Each step with its figures, its words and the siblings passed over."""

    tree: Hierarchy
    explanation: Explanation
    probabilities: np.ndarray
    words: Callable[[int], list[str]]
    unfolded: Collection[int]
    opened: Mapping[int, Markup]
    """A clicked step's card."""
    columns: Collection[str] = tuple(_WIDTHS)

    def draw(self) -> Markup:
        nodes = [self.tree.index[step.id] for step in self.explanation.steps]
        rows = []
        for is_shown, run in groupby(range(len(nodes)), lambda number: nodes[number] in self.unfolded):
            numbers = list(run)
            steps = [self._step(number, nodes[number]) for number in numbers]
            rows.append(steps if is_shown else [self._folded([nodes[number] for number in numbers], steps)])
        titles = (tag("span.figure", column, style=_WIDTHS[column]) for column in self.columns)
        return join(tag(".item.quiet", tag("span.grow", "Click a step"), titles), tag("", rows))

    def _folded(self, nodes: list[int], steps: list[Markup]) -> Markup:
        crumbs = tag("summary.quiet", " › ".join(self.tree.names[node] for node in nodes))
        return tag("details.folded", crumbs, steps, open="" if self.opened.keys() & set(nodes) else None)

    def _step(self, number: int, node: int) -> Markup:
        step = self.explanation.steps[number]
        is_open = node in self.opened
        cells = {
            "probability": bar(step.probability),
            "coefficient": tag("span.figure", f"{step.coefficient:.2f}", style=_WIDTHS["coefficient"]),
            "energy": tag("span.figure", f"{step.energy:.2%}", style=_WIDTHS["energy"]),
        }
        described = tag("span.quiet", (f" · {word}" for word in self.words(node)[:2]))
        line = tag(
            with_classes("button.item", chosen=is_open),
            tag("span.grow", tag("b", step.name), described),
            (cells[column] for column in self.columns),
            send={"node": None if is_open else step.id, "rival": None},
        )
        below = self.opened[node] if is_open else _passed_over(self.tree, node, self.probabilities)
        return tag(with_classes(".step", unsure=number >= self.explanation.sure_steps), line, below, data_map=node)


def _passed_over(tree: Hierarchy, node: int, probabilities: np.ndarray) -> Markup:
    rivals = [sibling for sibling in tree.children(tree.parents[node]) if sibling != node]
    rivals.sort(key=lambda rival: -probabilities[rival])
    names = []
    for rival in rivals[:_MOST_RIVALS]:
        name = tree.names[rival]
        names.append(f"{name} {percent(probabilities[rival])}" if probabilities[rival] >= 0.005 else name)
    more = f" or {len(rivals) - _MOST_RIVALS} more" if len(rivals) > _MOST_RIVALS else ""
    return tag(".wrap.quiet", "└ not ", ", ".join(names), more)


def scattered_atoms(tree: Hierarchy, explanation: Explanation, path: list[int]) -> Markup:
    """The part of the tree that the atoms touch, each marked as on or off a path. Unused runs are shortened."""
    coefficients = {tree.index[step.id]: step.coefficient for step in explanation.steps}
    touched = {ancestor for node in coefficients for ancestor in tree.path(node)}

    is_one_path = len(touched) == max((tree.depths[node] for node in touched), default=0)  # it needs no indents

    def label(node: int) -> Markup:
        if node not in coefficients:
            return tag("span.quiet", tree.names[node] if node >= 0 else "everything")
        mark = tag("span.good", "● ") if node in path else tag("span.bad", "▲ ")
        return join(mark, tree.names[node], tag("span.quiet", f" {coefficients[node]:+.2f}"))

    def draw(node: int) -> Markup:
        children = [child for child in tree.children(node) if child in touched]
        if node >= 0 and node not in coefficients and len(children) == 1:
            return draw(children[0])
        below = map(draw, children)
        return tag("", label(node), below if is_one_path else tag(".branch", below))

    return draw(-1)
