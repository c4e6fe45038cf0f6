"""Pictures of embedding space, as pure functions."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.palette import BLUE, GREY, ORANGE, PALETTE
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.geometry import Geometry
from hcep_ui.figures.charts import finish, plain

_BARE = {"visible": False}
_MOST_NODES = 3000
_LABELS_APART = np.cos(np.radians(9))  # nearer rays are named on hovering only


def cone_overview(real: Geometry, control: Geometry, chosen: int) -> go.Figure:
    titles = [plain(real.tree.titles[node]) for node in real.groups]
    marker = {
        "color": [ORANGE if node == chosen else BLUE for node in real.groups],
        "size": np.where(real.groups == chosen, 15, 9),
    }
    traces = [
        go.Scatter(
            x=control.half_angles,
            y=control.intrusions,
            mode="markers",
            name="shuffled",
            hoverinfo="skip",
            marker={"color": GREY, "opacity": 0.4, "symbol": "x"},
        ),
        go.Scatter(
            x=real.half_angles,
            y=real.intrusions,
            mode="markers",
            name="this tree (click a node)",
            text=titles,
            customdata=real.groups.tolist(),
            marker=marker,
            hovertemplate="%{text}: %{x:.1f}°, %{y:.1%}<extra></extra>",
        ),
    ]
    return finish(traces, "half-angle (degrees)", "non-descendants inside the cone", 400, yaxis_tickformat=".0%")


def cone_3d(geometry: Geometry, node: int) -> go.Figure:
    """A node's cone, its children's and its intruders, each at its true angle from the node's axis."""
    tree, cone = geometry.tree, geometry.cone(node)
    children, intruders = list(tree.children(node))[:14], cone.intruders[:10].tolist()
    directions = geometry.directions_in_3d(node, children + intruders)
    turn = np.linspace(0, 2 * np.pi, 40)

    def surface(axis: np.ndarray, half_angle: float, colour: str) -> go.Mesh3d:
        first, second = np.linalg.svd(axis[None])[2][1:]
        angle = np.radians(half_angle)
        rim = np.cos(angle) * axis + np.sin(angle) * (np.outer(np.cos(turn), first) + np.outer(np.sin(turn), second))
        x, y, z = np.vstack([np.zeros(3), rim]).T
        fan = np.arange(1, len(turn))
        return go.Mesh3d(x=x, y=y, z=z, i=0 * fan, j=fan, k=fan + 1, color=colour, opacity=0.18, hoverinfo="skip")

    traces: list[object] = [surface(np.array([0.0, 0.0, 1.0]), cone.half_angle, GREY)]
    labelled: list[np.ndarray] = []
    for n, (other, direction) in enumerate(zip(children + intruders, directions, strict=True)):
        colour, label = (BLUE if n < len(children) else ORANGE), f"{plain(tree.names[other])} {cone.angles[other]:.0f}°"
        if n < len(children) and tree.n_children[other]:
            traces.append(surface(direction, geometry.cone(other).half_angle, BLUE))
        x, y, z = np.array([np.zeros(3), direction]).T
        clear = n < len(children) and all(direction @ taken < _LABELS_APART for taken in labelled)
        labelled += [direction] * clear
        traces.append(
            go.Scatter3d(
                x=x,
                y=y,
                z=z,
                text=["", label],
                mode="lines+text" if clear else "lines",
                line={"color": colour, "width": 4},
                hoverinfo="text",
            )
        )
    # One scale on all axes keeps the angles true. Plotly's own "data" mode would push a narrow cone out of view.
    reach = max(np.abs(directions[:, :2]).max(), np.sin(np.radians(min(cone.half_angle, 90)))) + 0.25
    lowest = min(np.cos(np.radians(cone.half_angle)), 0)
    scene = {
        "xaxis": _BARE | {"range": [-reach, reach]},
        "yaxis": _BARE | {"range": [-reach, reach]},
        "zaxis": _BARE | {"range": [lowest, 1.1]},
        "aspectratio": {"x": 2 * reach, "y": 2 * reach, "z": 1.1 - lowest},
        "camera_eye": {"x": 1.2 * reach, "y": 0.5 * reach, "z": 0.75 + reach},
        "camera_center": {"x": 0, "y": 0, "z": 0.2},
    }
    return finish(traces, height=400, scene=scene, showlegend=False, margin={"t": 0})


def embedding_map(
    tree: Hierarchy, nodes: np.ndarray, images: np.ndarray, rows: np.ndarray, leaves: np.ndarray, level: int
) -> go.Figure:
    """Images as dots and prototypes as diamonds, coloured by their ancestor at a level, with the tree's edges."""
    shown = np.arange(min(len(tree), _MOST_NODES))
    below = shown[tree.parents[shown] >= 0]
    edges = np.stack([nodes[below], nodes[tree.parents[below]], np.full((len(below), 2), np.nan)], axis=1).reshape(
        -1, 2
    )
    of_images, of_nodes = tree.at_level(leaves, level), tree.at_level(shown, level)
    groups, sizes = np.unique(tree.at_level(tree.leaves, level), return_counts=True)
    traces = [
        go.Scattergl(
            x=edges[:, 0],
            y=edges[:, 1],
            mode="lines",
            line={"color": GREY, "width": 0.6},
            opacity=0.5,
            hoverinfo="skip",
            showlegend=False,
        )
    ]
    outline = {"width": 2 if len(tree) < 200 else 0, "color": "#666666"}
    ranked = groups[np.argsort(-sizes, kind="stable")]
    for n, colour in enumerate(PALETTE[: len(ranked)]):
        members = ranked[n :: len(PALETTE)]
        dots, marks = np.isin(of_images, members), shown[np.isin(of_nodes, members)]
        name = plain(tree.titles[members[0]]) + (f" and {len(members) - 1} more" if len(members) > 1 else "")
        common = {"mode": "markers", "name": name, "legendgroup": str(n), "hoverinfo": "text"}
        traces += [
            go.Scattergl(
                x=images[dots, 0],
                y=images[dots, 1],
                text=[plain(tree.names[leaf]) for leaf in leaves[dots]],
                customdata=rows[dots].tolist(),
                marker={"color": colour, "size": 5, "opacity": 0.6},
                showlegend=False,
                **common,
            ),
            go.Scattergl(
                x=nodes[marks, 0],
                y=nodes[marks, 1],
                text=[plain(tree.names[node]) for node in marks],
                customdata=(-1 - marks).tolist(),
                **common,
                marker={"color": colour, "size": 13 if len(tree) < 200 else 7, "symbol": "diamond", "line": outline},
            ),
        ]
    return finish(traces, height=520, xaxis=_BARE, yaxis=_BARE, dragmode="select")


def concept_map(groups: Mapping[str, np.ndarray]) -> go.Figure:
    """Points (·, 2) by name: the others in grey, then the concept's own."""
    traces = [
        go.Scatter(
            x=xy[:, 0],
            y=xy[:, 1],
            name=plain(name),
            mode="markers",
            hoverinfo="skip",
            marker={"color": colour, "size": 5, "opacity": 0.6},
        )
        for (name, xy), colour in zip(groups.items(), (GREY, BLUE), strict=True)
    ]
    return finish(traces, height=260, xaxis=_BARE, yaxis=_BARE)
