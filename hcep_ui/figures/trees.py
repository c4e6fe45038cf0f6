"""Drawings of hierarchies in HTML, as pure functions."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from markupsafe import Markup

from hcep_core.figures.palette import GREY, PALETTE
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.explanation import Explanation
from hcep_ui.components.markup import bar, join, percent, tag

_ICICLE_COLUMNS, _THINNEST, _THINNEST_NAMED, _NARROW = 4, 0.004, 0.026, 0.045


def icicle(tree: Hierarchy, chosen: int, preview: bool = False) -> Markup:
    """Zoomed to a node, or to a leaf's parent. Heights count classes, and slivers too thin to see are left out.

    A ``preview`` is low, and cannot be clicked.
    """
    thinnest_named = _THINNEST_NAMED * (1.8 if preview else 1)
    top = int(tree.parents[chosen]) if chosen >= 0 and not tree.n_children[chosen] else chosen
    sizes = tree.sum_up(np.ones(len(tree.leaves), int))
    total, first_level = sizes[top] if top >= 0 else len(tree.leaves), tree.depths[top] if top >= 0 else 0
    inside = tree.subtree(top)
    largest = [sizes[level][inside[level]].max() for level in tree.levels[first_level:] if inside[level].any()]
    # A level that is nearly all one node says little, so it gets a narrow column and does not count.
    narrow = min(sum(int(size > 0.85 * total) for size in largest), 5)
    wide = min(len(largest) - narrow, _ICICLE_COLUMNS)
    edges = np.cumsum([0, *[_NARROW] * (narrow + 1), *[(1 - _NARROW * (narrow + 1)) / wide] * wide])

    def cell(node: int, column: int, start: float, height: float, hue: str, target: int) -> Markup:
        name, upright = tree.names[node] if node >= 0 else "everything", column <= narrow
        hint = f"{name}: {sizes[node]} classes" if tree.n_children[node] else name
        width = edges[column + 1] - edges[column] - 0.003
        return tag(
            "button" + ".chosen" * (node == chosen >= 0) + ".upright" * upright,
            name if height >= (0.15 if upright else thinnest_named) else "",
            send=None if preview else {"node": tree.ids[target] if target >= 0 else None},
            title=hint if column else "Zoom out",
            style=f"left:{edges[column]:.2%};top:{start:.3%};width:{width:.2%};height:{height:.3%};--hue:{hue}",
            tabindex=-1 if preview or height < thinnest_named else None,
        )

    def below(parent: int, column: int, start: float, hue: str | None) -> Iterator[Markup]:
        for n, node in enumerate(sorted(tree.children(parent), key=lambda child: -sizes[child])):
            height, colour = sizes[node] / total, hue or PALETTE[n % (len(PALETTE) - 1)]
            if height >= _THINNEST or (column == 1 and n < 500):
                yield cell(node, column, start, height, colour, node)
                if column < narrow + wide:
                    yield from below(node, column + 1, start, None if height > 0.6 else colour)
            start += height

    above = int(tree.parents[top]) if top == chosen >= 0 else top
    return tag(".icicle", cell(top, 0, 0.0, 1.0, GREY, above), below(top, 1, 0.0, None))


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
