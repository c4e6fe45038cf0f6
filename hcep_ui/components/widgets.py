"""Widgets that pages share. The URL holds the state, so links work and tabs are independent."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from hcep_core.figures.style import PRINT_TEMPLATE
from hcep_core.runtime.errors import HcepError, describe_error
from hcep_core.runtime.progress import Progress
from hcep_core.tasks.build.photos import photo_around
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.labels.predictions import own_answers
from hcep_core.tasks.types import ConceptTree, Hierarchy, ImageSet, Workspace
from hcep_core.tasks.workspaces import ASSETS, to_csv
from hcep_ui.components.markup import Send, join, markdown, percent, picture, source, table, tag, tile

T = TypeVar("T")

_FOLDER = Path(__file__).parent
_MOST_SKIPPED = 200


# State in the URL


def navigate(changes: Send) -> None:
    """Set or, with None, remove items of the URL. With a ``page``, go there with only these and the workspace."""
    if "page" in changes:
        st.session_state["destination"] = {"ws": st.query_params.get("ws"), **changes}
    else:
        merged = st.query_params.to_dict() | dict(changes)
        st.query_params.from_dict({key: str(value) for key, value in merged.items() if value is not None})


def number_in_url(key: str, below: int) -> int | None:
    text = st.query_params.get(key, "")
    is_number = text.isdecimal() and len(text) < 12
    return int(text) if is_number and int(text) < below else None


def value_in_url(key: str, values: Iterable[T]) -> T | None:
    """The one of some values that an item of the URL spells."""
    text = st.query_params.get(key)
    return next((value for value in values if str(value) == text), None)


def _bound_to_url(key: str, kind: str, value: object, resets: Sequence[str] = ()) -> dict[str, Any]:
    """The arguments that make a widget show ``value``, and write a change to the URL's item ``key``.

    A change also removes the items that it ``resets``.
    """
    widget_key = f"{key}-{kind}"

    def changed() -> None:
        new = st.session_state[widget_key]
        navigate({key: None if new == "" else new, **dict.fromkeys(resets)})

    st.session_state[widget_key] = value
    return {"key": widget_key, "on_change": changed}


def choice(
    label: str,
    options: Mapping[T, str],
    key: str,
    menu: bool = False,
    default: T | None = None,
    resets: Sequence[str] = (),
    **style: Any,
) -> T:
    """One of ``options`` (value to label), kept in the URL. Only a ``menu`` may hold users' text."""
    value = value_in_url(key, options)
    if value is None:
        value = default or next(iter(options))
    widget: Callable[..., object] = st.selectbox
    if not menu:
        widget = st.segmented_control
        style = {"required": True, "label_visibility": "collapsed"} | style
    binding = _bound_to_url(key, "choice", value, resets)
    widget(label, list(options), format_func=lambda option: options.get(option, option), **binding, **style)
    return value


def level_menu(label: str, tree: Hierarchy, default: int, **options: Any) -> int:
    """One of a tree's levels, kept in the URL."""
    levels = {level: f"Level {level}" for level in range(1, tree.depth + 1)}
    return choice(label, levels, "level", menu=True, default=default, width=200, **options)


def node_menu(
    label: str, tree: Hierarchy, nodes: Iterable[int], key: str, resets: Sequence[str] = (), **style: Any
) -> None:
    """A box that finds one of some nodes by its title, and keeps its id in the URL. It may be empty."""
    titles = {tree.ids[node]: tree.titles[node] for node in nodes}
    binding = _bound_to_url(key, "box", value_in_url(key, titles), resets)
    st.selectbox(label, list(titles), None, lambda id: titles.get(id, id), **binding, **style)


def slider(label: str, values: Sequence[T], key: str, default: T, shown: Callable[[T], str] = str, **style: Any) -> T:
    """One of some numbers, kept in the URL."""
    value = value_in_url(key, values)
    if value is None:
        value = default
    st.select_slider(label, values, format_func=shown, **_bound_to_url(key, "slider", value), **style)
    return value


def text_box(label: str, key: str, resets: Sequence[str] = (), **style: Any) -> str:
    """A line of text, kept in the URL."""
    binding = _bound_to_url(key, "box", st.query_params.get(key, ""), resets)
    return st.text_input(label, **binding, **style).strip()


def views(shown: Mapping[str, Callable[[], None]], first: str | None = None) -> None:
    """Tabs of which only the open one is computed."""
    labels = {label.lower().replace(" ", "-"): label for label in shown}
    chosen = choice("View", labels, "view", default=first, resets=("from", "item"))
    draw = shown[labels[chosen]]
    draw()


