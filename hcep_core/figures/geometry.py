"""Plotly figures of the embedding space: the cones of a tree's nodes, and maps in two dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.style import (
    BLUE,
    GREY,
    HIDDEN_AXIS,
    ORANGE,
    PALETTE,
    PERCENT_AXIS,
    PRINT_TEMPLATE,
    escape_label,
    heading,
    make_figure,
)
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.geometry import Geometry

_MOST_RAYS = 12
_LEFT = -1
_RIGHT = 1
_PIXELS = 220  # to a ray's length, which is the unit of the other distances
_LABEL_GAP = 0.075
_LEADER = 0.18
_ROOM_FOR_LABELS = 0.9
_MOST_CHILDREN = 14
_MOST_INTRUDERS = 10
_LABELS_APART = np.cos(np.radians(9))  # nearer rays are named on hovering only
_MOST_NODES = 3000
_SMALL_TREE = 200
_DOT = {"size": 5, "opacity": 0.6}


def cone_figure(geometry: Geometry, node: int) -> go.Figure:
    """A node's cone (equation 2), with its children on the left and the nodes that intrude on the right.

    Each ray is at its true angle from the node's axis; the angles between rays mean nothing. At most 12 are drawn
    on each side, those nearest the axis.
    """
    tree = geometry.tree
    cone = geometry.cone(node)
    children = sorted(tree.children(node), key=lambda child: cone.angles[child])
    halves = (("children", children, _LEFT, BLUE), ("intruders", cone.intruders.tolist(), _RIGHT, ORANGE))
    wedge = _tips(np.linspace(-cone.half_angle, cone.half_angle, 61))
    column = wedge[:, 0].max() + _LEADER

    axis = _rays(_tips(np.zeros(1)), GREY, line_width=1, line_dash="dash", showlegend=False)
    traces = [_wedge(wedge, cone.half_angle), axis]
    labels = []
    for kind, nodes, sign, colour in halves:
        shown = nodes[:_MOST_RAYS]
        if not shown:
            continue
        tips = _tips(sign * cone.angles[shown])
        name = kind if len(shown) == len(nodes) else f"{kind} ({len(shown)} of {len(nodes):,})"
        traces.append(_rays(tips, colour, line_width=1.5, name=name))
        texts = [f"{escape_label(tree.names[other])} {cone.angles[other]:.0f}°" for other in shown]
        labels += _labels(tips, texts, sign * column)

    bottom = min(wedge[:, 1].min(), 0) - _LABEL_GAP
    top = max([1.0, *(label.ay for label in labels)]) + _LABEL_GAP
    reach = column + _ROOM_FOR_LABELS
    return make_figure(
        traces,
        height=round(_PIXELS * (top - bottom)) + 95,
        template=PRINT_TEMPLATE,
        title=heading(tree.names[node]),
        annotations=labels,
        margin={"t": 45, "b": 50},
        legend={"x": 0.5, "xanchor": "center", "y": 0, "yanchor": "top"},
        showlegend=True,
        xaxis=HIDDEN_AXIS | {"range": [-reach, reach]},
        yaxis=HIDDEN_AXIS | {"range": [bottom, top], "scaleanchor": "x"},
    )


def _tips(degrees: np.ndarray) -> np.ndarray:
    """(n, 2): unit vectors, turned clockwise from straight up."""
    angles = np.radians(degrees)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _wedge(arc: np.ndarray, half_angle: float) -> go.Scatter:
    return go.Scatter(
        x=[0, *arc[:, 0].tolist(), 0],
        y=[0, *arc[:, 1].tolist(), 0],
        name=f"cone, half-angle {half_angle:.1f}°",
        mode="lines",
        fill="toself",
        fillcolor="rgba(140, 140, 140, 0.15)",
        line={"color": GREY, "width": 1},
        hoverinfo="skip",
    )


def _segments(starts: np.ndarray, ends: np.ndarray, **style: Any) -> dict[str, Any]:
    """The arguments of one trace that draws a line from each of ``starts`` (n, 2) to its end."""
    gaps = np.full_like(ends, np.nan)
    x, y = np.stack([starts, ends, gaps], axis=1).reshape(-1, 2).T
    return {"x": x, "y": y, "mode": "lines", "hoverinfo": "skip", **style}


def _rays(tips: np.ndarray, colour: str, **style: Any) -> go.Scatter:
    return go.Scatter(_segments(np.zeros_like(tips), tips, line_color=colour, **style))


def _labels(tips: np.ndarray, texts: Sequence[str], column: float) -> list[go.layout.Annotation]:
    """A column of labels for tips that run from high to low. Each is raised until it clears the one below."""
    labels = []
    height = -np.inf
    for (x, y), text in zip(tips[::-1].tolist(), reversed(texts), strict=True):
        height = max(y, height + _LABEL_GAP)
        label = go.layout.Annotation(
            text=text,
            x=x,
            y=y,
            ax=column,
            ay=height,
            axref="x",
            ayref="y",
            xanchor="left" if column > 0 else "right",
            arrowcolor="rgba(140, 140, 140, 0.6)",
            arrowwidth=0.6,
            arrowhead=0,
        )
        labels.append(label)
    return labels


def cone_overview(real: Geometry, control: Geometry, chosen: int) -> go.Figure:
    """Every cone's half-angle against its share of intruders. A point's ``customdata`` is its node."""
    shuffled = go.Scatter(
        x=control.half_angles,
        y=control.intrusions,
        mode="markers",
        name="shuffled",
        hoverinfo="skip",
        marker={"color": GREY, "opacity": 0.4, "symbol": "x"},
    )
    colours = [ORANGE if node == chosen else BLUE for node in real.groups]
    ours = go.Scatter(
        x=real.half_angles,
        y=real.intrusions,
        mode="markers",
        name="this tree (click a node)",
        text=[escape_label(real.tree.titles[node]) for node in real.groups],
        customdata=real.groups.tolist(),
        marker={"color": colours, "size": np.where(real.groups == chosen, 15, 9)},
        hovertemplate="%{text}: %{x:.1f}°, %{y:.1%}<extra></extra>",
    )
    return make_figure(
        [shuffled, ours], "half-angle (degrees)", "non-descendants inside the cone", 400, yaxis=PERCENT_AXIS
    )


def cone_3d(geometry: Geometry, node: int) -> go.Figure:
    """A node's cone, its children's and its intruders, each at its true angle from the node's axis."""
    tree = geometry.tree
    cone = geometry.cone(node)
    children = list(tree.children(node))[:_MOST_CHILDREN]
    intruders = cone.intruders[:_MOST_INTRUDERS].tolist()
    directions = geometry.directions_in_3d(node, children + intruders)

    def label(other: int) -> str:
        return f"{escape_label(tree.names[other])} {cone.angles[other]:.0f}°"

    traces = [_surface(np.array([0.0, 0.0, 1.0]), cone.half_angle, GREY)]
    labelled: list[np.ndarray] = []
    for child, direction in zip(children, directions[: len(children)], strict=True):
        if tree.n_children[child]:
            traces.append(_surface(direction, geometry.cone(child).half_angle, BLUE))
        has_room = all(direction @ taken < _LABELS_APART for taken in labelled)
        if has_room:
            labelled.append(direction)
        traces.append(_ray(direction, label(child), BLUE, show_label=has_room))
    for intruder, direction in zip(intruders, directions[len(children) :], strict=True):
        traces.append(_ray(direction, label(intruder), ORANGE, show_label=False))
    return make_figure(traces, height=400, scene=_scene(directions, cone.half_angle), showlegend=False, margin={"t": 0})


