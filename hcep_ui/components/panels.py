"""Our own Streamlit components. Each is a script in this folder, and all share one style sheet."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from streamlit.errors import StreamlitAPIException

from hcep_core.figures.style import PRINT_TEMPLATE

# MERGED Our own Streamlit components. Each is a script in this folder, and all share one style sheet.
_FOLDER = Path(__file__).parent
_registered: dict[str, Callable[..., object]] = {}


def mount(name: str, html: str, **options: Any) -> None:
    """Show the component that ``name``.js makes of some HTML. ``options`` are Streamlit's: data, key, callbacks."""
    with suppress(KeyError, StreamlitAPIException):  # a component is registered with each new runtime
        _registered[name](**options)
        return
    css = (_FOLDER / "panel.css").read_text(encoding="utf-8")
    script = (_FOLDER / f"{name}.js").read_text(encoding="utf-8")
    _registered[name] = st.components.v2.component(name, html=html, css=css, js=script)
    _registered[name](**options)


# MERGED Saving a figure as SVG. The browser draws it, so the server needs neither kaleido nor Chrome.
_WIDTH = 700
_BUTTON = '<div class="panel"><button class="action" disabled>Save as SVG</button></div>'


def svg_download(name: str, make: Callable[[], go.Figure]) -> None:
    """An "SVG" button that opens a preview of a figure, from which it is saved as ``name``.svg.

    The figure is made only on a click. ``name`` must be unique on the page, and may be users' text.
    """
    key = f"svg-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    if st.button("SVG", key=key, icon=":material/download:", type="tertiary"):
        filename = re.sub(r"[^\w-]+", "-", name.removesuffix(".svg")).strip("-")[:80]
        _preview(_for_print(make()), filename or "figure")


@st.dialog("The figure as it will be saved", width="medium")
def _preview(figure: go.Figure, filename: str) -> None:
    with st.container(key="svg-preview"):
        mount("svg_download", _BUTTON, data={"container": "st-key-svg-preview", "filename": filename}, key="svg-save")
        st.plotly_chart(figure, width="content", theme=None, key="svg-chart", config={"staticPlot": True})


def _for_print(figure: go.Figure) -> go.Figure:
    """A copy in dark ink on white. Streamlit would fill in what is left unset from the app's theme."""
    return go.Figure(figure).update_layout(
        template=PRINT_TEMPLATE,
        width=figure.layout.width or _WIDTH,
        height=figure.layout.height or 450,
        paper_bgcolor="white",
        plot_bgcolor="white",
        font={"color": "#222222", "family": "Helvetica, Arial, sans-serif", "size": 12},
    )
