"""Widgets that pages share. The URL holds the state, so links work and tabs are independent."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import streamlit as st
from markupsafe import Markup
from streamlit.errors import StreamlitAPIException

from hcep_core.errors import HcepError, describe_error
from hcep_core.progress import Progress
from hcep_core.store.images import ImageSet
from hcep_core.store.workspace import Workspace
from hcep_core.tables import to_csv
from hcep_ui.components.markup import Send, join, markdown, picture, table, tag, tile

_PANEL = {kind: Path(__file__).with_name(f"panel.{kind}").read_text(encoding="utf-8") for kind in ("css", "js")}
_mounts: dict[Any, Any] = {}


def explain_failure(error: Exception) -> str:
    if not isinstance(error, HcepError | OSError):
        logging.getLogger("hcep").exception("A page failed")
    return markdown(describe_error(error))


def attempt(action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """For callbacks, which run before the page: a failure is kept, and shown at its top."""
    try:
        action(*arguments, **options)
    except Exception as error:
        st.session_state["failure"] = explain_failure(error)


def navigate(changes: Send) -> None:
    """Set or, with None, remove items of the URL. With a ``page``, go there with only these and the workspace."""
    if "page" in changes:
        st.session_state["destination"] = {"ws": st.query_params.get("ws"), **changes}
    else:
        merged = st.query_params.to_dict() | dict(changes)
        st.query_params.from_dict({key: str(value) for key, value in merged.items() if value is not None})


def panel(key: str, *content: Any, on_click: Callable[[Send], None] = navigate) -> None:
    """Markup in which anything with a ``send`` is clickable. One element, however many buttons it holds."""

    def clicked() -> None:
        if isinstance(sent := st.session_state[key].get("click"), dict):
            attempt(on_click, sent)

    # In a dict, as Streamlit would import pandas to inspect a bare string.
    options: dict[str, Any] = {"data": {"html": str(join(*content))}, "key": key, "on_click_change": clicked}
    with suppress(KeyError, StreamlitAPIException):  # a component is registered with each new runtime
        _mounts["panel"](**options)
        return
    _mounts["panel"] = st.components.v2.component(
        "panel", html='<div class="panel"></div>', css=_PANEL["css"], js=_PANEL["js"]
    )
    _mounts["panel"](**options)


def lead(*sentence: Any, key: str = "lead") -> None:
    """The one sentence that a view opens with."""
    panel(key, tag("p.lead", *sentence))


def number_in_url(key: str, below: int) -> int | None:
    text = st.query_params.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 12 and int(text) < below else None


def choice(
    label: str, options: Mapping[str, str], key: str, menu: bool = False, default: str | None = None, **style: Any
) -> str:
    """One of ``options`` (value to label), kept in the URL. Only a ``menu`` may hold users' text."""
    value = st.query_params.get(key, "")
    st.session_state[f"{key}-choice"] = value = value if value in options else default or next(iter(options))
    widget: Any = st.selectbox if menu else st.segmented_control
    widget(
        label,
        list(options),
        format_func=lambda option: options.get(option, option),
        key=f"{key}-choice",
        on_change=lambda: navigate({key: st.session_state[f"{key}-choice"]}),
        **(style if menu else {"required": True, "label_visibility": "collapsed"} | style),
    )
    return value


def views(shown: Mapping[str, Callable[[], None]]) -> None:
    """Tabs of which only the open one is computed."""
    options = {label.lower().replace(" ", "-"): label for label in shown}
    shown[options[choice("View", options, "view")]]()


def chart(figure: Any, key: str, on_select: Callable[[list[Any]], None] | None = None) -> None:
    """``on_select`` gets the ``customdata`` of the points clicked or enclosed."""

    def selected() -> None:
        found = [point["customdata"] for point in st.session_state[key].selection.points if "customdata" in point]
        if on_select and found:
            attempt(
                on_select,
                [
                    data["0"] if isinstance(data, dict) else data[0] if isinstance(data, list) else data
                    for data in found
                ],
            )

    st.plotly_chart(figure, key=key, on_select=selected if on_select else "ignore", config={"displaylogo": False})


def download(label: str, name: str, make: Callable[[], Any]) -> None:
    """Rows for a ``.csv``, any data for a ``.json``, else text or bytes. Made only when clicked."""

    def content() -> str | bytes:
        value = make()
        if isinstance(value, str | bytes):
            return value
        return to_csv(value) if name.endswith(".csv") else json.dumps(value, indent=1, ensure_ascii=False)

    st.download_button(
        label, content, name, key=f"download-{name}", on_click="ignore", icon=":material/download:", type="tertiary"
    )


def data_table(name: str, rows: Sequence[Mapping[str, Any]], shown: Sequence[Mapping[str, Any]] | None = None) -> None:
    """A table with its CSV. ``shown`` is the same with links or rounding."""
    panel(f"table-{name}", table(rows if shown is None else shown))
    download("CSV", f"{name}.csv", lambda: rows)


def image_tile(
    images: ImageSet, row: int, size: int, *caption: Any, send: Send | None = None, chosen: bool = False
) -> Markup:
    return tile(picture(images.thumbnail(row), size, images.file(row)), size, *caption, send=send, chosen=chosen)


def gallery(images: ImageSet, rows: Sequence[int], size: int = 84, page: str = "Explain", key: str = "row") -> Markup:
    """Thumbnails that each open on another page."""
    return tag(".gallery", (image_tile(images, row, size, send={"page": page, key: int(row)}) for row in rows))


@contextmanager
def inline_progress() -> Iterator[Progress]:
    """A bar that shows only if there is something to report, as when a model downloads."""
    place = st.empty()

    def report(stage: str, done: int, total: int) -> None:
        place.progress(
            min(done / total, 1.0) if total else 0, markdown(f"{stage}: {done} of {total}" if total else f"{stage}…")
        )

    try:
        yield report
    finally:
        place.empty()


def node_link(workspace: Workspace, node: int) -> str:
    return tag("button.link", workspace.tree.names[node], send={"page": "Hierarchy", "node": workspace.tree.ids[node]})
