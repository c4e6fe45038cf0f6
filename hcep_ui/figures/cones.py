"""The cones' interactive figures, as pure functions."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.layout import HIDDEN_AXIS, PERCENT_AXIS, finish, plain
from hcep_core.figures.palette import BLUE, GREY, ORANGE
from hcep_core.pursuit.geometry import Geometry

_MOST_CHILDREN = 14
_MOST_INTRUDERS = 10
_LABELS_APART = np.cos(np.radians(9))  # nearer rays are named on hovering only


def cone_overview(real: Geometry, control: Geometry, chosen: int) -> go.Figure:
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
        text=[plain(real.tree.titles[node]) for node in real.groups],
        customdata=real.groups.tolist(),
        marker={"color": colours, "size": np.where(real.groups == chosen, 15, 9)},
        hovertemplate="%{text}: %{x:.1f}°, %{y:.1%}<extra></extra>",
    )
    return finish([shuffled, ours], "half-angle (degrees)", "non-descendants inside the cone", 400, yaxis=PERCENT_AXIS)


def cone_3d(geometry: Geometry, node: int) -> go.Figure:
    """A node's cone, its children's and its intruders, each at its true angle from the node's axis."""
    tree = geometry.tree
    cone = geometry.cone(node)
    children = list(tree.children(node))[:_MOST_CHILDREN]
    intruders = cone.intruders[:_MOST_INTRUDERS].tolist()
    directions = geometry.directions_in_3d(node, children + intruders)

    def label(other: int) -> str:
        return f"{plain(tree.names[other])} {cone.angles[other]:.0f}°"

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
    return finish(traces, height=400, scene=_scene(directions, cone.half_angle), showlegend=False, margin={"t": 0})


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