def first_few(selector: str, items: Sequence[T], draw: Callable[[T], Markup], key: str, step: int) -> Markup:
    """An element that holds the first ``step`` items, or as many as the URL asks for, and a button for more."""
    count = number_in_url(f"n-{key}", 10**9) or step
    shown = tag(selector, map(draw, items[:count]))
    if count >= len(items):
        return shown
    more = tag("button.link", "More", send={f"n-{key}": count + 3 * step})
    return join(shown, tag("p", tag("span.quiet", f"{count:,} of {len(items):,} are shown. "), more))


def one_page(items: Sequence[T], size: int) -> tuple[Sequence[T], Markup | None]:
    """The page of items that the URL names, and a button for the next. After the last comes the first."""
    start = number_in_url("from", len(items)) or 0
    end = start + size
    more = tag("button.link", "More →", send={"from": end if end < len(items) else None})
    return items[start:end], more if len(items) > size else None


def evenly(items: Sequence[T], most: int) -> Sequence[T]:
    """At most so many items, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


# Actions, and what came of them


def explain_failure(error: Exception) -> str:
    """A message for an alert. An unexpected error is logged too."""
    if not isinstance(error, HcepError | OSError):
        logging.getLogger("hcep").exception("A page failed")
    return markdown(describe_error(error))


def attempt(action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """For callbacks, which run before the page: a failure is kept, and shown at the top of the window."""
    try:
        action(*arguments, **options)
    except Exception as error:
        st.session_state["notice: error"] = [explain_failure(error)]


def announce(*sentences: str, kind: Literal["success", "warning"] = "success") -> None:
    """Say at the top of the window, once the page is drawn again, what an action has done."""
    st.session_state.setdefault(f"notice: {kind}", []).extend(markdown(each) for each in sentences if each)


def show_notices() -> None:
    """What ``attempt`` and ``announce`` have kept."""
    shown = st.session_state["notices shown"] = {}
    for kind, alert in (("error", st.error), ("success", st.success), ("warning", st.warning)):
        if sentences := st.session_state.pop(f"notice: {kind}", None):
            shown[f"notice: {kind}"] = sentences
            alert(" ".join(sentences))


def repeat_notices() -> None:
    """Before a run that the person did not ask for, as they may not have read them yet."""
    st.session_state.update(st.session_state.get("notices shown", {}))


def action_button(label: str, action: Callable[[], Any], **style: Any) -> None:
    """For an action that depends on fields above the button.

    A callback would hold their values from before the click, and so miss what was typed without Enter.
    """
    if st.button(label, **style):
        attempt(action)
        st.rerun()


def progress_bar(place: DeltaGenerator, stage: str, done: int, total: int, ending: str = "") -> None:
    """A ``total`` of 0 is unknown."""
    count = f": {done:,} of {total:,}" if total else "…"
    place.progress(min(done / total, 1.0) if total else 0, markdown(stage + count + ending))


@contextmanager
def inline_progress() -> Iterator[Progress]:
    """A bar that shows only if there is something to report, as when a model downloads."""
    place = st.empty()

    try:
        yield partial(progress_bar, place)
    finally:
        place.empty()


# Clickable HTML


def mount(name: str, html: str, library: str = "", **options: Any) -> None:
    """Show the component that ``name``.js makes of some HTML. ``options`` are Streamlit's: data, key, callbacks."""
    css = (_FOLDER / "panel.css").read_text(encoding="utf-8")
    script = (_FOLDER / f"{name}.js").read_text(encoding="utf-8")
    if library:
        script = (ASSETS / "scripts" / f"{library}.js").read_text(encoding="utf-8") + script
    component = st.components.v2.component(name, html=html, css=css, js=script)
    component(**options)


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


def ways_on(destinations: Mapping[str, Send]) -> None:
    """Links by their labels, for a view that has nothing to show."""
    panel("elsewhere", tag(".wrap", (tag("button.chip.link", label, send=to) for label, to in destinations.items())))


def image_tile(
    images: ImageSet, row: int, size: int, *caption: Any, send: Send | None = None, chosen: bool = False
) -> Markup:
    image = picture(images.thumbnail(row), size, images.file(row))
    return tile(image, size, *caption, send=send, chosen=chosen)


def gallery(images: ImageSet, rows: Sequence[int], size: int = 84, page: str = "Explain", key: str = "row") -> Markup:
    """Thumbnails that each open on another page."""
    return tag(".gallery", (image_tile(images, row, size, send={"page": page, key: int(row)}) for row in rows))


