"""Our own Streamlit components. Each is a script in this folder, and all share one style sheet."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.errors import StreamlitAPIException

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
