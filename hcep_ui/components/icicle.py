"""A hierarchy as columns of nested boxes, in HTML."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from hcep_core.figures.style import GREY, PALETTE
from hcep_core.tasks.types import Hierarchy
from hcep_ui.components.markup import tag, with_classes

_MOST_WIDE_COLUMNS = 4
_MOST_NARROW_COLUMNS = 5
_MOST_SLIVERS = 500
_HUES = PALETTE[:-1]  # grey is the top's

# Shares of the whole drawing's width or height.
_NARROW = 0.045
_THINNEST = 0.004
_THINNEST_NAMED = 0.026
_THINNEST_NAMED_UPRIGHT = 0.15


def icicle(tree: Hierarchy, chosen: int, preview: bool = False) -> Markup:
    """Zoomed to a node, or to a leaf's parent. Heights count classes, and slivers too thin to see are left out.

    A ``preview`` is low, and cannot be clicked.
    """
    is_leaf = chosen >= 0 and not tree.n_children[chosen]
    top = int(tree.parents[chosen]) if is_leaf else chosen
    sizes = tree.sum_up(np.ones(len(tree.leaves), int))
    heights = sizes / (sizes[top] if top >= 0 else len(tree.leaves))
    n_narrow, n_wide = _count_columns(tree, top, heights)
    widths = [_NARROW] * n_narrow + [(1 - _NARROW * n_narrow) / n_wide] * n_wide
    thinnest_named = 1.8 * _THINNEST_NAMED if preview else _THINNEST_NAMED

    def cell(node: int, column: int, start: float, hue: str, target: int) -> Markup:
        name, height = (tree.names[node], heights[node]) if node >= 0 else ("everything", 1.0)
        hint = f"{name}: {sizes[node]} classes" if tree.n_children[node] else name
        upright = column < n_narrow
        name_fits = height >= (_THINNEST_NAMED_UPRIGHT if upright else thinnest_named)
        across = f"left:{sum(widths[:column]):.2%};width:{widths[column] - 0.003:.2%}"
        return tag(
            with_classes("button", chosen=node >= 0 and node == chosen, upright=upright),
            name if name_fits else "",
            send=None if preview else {"node": tree.ids[target] if target >= 0 else None},
            title=hint if column else "Zoom out",
            style=f"{across};top:{start:.3%};height:{height:.3%};--hue:{hue}",
            tabindex=-1 if preview or height < thinnest_named else None,
        )

    def cells_under(parent: int, column: int, start: float, hue: str | None) -> Iterator[Markup]:
        """Without a ``hue`` to inherit, each child gets its own."""
        largest_first = sorted(tree.children(parent), key=lambda child: -sizes[child])
        for rank, node in enumerate(largest_first):
            colour = hue or _HUES[rank % len(_HUES)]
            if heights[node] >= _THINNEST or (column == 1 and rank < _MOST_SLIVERS):
                yield cell(node, column, start, colour, target=node)
                if column + 1 < len(widths):
                    yield from cells_under(node, column + 1, start, None if heights[node] > 0.6 else colour)
            start += heights[node]

    zoomed_out = int(tree.parents[chosen]) if chosen >= 0 else -1
    return tag(".icicle", cell(top, 0, 0.0, GREY, target=zoomed_out), cells_under(top, 1, 0.0, None))


def _count_columns(tree: Hierarchy, top: int, heights: np.ndarray) -> tuple[int, int]:
    """The narrow columns and the wide ones. The top's is narrow, as is that of a level which is nearly all one node."""
    first_level = tree.depths[top] if top >= 0 else 0
    inside = tree.subtree(top)
    tallest = [heights[level][inside[level]].max() for level in tree.levels[first_level:] if inside[level].any()]
    n_dominated = min(sum(height > 0.85 for height in tallest), _MOST_NARROW_COLUMNS, len(tallest) - 1)
    return 1 + n_dominated, min(len(tallest) - n_dominated, _MOST_WIDE_COLUMNS)