def in_its_photo(workspace: Workspace, row: int) -> Markup | None:
    """For an object that was cut from a photo."""
    if photo := photo_around(workspace, row):
        image = tag("img", src=source(photo, 460), alt="The whole photo", style="max-width:100%;max-height:220px")
        return tag("div", tag("p.quiet", "In its photo"), image)
    return None


def own_answer(workspace: Workspace, row: int) -> Markup | None:
    """A line for a tile's caption, if the user's own model has answered for that image."""
    answers = own_answers(workspace)
    if answers is None or not answers.texts[row]:
        return None
    confidence = answers.confidence_in(row)
    sureness = "" if confidence is None else f" {percent(confidence)}"
    return tag(".quiet", "model: ", class_name(workspace, answers.texts[row]), sureness)


def breadcrumbs(tree: Hierarchy | ConceptTree, node: int, key: str, root: str) -> Markup:
    """The path to a node. A click puts an ancestor's id in the URL's item ``key``, or removes it for the ``root``."""
    steps = [(root, None), *((tree.names[step], tree.ids[step]) for step in tree.path(node))]
    *above, (name, _) = steps
    return join((join(tag("button.link", name, send={key: id}), " › ") for name, id in above), tag("b", name))


def node_link(workspace: Workspace, node: int) -> Markup:
    return tag("button.link", workspace.tree.names[node], send={"page": "Hierarchy", "node": workspace.tree.ids[node]})


# Charts, tables and downloads


def chart(figure: go.Figure, key: str, on_select: Callable[[list[Any]], None] | None = None) -> None:
    """A Plotly figure. ``on_select`` gets the ``customdata`` of the points clicked or enclosed."""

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


def data_table(
    name: str, rows: Sequence[Mapping[str, object]], shown: Sequence[Mapping[str, object]] | None = None
) -> None:
    """A table with its CSV. ``shown`` is the same with links or rounding."""
    panel(f"table-{name}", table(rows if shown is None else shown))
    download("CSV", f"{name}.csv", lambda: rows)


def skipped_files(name: str, rows: Sequence[Mapping[str, object]]) -> None:
    """The files of a source that cannot be used, each with its reason. ``name`` must be unique on the page."""
    if rows:
        with st.expander(f"Skipped files: {len(rows)}", expanded=len(rows) < 6):
            panel(f"skipped-{name.encode().hex()}", table(rows[:_MOST_SKIPPED]))
            download("CSV", f"{name}.csv", lambda: rows)


def download(label: str, name: str, make: Callable[[], Any]) -> None:
    """A download button. At a click, ``make`` gives rows for a ``.csv``, any data for a ``.json``, or text or bytes."""

    def content() -> str | bytes:
        value = make()
        if isinstance(value, str | bytes):
            return value
        return to_csv(value) if name.endswith(".csv") else json.dumps(value, indent=1, ensure_ascii=False)

    st.download_button(
        label, content, name, key=f"download-{name}", on_click="ignore", icon=":material/download:", type="tertiary"
    )


def svg_download(name: str, make: Callable[[], go.Figure]) -> None:
    """An "SVG" button that opens a preview of a figure, from which it is saved as ``name``.svg.

    The browser draws it, so the server needs neither kaleido nor Chrome. The figure is made only on a click.
    ``name`` must be unique on the page, and may be users' text.
    """
    key = f"svg-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    if st.button("SVG", key=key, icon=":material/download:", type="tertiary"):
        filename = re.sub(r"[^\w-]+", "-", name.removesuffix(".svg")).strip("-")[:80]
        _preview_svg(make(), filename or "figure")


@st.dialog("The figure as it will be saved", width="medium")
def _preview_svg(figure: go.Figure, filename: str) -> None:
    # Dark ink on white. Streamlit would fill in whatever is left unset from the app's theme.
    for_print = go.Figure(figure).update_layout(
        template=PRINT_TEMPLATE,
        width=figure.layout.width or 700,
        height=figure.layout.height or 450,
        paper_bgcolor="white",
        plot_bgcolor="white",
        font={"color": "#222222", "family": "Helvetica, Arial, sans-serif", "size": 12},
    )
    button = '<div class="panel"><button class="action" disabled>Save as SVG</button></div>'
    with st.container(key="svg-preview"):
        mount("svg_download", button, data={"container": "st-key-svg-preview", "filename": filename}, key="svg-save")
        st.plotly_chart(for_print, width="content", theme=None, key="svg-chart", config={"staticPlot": True})
