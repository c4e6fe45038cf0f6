"""What all figures share: Okabe and Ito's colour-blind-safe palette, the frame, and the escaping of users' text."""

from collections.abc import Sequence
from colorsys import hls_to_rgb
from html import escape
from typing import Any

import plotly.graph_objects as go
from plotly.basedatatypes import BaseTraceType
from plotly.colors import sequential

BLUE = "#1F83C0"
ORANGE = "#E69F00"
GREEN = "#009E73"
GREY = "#8C8C8C"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", "#D55E00", "#B5A400", GREY)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "star", "triangle-down")

# For figures that leave the app. Applying a template takes about 25 ms, which the pages' other charts are spared.
PRINT_TEMPLATE = "plotly_white"
HIDDEN_AXIS = {"visible": False}
# Left to itself, a flat line would get an axis from 0% to 200%.
PERCENT_AXIS = {"tickformat": ".0%", "autorangeoptions": {"clipmin": -0.03, "clipmax": 1.015}}


def escape_label(text: str) -> str:
    """Plotly reads labels as HTML, and what lies between dollar signs as LaTeX."""
    return escape(text, quote=False).replace("$", "&#36;")


def make_figure(
    traces: Sequence[BaseTraceType], x_name: str = "", y_name: str = "", height: int = 340, **layout: Any
) -> go.Figure:
    """A figure with the axis titles ``x_name`` and ``y_name``. ``layout`` is as for Plotly's ``update_layout``."""
    base = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "xaxis": {"title": x_name},
        "yaxis": {"title": y_name},
    }
    return go.Figure(list(traces), base).update_layout(**layout)


def heading(text: str) -> dict[str, Any]:
    """A title at the top left, for a figure whose top margin is at least 45 pixels."""
    return {
        "text": escape_label(text),
        "x": 0,
        "y": 1,
        "yanchor": "top",
        "pad": {"l": 10, "t": 12},
        "font": {"size": 16},
    }


def category_colours(count: int, is_ordered: bool = False) -> list[str]:
    """The palette as far as it goes, and then hues that are far from their neighbours."""
    if is_ordered:
        return [sequential.Viridis[round(number * 9 / max(count - 1, 1))] for number in range(count)]
    hues = (hls_to_rgb(0.618 * number % 1, 0.38 + 0.12 * (number % 3), 0.7) for number in range(count))
    return [*PALETTE[:-1], *(f"#{bytes(round(255 * own) for own in hue).hex()}" for hue in hues)][:count]
