"""Plotly charts: lines, bars, histograms, an explanation's path and a concept's exemplars."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from PIL import Image, ImageOps

from hcep_core.figures.style import (
    BLUE,
    GREY,
    HIDDEN_AXIS,
    ORANGE,
    PALETTE,
    PERCENT_AXIS,
    PRINT_TEMPLATE,
    SYMBOLS,
    escape_label,
    heading,
    make_figure,
)
from hcep_core.pursuit.comparison import CurvePoint, MethodScores
from hcep_core.pursuit.explanation import SURE, Explanation
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.runtime.errors import HcepError

_CONTROL = "shuffled"
"""The name of a line that shows chance. It is drawn in grey."""
_MOST_UNIT_TICKS = 8
_Measure = Literal["accuracy", "precision", "recall"]
_STEP_HEIGHT = 30
_ROOM_FOR_TEXT = 0.6
_COLUMNS = 6
_CELL_PIXELS = 112
_FILLED = 0.95
_FEWEST_PIXELS_WIDE = 360  # so that the title fits over one picture


def line_figure(
    lines: Mapping[str, Sequence[tuple[float, float]]],
    x_name: str,
    y_name: str,
    order: Iterable[str] = (),
    **layout: Any,
) -> go.Figure:
    """Named lines of (whole number, value) points. A name's place in ``order`` fixes its colour in every chart."""
    traces = []
    for number, name in enumerate(dict.fromkeys([*order, *lines])):
        if points := lines.get(name):
            x, y = zip(*points, strict=True)
            colour = GREY if name == _CONTROL else PALETTE[number % len(PALETTE)]
            symbol = SYMBOLS[number % len(SYMBOLS)]
            line = go.Scatter(
                x=x, y=y, name=escape_label(name), mode="lines+markers", line_color=colour, marker_symbol=symbol
            )
            traces.append(line)
    if all(max(trace.x) <= _MOST_UNIT_TICKS for trace in traces):
        layout = {"xaxis_dtick": 1} | layout
    return make_figure(traces, x_name, y_name, showlegend=True, **layout)


def intervention_figure(
    curves: Mapping[str, Sequence[tuple[int, float]]],
    measure: str = "accuracy",
    random_runs: Sequence[Mapping[int, float]] = (),
) -> go.Figure:
    """Accuracy by the number of concepts corrected. Each named curve is a list of (number, accuracy).

    A band in the colour of the curve named ``random`` spans the ``random_runs``.
    """
    figure = line_figure(curves, "concepts corrected", measure, height=400, yaxis=PERCENT_AXIS, template=PRINT_TEMPLATE)
    if random_runs:
        counts = list(random_runs[0])
        accuracies = np.array([list(run.values()) for run in random_runs])
        figure.add_scatter(
            x=counts + counts[::-1],
            y=[*accuracies.max(0), *accuracies.min(0)[::-1]],
            mode="none",
            fill="toself",
            fillcolor=next(figure.select_traces({"name": "random"})).line.color,
            opacity=0.25,
            hoverinfo="skip",
            showlegend=False,
        )
    return figure


def histograms(samples: Mapping[str, np.ndarray], x_name: str) -> go.Figure:
    """Up to three histograms on shared bins. The second is the first's control, and is grey."""
    finite = {name: values[np.isfinite(values)] for name, values in samples.items()}
    everything = np.concatenate(list(finite.values()))
    n_bins = int(np.clip(1.5 * np.sqrt(len(everything)), 8, 50))
    edges = np.histogram_bin_edges(everything, n_bins)
    centres = (edges[1:] + edges[:-1]) / 2
    traces = []
    for (name, values), colour in zip(finite.items(), (BLUE, GREY, ORANGE), strict=False):
        counts, _ = np.histogram(values, edges)
        traces.append(go.Bar(x=centres, y=counts / max(len(values), 1), name=name, marker_color=colour, opacity=0.6))
    return make_figure(traces, x_name, "share", barmode="overlay", bargap=0.03, yaxis=PERCENT_AXIS)


def method_lines(rows: Iterable[Mapping[str, Any]], x_name: str, y_name: str, **layout: Any) -> go.Figure:
    """Two columns of a table, with a line for each ``method`` in the colour that it has in every chart."""
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if row[y_name] is not None:
            lines.setdefault(row["method"], []).append((row[x_name], row[y_name]))
    return line_figure(lines, x_name, y_name, SOLVERS, **layout)


def method_curve(points: Sequence[CurvePoint], x_name: str, y_name: str, title: str) -> go.Figure:
    """One of a row of narrow charts. The margin is fixed, so that their plots line up whatever their legends hold."""
    figure = method_lines(
        points,
        x_name,
        y_name,
        height=470,
        margin={"b": 200, "t": 10},
        legend={"y": -0.25, "yanchor": "top"},
        yaxis=PERCENT_AXIS,
    )
    ticks = sorted({x for line in figure.data for x in line.x})
    figure.update_yaxes(title_text=title)
    return figure.update_xaxes(tickvals=ticks, type="linear" if x_name == "sparsity" else "log")


def level_lines(methods: Mapping[str, MethodScores], measure: str) -> go.Figure:
    """Each method's accuracy at each level of the tree."""
    lines = {method: list(enumerate(scores["by_level"], 1)) for method, scores in methods.items()}
    return line_figure(lines, "level", measure, order=SOLVERS, yaxis=PERCENT_AXIS)


