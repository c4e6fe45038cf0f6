"""A node's cone, seen from the side."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.layout import HIDDEN_AXIS, PRINT_TEMPLATE, finish, heading, plain
from hcep_core.figures.palette import BLUE, GREY, ORANGE
from hcep_core.pursuit.geometry import Geometry

_MOST_RAYS = 12
_LEFT = -1
_RIGHT = 1
_PIXELS = 220  # to a ray's length, which is the unit of the other distances
_LABEL_GAP = 0.075
_LEADER = 0.18
_ROOM_FOR_LABELS = 0.9


def cone_figure(geometry: Geometry, node: int) -> go.Figure:
    """A node's cone (equation 2), with its children on the left and the nodes that intrude on the right.

    Each ray is at its true angle from the node's axis; the angles between rays mean nothing. At most 12 are drawn
    on each side, those nearest the axis.
    """
    tree = geometry.tree
    cone = geometry.cone(node)
    children = sorted(tree.children(node), key=lambda child: cone.angles[child])
    sides = (("children", children, _LEFT, BLUE), ("intruders", cone.intruders.tolist(), _RIGHT, ORANGE))
    wedge = _tips(np.linspace(-cone.half_angle, cone.half_angle, 61))
    column = wedge[:, 0].max() + _LEADER

    traces = [_wedge(wedge, cone.half_angle), _axis_line()]
    labels = []
    for kind, nodes, side, colour in sides:
        shown = nodes[:_MOST_RAYS]
        if not shown:
            continue
        tips = _tips(side * cone.angles[shown])
        name = kind if len(shown) == len(nodes) else f"{kind} ({len(shown)} of {len(nodes):,})"
        traces.append(_rays(tips, name, colour))
        texts = [f"{plain(tree.names[other])} {cone.angles[other]:.0f}°" for other in shown]
        labels += _labels(tips, texts, side * column)

    bottom = min(wedge[:, 1].min(), 0) - _LABEL_GAP
    top = max([1.0, *(label.ay for label in labels)]) + _LABEL_GAP
    reach = column + _ROOM_FOR_LABELS
    return finish(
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


def _axis_line() -> go.Scatter:
    line = {"color": GREY, "width": 1, "dash": "dash"}
    return go.Scatter(x=[0, 0], y=[0, 1], mode="lines", line=line, showlegend=False, hoverinfo="skip")


def _rays(tips: np.ndarray, name: str, colour: str) -> go.Scatter:
    across = []
    up = []
    for x, y in tips.tolist():
        across += [0, x, None]
        up += [0, y, None]
    return go.Scatter(x=across, y=up, name=name, mode="lines", line={"color": colour, "width": 1.5}, hoverinfo="skip")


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
