"""Widgets that pages share. The URL holds the state, so links work and tabs are independent."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from hcep_core.files.tables import to_csv
from hcep_core.runtime.progress import Progress
from hcep_core.tasks.types import ImageSet, Workspace
from hcep_ui.components.actions import attempt
from hcep_ui.components.markup import Send, join, markdown, picture, table, tag, tile
from hcep_ui.components.panels import mount

N = TypeVar("N", int, float)
T = TypeVar("T")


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
        sent = st.session_state[key].get("click")
        if isinstance(sent, dict):
            attempt(on_click, sent)

    # In a dict, as Streamlit would import pandas to inspect a bare string.
    data = {"html": str(join(*content))}
    mount("panel", '<div class="panel"></div>', data=data, key=key, on_click_change=clicked)


def lead(*sentence: Any, key: str = "lead") -> None:
    """The one sentence that a view opens with."""
    panel(key, tag("p.lead", *sentence))


def number_in_url(key: str, below: int) -> int | None:
    text = st.query_params.get(key, "")
    is_number = text.isdecimal() and len(text) < 12
    return int(text) if is_number and int(text) < below else None


def first_few(items: Sequence[T], key: str, step: int) -> tuple[Sequence[T], Markup | None]:
    """As many as the URL asks for, and a button for more if there are some."""
    count = number_in_url(f"n-{key}", 10**9) or step
    if count >= len(items):
        return items, None
    more = tag("button.link", "More", send={f"n-{key}": count + 3 * step})
    return items[:count], tag("p", tag("span.quiet", f"{count:,} of {len(items):,} are shown. "), more)


def choice(
    label: str,
    options: Mapping[str, str],
    key: str,
    menu: bool = False,
    default: str | None = None,
    resets: Sequence[str] = (),
    **style: Any,
) -> str:
    """One of ``options`` (value to label), kept in the URL. Only a ``menu`` may hold users' text.

    Choosing removes the items of the URL that it ``resets``.
    """
    value = st.query_params.get(key, "")
    if value not in options:
        value = default or next(iter(options))
    widget_key = f"{key}-choice"
    st.session_state[widget_key] = value
    widget: Callable[..., object] = st.selectbox
    if not menu:
        widget = st.segmented_control
        style = {"required": True, "label_visibility": "collapsed"} | style
    widget(
        label,
        list(options),
        format_func=lambda option: options.get(option, option),
        key=widget_key,
        on_change=lambda: navigate({key: st.session_state[widget_key], **dict.fromkeys(resets)}),
        **style,
    )
    return value


def slider(label: str, values: Sequence[N], key: str, default: N, shown: Callable[[N], str] = str, **style: Any) -> N:
    """One of some numbers, kept in the URL."""
    value = {str(each): each for each in values}.get(st.query_params.get(key, ""), default)
    widget_key = f"{key}-slider"
    st.session_state[widget_key] = value
    st.select_slider(
        label,
        values,
        format_func=shown,
        key=widget_key,
        on_change=lambda: navigate({key: st.session_state[widget_key]}),
        **style,
    )
    return value


def text_box(label: str, key: str, resets: Sequence[str] = (), **style: Any) -> str:
    """A line of text, kept in the URL."""
    widget_key = f"{key}-box"

    def typed() -> None:
        navigate({key: st.session_state[widget_key] or None, **dict.fromkeys(resets)})

    st.session_state[widget_key] = st.query_params.get(key, "")
    return st.text_input(label, key=widget_key, on_change=typed, **style).strip()


def views(shown: Mapping[str, Callable[[], None]], first: str | None = None) -> None:
    """Tabs of which only the open one is computed."""
    labels = {label.lower().replace(" ", "-"): label for label in shown}
    chosen = choice("View", labels, "view", default=first, resets=("from", "item"))
    draw = shown[labels[chosen]]
    draw()


def chart(figure: go.Figure, key: str, on_select: Callable[[list[Any]], None] | None = None) -> None:
    """``on_select`` gets the ``customdata`` of the points clicked or enclosed."""

    def selected() -> None:
        points = st.session_state[key].selection.points
        found = [_first_value(point["customdata"]) for point in points if "customdata" in point]
        if on_select and found:
            attempt(on_select, found)

    st.plotly_chart(figure, key=key, on_select=selected if on_select else "ignore", config={"displaylogo": False})


def _first_value(customdata: Any) -> Any:
    """The browser sends a point's data bare, as a list, or as a typed array that has become a dict."""
    if isinstance(customdata, dict):
        return customdata["0"]
    return customdata[0] if isinstance(customdata, list) else customdata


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


def data_table(
    name: str, rows: Sequence[Mapping[str, object]], shown: Sequence[Mapping[str, object]] | None = None
) -> None:
    """A table with its CSV. ``shown`` is the same with links or rounding."""
    panel(f"table-{name}", table(rows if shown is None else shown))
    download("CSV", f"{name}.csv", lambda: rows)


def image_tile(
    images: ImageSet, row: int, size: int, *caption: Any, send: Send | None = None, chosen: bool = False
) -> Markup:
    image = picture(images.thumbnail(row), size, images.file(row))
    return tile(image, size, *caption, send=send, chosen=chosen)


def gallery(images: ImageSet, rows: Sequence[int], size: int = 84, page: str = "Explain", key: str = "row") -> Markup:
    """Thumbnails that each open on another page."""
    return tag(".gallery", (image_tile(images, row, size, send={"page": page, key: int(row)}) for row in rows))


@contextmanager
def inline_progress() -> Iterator[Progress]:
    """A bar that shows only if there is something to report, as when a model downloads."""
    place = st.empty()

    def report(stage: str, done: int, total: int) -> None:
        if total:
            place.progress(min(done / total, 1.0), markdown(f"{stage}: {done} of {total}"))
        else:
            place.progress(0, markdown(f"{stage}…"))

    try:
        yield report
    finally:
        place.empty()


def node_link(workspace: Workspace, node: int) -> Markup:
    return tag("button.link", workspace.tree.names[node], send={"page": "Hierarchy", "node": workspace.tree.ids[node]})
