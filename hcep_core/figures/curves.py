"""Line charts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from hcep_core.figures.layout import PERCENT_AXIS, PRINT_TEMPLATE, finish, plain
from hcep_core.figures.palette import GREY, PALETTE, SYMBOLS

CONTROL = "shuffled"
"""The name of a line that shows chance. It is drawn in grey."""
_MOST_UNIT_TICKS = 8


def line_figure(
    lines: Mapping[str, Sequence[tuple[float, float]]], across: str, up: str, order: Iterable[str] = (), **layout: Any
) -> go.Figure:
    """Named lines of (whole number, value) points. A name's place in ``order`` fixes its colour in every chart."""
    traces = []
    for number, name in enumerate(dict.fromkeys([*order, *lines])):
        if points := lines.get(name):
            traces.append(_line(name, points, number))
    if all(max(trace.x) <= _MOST_UNIT_TICKS for trace in traces):
        layout = {"xaxis_dtick": 1} | layout
    return finish(traces, across, up, showlegend=True, **layout)


def _line(name: str, points: Sequence[tuple[float, float]], number: int) -> go.Scatter:
    return go.Scatter(
        x=[x for x, _ in points],
        y=[y for _, y in points],
        name=plain(name),
        mode="lines+markers",
        line_color=GREY if name == CONTROL else PALETTE[number % len(PALETTE)],
        marker_symbol=SYMBOLS[number % len(SYMBOLS)],
    )


def intervention_figure(curves: Mapping[str, Sequence[tuple[int, float]]], measure: str = "accuracy") -> go.Figure:
    """Accuracy by the number of concepts corrected. Each named curve is a list of (number, accuracy)."""
    return line_figure(curves, "concepts corrected", measure, height=400, yaxis=PERCENT_AXIS, template=PRINT_TEMPLATE)
