"""General Plotly charts, as pure functions."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcep_core.figures.palette import BLUE, GREY, ORANGE, PALETTE
from hcep_core.pursuit.solvers.registry import SOLVERS

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "star")


def plain(text: str) -> str:
    """Plotly reads labels as HTML."""
    return escape(text, quote=False)


def finish(traces: list[Any], across: str = "", up: str = "", height: int = 340, **layout: Any) -> go.Figure:
    base = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "xaxis": {"title": across},
        "yaxis": {"title": up},
    }
    if layout.get("yaxis_tickformat") == ".0%":  # a flat line would get an axis from 0% to 200%
        layout["yaxis_autorangeoptions"] = {"clipmin": -0.03, "clipmax": 1.015}
    return go.Figure(traces, base).update_layout(**layout)


def histograms(samples: Mapping[str, np.ndarray], across: str) -> go.Figure:
    """Outlines on shared bins. The first is the real thing and the second its control."""
    samples = {name: values[np.isfinite(values)] for name, values in samples.items()}
    everything = np.concatenate([*samples.values()])
    edges = np.histogram_bin_edges(everything, int(np.clip(len(everything) ** 0.5 * 1.5, 8, 50)))
    traces = [
        go.Bar(
            x=(edges[1:] + edges[:-1]) / 2,
            y=np.histogram(values, edges)[0] / max(len(values), 1),
            name=name,
            marker_color=colour,
            opacity=0.6,
        )
        for (name, values), colour in zip(samples.items(), (BLUE, GREY, ORANGE), strict=False)
    ]
    return finish(traces, across, "share", barmode="overlay", bargap=0.03, yaxis_tickformat=".0%")


def lines(
    rows: Sequence[Mapping[str, Any]], across: str, up: str, by: str, order: Iterable[str] = (), **layout: Any
) -> go.Figure:
    """One line for each value of ``by``. Its place in ``order`` fixes its colour from chart to chart."""
    names = list(dict.fromkeys([*order, *(row[by] for row in rows)]))
    traces = [
        go.Scatter(
            x=[row[across] for row in own],
            y=[row[up] for row in own],
            name=plain(name),
            mode="lines+markers",
            line_color=GREY if name == "shuffled" else PALETTE[n % len(PALETTE)],
            marker_symbol=_SYMBOLS[n % len(_SYMBOLS)],
        )
        for n, name in enumerate(names)
        if (own := [row for row in rows if row[by] == name and row[up] is not None])
    ]
    if rows and max(row[across] for row in rows) <= 8:
        layout = {"xaxis_dtick": 1} | layout
    return finish(traces, across, up, showlegend=True, **layout)


def method_curve(rows: Sequence[Mapping[str, Any]], across: str, up: str) -> go.Figure:
    """For a row of narrow charts. The margin is fixed, so that their plots line up whatever their legends hold."""
    ticks = sorted({row[across] for row in rows})
    return lines(
        rows,
        across,
        up,
        "method",
        SOLVERS,
        height=470,
        margin={"b": 200, "t": 10},
        legend={"y": -0.25, "yanchor": "top"},
        xaxis={"tickvals": ticks, "type": "linear" if across == "sparsity" else "log"},
        yaxis_tickformat=".0%",
    )


def accuracy_bars(accuracies: Mapping[str, float]) -> go.Figure:
    values = list(accuracies.values())
    bars = go.Bar(x=values, y=[*map(plain, accuracies)], orientation="h", marker_color=BLUE, texttemplate="%{x:.1%}")
    axis = {"tickformat": ".0%", "range": [0, 1]}
    return finish([bars], "task accuracy", height=90 + 28 * len(values), xaxis=axis, yaxis_autorange="reversed")


def method_scores(methods: Mapping[str, Mapping[str, Any]]) -> go.Figure:
    """Accuracy, precision and recall of each method, with their intervals."""
    traces = []
    for n, (key, name) in enumerate(
        (("accuracy", "accuracy"), ("precision", "path precision"), ("recall", "path recall"))
    ):
        values = np.array([scores[key] for scores in methods.values()])
        low, high = np.array([scores["intervals"][key] for scores in methods.values()]).T
        errors = {"array": high - values, "arrayminus": values - low, "thickness": 1.5}
        marker = {"color": PALETTE[n], "symbol": _SYMBOLS[n], "size": 9}
        traces.append(go.Scatter(x=list(methods), y=values, error_y=errors, name=name, mode="markers", marker=marker))
    bounds = [bound for scores in methods.values() for interval in scores["intervals"].values() for bound in interval]
    axis = {"tickformat": ".0%", "range": [min(bounds) - 0.03, min(max(bounds) + 0.03, 1.008)]}
    return finish(traces, height=300, scattermode="group", scattergap=0.6, yaxis=axis)
