"""Maps of embedding space, as pure functions."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.style import BLUE, GREY, HIDDEN_AXIS, PALETTE, finish, plain
from hcep_core.hierarchy.tree import Hierarchy

_MOST_NODES = 3000
_SMALL_TREE = 200


def embedding_map(
    tree: Hierarchy, nodes: np.ndarray, images: np.ndarray, rows: np.ndarray, leaves: np.ndarray, level: int
) -> go.Figure:
    """Images as dots and prototypes as diamonds, coloured by their ancestor at a level, with the tree's edges.

    ``nodes`` (nodes, 2) and ``images`` (n, 2) are places; ``rows`` and ``leaves`` (n,) go with the images.
    A dot's ``customdata`` is its row, and a diamond's is -1 - its node.
    """
    shown = np.arange(min(len(tree), _MOST_NODES))
    group_of_image = tree.at_level(leaves, level)
    group_of_node = tree.at_level(shown, level)
    groups, sizes = np.unique(tree.at_level(tree.leaves, level), return_counts=True)
    largest_first = groups[np.argsort(-sizes, kind="stable")]

    traces = [_edges(tree, nodes, shown)]
    for number, colour in enumerate(PALETTE[: len(groups)]):
        members = largest_first[number :: len(PALETTE)]
        name = plain(tree.titles[members[0]])
        if len(members) > 1:
            name += f" and {len(members) - 1} more"
        own_images = np.isin(group_of_image, members)
        own_nodes = shown[np.isin(group_of_node, members)]
        dots = _dots(tree, images[own_images], rows[own_images], leaves[own_images], colour)
        diamonds = _diamonds(tree, nodes[own_nodes], own_nodes, colour)
        for trace in (dots, diamonds):
            traces.append(trace.update(mode="markers", name=name, legendgroup=str(number), hoverinfo="text"))
    return finish(traces, height=520, xaxis=HIDDEN_AXIS, yaxis=HIDDEN_AXIS, dragmode="select")


def _edges(tree: Hierarchy, places: np.ndarray, shown: np.ndarray) -> go.Scattergl:
    children = shown[tree.parents[shown] >= 0]
    gaps = np.full((len(children), 2), np.nan)
    x, y = np.stack([places[children], places[tree.parents[children]], gaps], axis=1).reshape(-1, 2).T
    line = {"color": GREY, "width": 0.6}
    return go.Scattergl(x=x, y=y, mode="lines", line=line, opacity=0.5, hoverinfo="skip", showlegend=False)


def _dots(tree: Hierarchy, places: np.ndarray, rows: np.ndarray, leaves: np.ndarray, colour: str) -> go.Scattergl:
    return go.Scattergl(
        x=places[:, 0],
        y=places[:, 1],
        text=[plain(tree.names[leaf]) for leaf in leaves],
        customdata=rows.tolist(),
        marker={"color": colour, "size": 5, "opacity": 0.6},
        showlegend=False,
    )


def _diamonds(tree: Hierarchy, places: np.ndarray, nodes: np.ndarray, colour: str) -> go.Scattergl:
    has_room = len(tree) < _SMALL_TREE
    outline = {"width": 2 if has_room else 0, "color": "#666666"}
    return go.Scattergl(
        x=places[:, 0],
        y=places[:, 1],
        text=[plain(tree.names[node]) for node in nodes],
        customdata=(-1 - nodes).tolist(),
        marker={"color": colour, "size": 13 if has_room else 7, "symbol": "diamond", "line": outline},
    )


def concept_map(groups: Mapping[str, np.ndarray]) -> go.Figure:
    """Points (·, 2) by name: the others in grey, then the concept's own."""
    traces = []
    for (name, places), colour in zip(groups.items(), (GREY, BLUE), strict=True):
        x, y = places.T
        marker = {"color": colour, "size": 5, "opacity": 0.6}
        traces.append(go.Scatter(x=x, y=y, name=plain(name), mode="markers", hoverinfo="skip", marker=marker))
    return finish(traces, height=260, xaxis=HIDDEN_AXIS, yaxis=HIDDEN_AXIS)
