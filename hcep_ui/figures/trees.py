"""Drawings of hierarchies in HTML, as pure functions."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from markupsafe import Markup

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.explanation import Explanation
from hcep_ui.figures.palette import GREY, PALETTE
from hcep_ui.markup import bar, join, percent, tag

_ICICLE_COLUMNS, _THINNEST, _THINNEST_NAMED = 4, 0.004, 0.026


def icicle(tree: Hierarchy, chosen: int, clickable: bool = True) -> Markup:
    """Zoomed to a node, or to a leaf's parent. Heights count classes, and slivers too thin to see are left out."""
    top = int(tree.parents[chosen]) if chosen >= 0 and not tree.n_children[chosen] else chosen
    sizes = tree.sum_up(np.ones(len(tree.leaves), int))
    deepest = int(tree.depths[tree.subtree(top)].max() - (tree.depths[top] if top >= 0 else 0))
    width, total = 0.86 / min(deepest, _ICICLE_COLUMNS), sizes[top] if top >= 0 else len(tree.leaves)

    def cell(node: int, name: str, box: tuple[float, ...], hue: str, target: int, hint: str) -> Markup:
        place = "left:{:.2%};top:{:.3%};width:{:.2%};height:{:.3%}".format(*box)
        send = {"node": tree.ids[target] if target >= 0 else None} if clickable else None
        return tag(
            "button" + ".chosen" * (node == chosen >= 0),
            name,
            send=send,
            title=hint,
            style=f"{place};--hue:{hue}",
            tabindex=None if name and clickable else -1,
        )

    def below(parent: int, column: int, start: float, hue: str | None) -> Iterator[Markup]:
        for n, node in enumerate(sorted(tree.children(parent), key=lambda child: -sizes[child])):
            height, name = sizes[node] / total, tree.names[node]
            colour = hue or PALETTE[n % (len(PALETTE) - 1)]
            if height >= _THINNEST or (column == 0 and n < 500):
                box, hint = (0.14 + column * width, start, width - 0.003, height), f"{name}: {sizes[node]} classes"
                yield cell(
                    node,
                    name * (height >= _THINNEST_NAMED).item(),
                    box,
                    colour,
                    node,
                    hint if tree.n_children[node] else name,
                )
                if column + 1 < _ICICLE_COLUMNS:
                    yield from below(node, column + 1, start, None if height > 0.6 else colour)
            start += height

    above = int(tree.parents[top]) if top == chosen >= 0 else top
    name = f"‹ {tree.names[top]}" if top >= 0 else "everything"
    return tag(".icicle", cell(top, name, (0, 0, 0.137, 1), GREY, above, "Zoom out"), below(top, 0, 0.0, None))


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
        rivals = sorted((n for n in tree.children(tree.parents[node]) if n != node), key=lambda n: -chances[n])
        passed = [
            f"{tree.names[n]} {percent(chances[n])}" if chances[n] >= 0.005 else tree.names[n] for n in rivals[:3]
        ]
        line = tag(
            "button.item" + ".chosen" * (node in opened),
            tag("span.grow", tag("b", step.name), tag("span.quiet", (f" · {word}" for word in words(node)[:2]))),
            bar(step.probability),
            tag("span.figure", f"{step.coefficient:.2f}", style="width:64px"),
            tag("span.figure", f"{step.energy:.2%}", style="width:58px"),
            send={"node": None if node in opened else step.id},
        )
        over = tag(".wrap.quiet", "└ not ", ", ".join(passed), f" or {len(rivals) - 3} more" * (len(rivals) > 3))
        rows.append(tag(".step" + ".unsure" * (number >= explanation.sure_steps), line, opened.get(node, over)))
    titles = (("probability", 104), ("coefficient", 64), ("energy", 58))
    head = tag(
        ".item.quiet",
        tag("span.grow", "Click a step"),
        (tag("span.figure", t, style=f"width:{w}px") for t, w in titles),
    )
    return join(head, tag("", rows))


def scattered_atoms(tree: Hierarchy, coefficients: Mapping[int, float], path: list[int]) -> Markup:
    """The part of the tree that some atoms touch. Runs of unused nodes are shortened."""
    touched = {ancestor for node in coefficients for ancestor in tree.path(node)}

    def draw(node: int) -> Markup:
        children = [child for child in tree.children(node) if child in touched]
        if node >= 0 and node not in coefficients and len(children) == 1:
            return draw(children[0])
        label = tag("span.quiet", tree.names[node] if node >= 0 else "everything")
        if node in coefficients:
            mark = tag("span.good", "● ") if node in path else tag("span.bad", "▲ ")
            label = join(mark, tree.names[node], tag("span.quiet", f" {coefficients[node]:+.2f}"))
        return tag("", label, tag(".branch", map(draw, children)))

    return draw(-1)