def accuracy_bars(accuracies: Mapping[str, float], measure: str = "accuracy") -> go.Figure:
    names = [escape_label(name) for name in accuracies]
    bars = go.Bar(x=list(accuracies.values()), y=names, orientation="h", marker_color=BLUE, texttemplate="%{x:.1%}")
    axis = {"tickformat": ".0%", "range": [0, 1]}
    return make_figure([bars], f"task {measure}", height=90 + 28 * len(names), xaxis=axis, yaxis_autorange="reversed")


def method_scores(methods: Mapping[str, MethodScores], accuracy_name: str = "accuracy") -> go.Figure:
    """Accuracy, precision and recall of each method, with their intervals."""
    traces = []
    bounds = []
    names: dict[_Measure, str] = {"accuracy": accuracy_name, "precision": "path precision", "recall": "path recall"}
    for number, (measure, name) in enumerate(names.items()):
        values = np.array([scores[measure] for scores in methods.values()])
        low, high = np.array([scores["intervals"][measure] for scores in methods.values()]).T
        errors = {"array": high - values, "arrayminus": values - low, "thickness": 1.5}
        marker = {"color": PALETTE[number], "symbol": SYMBOLS[number], "size": 9}
        traces.append(go.Scatter(x=list(methods), y=values, error_y=errors, name=name, mode="markers", marker=marker))
        bounds += [*low, *high]
    axis = {"tickformat": ".0%", "range": [min(bounds) - 0.03, min(max(bounds) + 0.03, 1.008)]}
    return make_figure(traces, height=300, scattermode="group", scattergap=0.6, yaxis=axis)


def plot_path(explanation: Explanation) -> go.Figure:
    """A Plotly figure of an explanation: each step from the top down, with its probability, coefficient and energy.

    A step whose probability is under 0.75 is grey.
    """
    steps = explanation.steps
    probabilities = [step.probability for step in steps]
    coefficients = [step.coefficient for step in steps]
    energies = [step.energy for step in steps]
    colours = [BLUE if probability >= SURE else GREY for probability in probabilities]
    traces = [
        _step_bars("probability", probabilities, ".0%", colours, "x"),
        _step_bars("coefficient", coefficients, ".2f", colours, "x2"),
        _step_bars("energy", energies, ".2%", colours, "x3"),
    ]
    # Rows are numbered, since Plotly would merge two steps of one name.
    names = {
        "tickvals": list(range(len(steps))),
        "ticktext": [escape_label(step.name) for step in steps],
        "range": [max(len(steps), 1) - 0.5, -0.5],
        "ticklabelstandoff": 6,
    }
    return make_figure(
        traces,
        height=95 + _STEP_HEIGHT * max(len(steps), 1),
        template=PRINT_TEMPLATE,
        title=heading(_path_title(explanation)),
        margin={"t": 45, "b": 40},
        showlegend=False,
        yaxis=names,
        xaxis=_step_axis("probability", [1.0], (0, 0.36)),
        xaxis2=_step_axis("coefficient", coefficients, (0.38, 0.68)),
        xaxis3=_step_axis("energy", energies, (0.7, 1)),
    )


def _path_title(explanation: Explanation) -> str:
    if not explanation.leaf:
        return "No answer"
    answer = f"{explanation.label} ({explanation.confidence:.0%})"
    return f"{answer}, but it resembles nothing in the tree" if explanation.unfamiliar else answer


def _step_bars(name: str, values: Sequence[float], number_format: str, colours: Sequence[str], axis: str) -> go.Bar:
    return go.Bar(
        x=values,
        y=list(range(len(values))),
        name=name,
        xaxis=axis,
        orientation="h",
        marker_color=colours,
        text=[format(value, number_format) for value in values],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )


def _step_axis(title: str, values: Sequence[float], domain: tuple[float, float]) -> dict[str, object]:
    """An axis that covers zero and the values, with room for the number at the end of each bar."""
    low = min([0.0, *values])
    high = max([0.0, *values])
    room = _ROOM_FOR_TEXT * (high - low) or 1.0
    return {
        "title": title,
        "domain": domain,
        "anchor": "y",
        "range": [low - room if low < 0 else 0, high + room],
        "showticklabels": False,
        "showgrid": False,
    }


def exemplars_figure(title: str, pictures: Sequence[bytes]) -> go.Figure:
    """Encoded pictures in rows of six, in order, each cropped to its central square."""
    rows = max(math.ceil(len(pictures) / _COLUMNS), 1)
    width = max(_CELL_PIXELS * min(len(pictures), _COLUMNS), _FEWEST_PIXELS_WIDE)
    images = []
    for number, picture in enumerate(pictures):
        row, column = divmod(number, _COLUMNS)
        source = _central_square(picture, number)  # Plotly embeds it as PNG; many programs show no WebP in an SVG
        images.append(go.layout.Image(source=source, x=column, y=row, sizex=_FILLED, sizey=_FILLED, xref="x", yref="y"))
    return make_figure(
        [],
        height=_CELL_PIXELS * rows + 55,
        width=width + 20,
        template=PRINT_TEMPLATE,
        title=heading(title),
        images=images,
        margin={"t": 45},
        xaxis=HIDDEN_AXIS | {"range": [0, width / _CELL_PIXELS]},
        yaxis=HIDDEN_AXIS | {"range": [rows, 0]},
    )


def _central_square(picture: bytes, number: int) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(picture), formats=("WEBP", "JPEG", "PNG")).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise HcepError(f"Picture {number} cannot be read. Give the bytes of a WebP, JPEG or PNG file.") from error
    side = min(*image.size, 4 * _CELL_PIXELS)
    return ImageOps.fit(image, (side, side))
