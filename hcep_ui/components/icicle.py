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
    return _Icicle(tree, chosen, preview).draw()


class _Icicle:
    def __init__(self, tree: Hierarchy, chosen: int, preview: bool) -> None:
        self.tree = tree
        self.chosen = chosen
        self.preview = preview
        self.thinnest_named = 1.8 * _THINNEST_NAMED if preview else _THINNEST_NAMED

        is_leaf = chosen >= 0 and not tree.n_children[chosen]
        self.top = int(tree.parents[chosen]) if is_leaf else chosen
        self.sizes = tree.sum_up(np.ones(len(tree.leaves), int))
        self.total = self.sizes[self.top] if self.top >= 0 else len(tree.leaves)
        self.n_narrow, self.n_wide = self._count_columns()
        narrow_widths = [_NARROW] * (self.n_narrow + 1)
        wide_widths = [(1 - _NARROW * len(narrow_widths)) / self.n_wide] * self.n_wide
        self.edges = np.cumsum([0, *narrow_widths, *wide_widths])

    def _count_columns(self) -> tuple[int, int]:
        """The narrow and the wide ones below the top. A level that is nearly all one node says little: it is narrow."""
        tree = self.tree
        first_level = tree.depths[self.top] if self.top >= 0 else 0
        inside = tree.subtree(self.top)
        largest = [self.sizes[level][inside[level]].max() for level in tree.levels[first_level:] if inside[level].any()]
        dominated = [size for size in largest if size > 0.85 * self.total]
        n_narrow = min(len(dominated), _MOST_NARROW_COLUMNS, len(largest) - 1)
        return n_narrow, min(len(largest) - n_narrow, _MOST_WIDE_COLUMNS)

    def draw(self) -> Markup:
        zoomed_out = int(self.tree.parents[self.top]) if self._is_chosen(self.top) else self.top
        top = self._cell(self.top, column=0, start=0.0, height=1.0, hue=GREY, target=zoomed_out)
        return tag(".icicle", top, self._cells_under(self.top, column=1, start=0.0, hue=None))

    def _is_chosen(self, node: int) -> bool:
        return node >= 0 and node == self.chosen

    def _cells_under(self, parent: int, column: int, start: float, hue: str | None) -> Iterator[Markup]:
        """Without a ``hue`` to inherit, each child gets its own."""
        largest_first = sorted(self.tree.children(parent), key=lambda child: -self.sizes[child])
        for rank, node in enumerate(largest_first):
            height = self.sizes[node] / self.total
            colour = hue or _HUES[rank % len(_HUES)]
            if height >= _THINNEST or (column == 1 and rank < _MOST_SLIVERS):
                yield self._cell(node, column, start, height, colour, target=node)
                if column < self.n_narrow + self.n_wide:
                    inherited = None if height > 0.6 else colour
                    yield from self._cells_under(node, column + 1, start, inherited)
            start += height

    def _cell(self, node: int, column: int, start: float, height: float, hue: str, target: int) -> Markup:
        tree = self.tree
        name = tree.names[node] if node >= 0 else "everything"
        hint = f"{name}: {self.sizes[node]} classes" if tree.n_children[node] else name
        upright = column <= self.n_narrow
        name_fits = height >= (_THINNEST_NAMED_UPRIGHT if upright else self.thinnest_named)
        left = self.edges[column]
        width = self.edges[column + 1] - left - 0.003
        destination = {"node": tree.ids[target] if target >= 0 else None}
        return tag(
            with_classes("button", chosen=self._is_chosen(node), upright=upright),
            name if name_fits else "",
            send=None if self.preview else destination,
            title=hint if column else "Zoom out",
            style=f"left:{left:.2%};top:{start:.3%};width:{width:.2%};height:{height:.3%};--hue:{hue}",
            tabindex=-1 if self.preview or height < self.thinnest_named else None,
        )