def _surface(axis: np.ndarray, half_angle: float, colour: str) -> go.Mesh3d:
    """A fan of triangles from the origin to the rim."""
    turn = np.linspace(0, 2 * np.pi, 40)
    first, second = np.linalg.svd(axis[None]).Vh[1:]
    circle = np.outer(np.cos(turn), first) + np.outer(np.sin(turn), second)
    angle = np.radians(half_angle)
    rim = np.cos(angle) * axis + np.sin(angle) * circle
    x, y, z = np.vstack([np.zeros(3), rim]).T
    fan = np.arange(1, len(turn))
    return go.Mesh3d(
        x=x, y=y, z=z, i=np.zeros_like(fan), j=fan, k=fan + 1, color=colour, opacity=0.18, hoverinfo="skip"
    )


def _ray(direction: np.ndarray, label: str, colour: str, show_label: bool) -> go.Scatter3d:
    x, y, z = np.array([np.zeros(3), direction]).T
    mode = "lines+text" if show_label else "lines"
    line = {"color": colour, "width": 4}
    return go.Scatter3d(x=x, y=y, z=z, text=["", label], mode=mode, line=line, hoverinfo="text")


def _scene(directions: np.ndarray, half_angle: float) -> dict[str, Any]:
    """One scale on all axes keeps the angles true. Plotly's own "data" mode would push a narrow cone out of view."""
    widest_ray = np.abs(directions[:, :2]).max()
    radius = np.sin(np.radians(min(half_angle, 90)))
    reach = max(widest_ray, radius) + 0.25
    lowest = min(np.cos(np.radians(half_angle)), 0)
    return {
        "xaxis": HIDDEN_AXIS | {"range": [-reach, reach]},
        "yaxis": HIDDEN_AXIS | {"range": [-reach, reach]},
        "zaxis": HIDDEN_AXIS | {"range": [lowest, 1.1]},
        "aspectratio": {"x": 2 * reach, "y": 2 * reach, "z": 1.1 - lowest},
        "camera_eye": {"x": 1.2 * reach, "y": 0.5 * reach, "z": 0.75 + reach},
        "camera_center": {"x": 0, "y": 0, "z": 0.2},
    }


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

    children = shown[tree.parents[shown] >= 0]
    edges = _segments(nodes[children], nodes[tree.parents[children]], line={"color": GREY, "width": 0.6})
    has_room = len(tree) < _SMALL_TREE
    outline = {"width": 2 if has_room else 0, "color": "#666666"}
    diamond = {"size": 13 if has_room else 7, "symbol": "diamond", "line": outline}

    def points(places: np.ndarray, named_after: np.ndarray, data: np.ndarray, **style: Any) -> go.Scattergl:
        names = [escape_label(tree.names[node]) for node in named_after]
        x, y = places.T
        return go.Scattergl(x=x, y=y, text=names, customdata=data.tolist(), mode="markers", hoverinfo="text", **style)

    traces = [go.Scattergl(edges, opacity=0.5, showlegend=False)]
    for number, colour in enumerate(PALETTE[: len(groups)]):
        members = largest_first[number :: len(PALETTE)]
        name = escape_label(tree.titles[members[0]])
        if len(members) > 1:
            name += f" and {len(members) - 1} more"
        own_images = np.isin(group_of_image, members)
        own_nodes = shown[np.isin(group_of_node, members)]
        style = {"name": name, "legendgroup": str(number), "marker_color": colour}
        traces += [
            points(images[own_images], leaves[own_images], rows[own_images], marker=_DOT, showlegend=False, **style),
            points(nodes[own_nodes], own_nodes, -1 - own_nodes, marker=diamond, **style),
        ]
    return make_figure(traces, height=520, xaxis=HIDDEN_AXIS, yaxis=HIDDEN_AXIS, dragmode="select")


def concept_map(name: str, own: np.ndarray, others: np.ndarray) -> go.Figure:
    """The places (n, 2) of a concept's own images, over those of the others in grey."""
    traces = [
        go.Scatter(x=x, y=y, name=label, mode="markers", hoverinfo="skip", marker=_DOT, marker_color=colour)
        for label, (x, y), colour in (("others", others.T, GREY), (escape_label(name), own.T, BLUE))
    ]
    return make_figure(traces, height=260, xaxis=HIDDEN_AXIS, yaxis=HIDDEN_AXIS)
