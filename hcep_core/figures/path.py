"""An explanation's steps as bars."""

from collections.abc import Sequence

import plotly.graph_objects as go

from hcep_core.figures.style import BLUE, GREY, PRINT_TEMPLATE, finish, heading, plain
from hcep_core.pursuit.explanation import SURE, Explanation

_STEP_HEIGHT = 30
_ROOM_FOR_TEXT = 0.6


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
        _bars("probability", probabilities, ".0%", colours, "x"),
        _bars("coefficient", coefficients, ".2f", colours, "x2"),
        _bars("energy", energies, ".2%", colours, "x3"),
    ]
    # Rows are numbered, since Plotly would merge two steps of one name.
    names = {
        "tickvals": list(range(len(steps))),
        "ticktext": [plain(step.name) for step in steps],
        "range": [max(len(steps), 1) - 0.5, -0.5],
        "ticklabelstandoff": 6,
    }
    return finish(
        traces,
        height=95 + _STEP_HEIGHT * max(len(steps), 1),
        template=PRINT_TEMPLATE,
        title=heading(_title(explanation)),
        margin={"t": 45, "b": 40},
        showlegend=False,
        yaxis=names,
        xaxis=_axis("probability", [1.0], (0, 0.36)),
        xaxis2=_axis("coefficient", coefficients, (0.38, 0.68)),
        xaxis3=_axis("energy", energies, (0.7, 1)),
    )


def _title(explanation: Explanation) -> str:
    if not explanation.leaf:
        return "No answer"
    answer = f"{explanation.label} ({explanation.confidence:.0%})"
    return f"{answer}, but it resembles nothing in the tree" if explanation.unfamiliar else answer


def _bars(name: str, values: Sequence[float], number_format: str, colours: Sequence[str], axis: str) -> go.Bar:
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


def _axis(title: str, values: Sequence[float], domain: tuple[float, float]) -> dict[str, object]:
    """It spans zero and the values, with room for the figure at the end of each bar."""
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
