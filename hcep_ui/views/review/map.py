"""The Review page's map of all images, and the gallery of those in a lasso."""

import json
from collections.abc import Sequence

import numpy as np
import streamlit as st

from hcep_core.figures.style import category_colours
from hcep_core.tasks.review.map import (
    Colouring,
    colour_options,
    colouring,
    concepts_on_map,
    layout_of,
    regions_of,
    rows_inside,
)
from hcep_core.tasks.types import SPLITS, Action, Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, source, tag
from hcep_ui.components.uploads import held_in_memory, hold_in_memory
from hcep_ui.components.widgets import (
    attempt,
    choice,
    download,
    inline_progress,
    lead,
    mount,
    navigate,
    one_page,
    panel,
)
from hcep_ui.views.review.queue import bulk_buttons, class_field, label_caption, rows_in, tickable_tiles
from hcep_ui.views.review.session import ReviewSession

_HTML = """<div class="panel atlas"><canvas aria-label="A map of the images"></canvas><div class="over"></div>
<div class="wrap tools"><button class="plain" data-lasso aria-pressed="false">Lasso</button>
<button class="plain" data-reset>Show all</button></div></div>"""
_HIDDEN = 255
_MOST_IN_LEGEND = 20
_MOST_PICTURES = 200
_PICTURE_SIZE = 48
_TILES_A_PAGE = 60


def draw_map(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "map")
    with inline_progress() as progress:
        layout = layout_of(workspace, progress)
        concepts_on_map(workspace, progress)
    n_shown = counted(int((~workspace.labelling.dropped).sum()), "image")
    lead(
        tag("b", n_shown),
        f" on a {layout.method} map. Scroll to zoom in on their pictures, and lasso some to list them.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        option = choice("Colour by", colour_options(workspace), "colour", menu=True, width=320)
        if layout.method != "UMAP":
            job_button("Lay it out with UMAP, which keeps groups apart", workspace.name, "map")
    with session.reviewing() as reviewer:
        colours = colouring(reviewer, workspace, option)
    palette = category_colours(len(colours.names), colours.is_ordered)

    def lassoed() -> None:
        rows = rows_inside(workspace, st.session_state["atlas"].get("lasso") or [])
        navigate({"selected": hold_in_memory((_identity(workspace), rows), rows.nbytes), "from": None})

    data = _packed(workspace, colours, palette)
    mount("atlas", _HTML, "regl-scatterplot", data=data, key="atlas", on_lasso_change=lambda: attempt(lassoed))
    st.fragment(_send_pictures)(workspace)
    keys = [
        join(tag("span", "● ", style=f"color:{own}"), name) for name, own in zip(colours.names, palette, strict=False)
    ]
    more = tag("span.quiet", f"and {len(keys) - _MOST_IN_LEGEND:,} more") if len(keys) > _MOST_IN_LEGEND else None
    panel("legend", tag(".wrap", (tag("span.chip", key) for key in keys[:_MOST_IN_LEGEND]), more))

    held = held_in_memory("selected")
    if isinstance(held, tuple) and held[0] == _identity(workspace):
        _draw_selection(session, held[1][~workspace.labelling.dropped[held[1]]].tolist())


def _identity(workspace: Workspace) -> str:
    return f"{workspace.name} {workspace.stamp('dataset')['dataset']}"


def _packed(workspace: Workspace, colours: Colouring, palette: Sequence[str]) -> bytes:
    """The number of images; each one's place in 16 bits a side; its colour in 8; and the rest as JSON."""
    layout = layout_of(workspace)
    codes = np.where(workspace.labelling.dropped, _HIDDEN, colours.codes.astype(np.int16) + 1)
    settings = {
        "layout": f"{_identity(workspace)} {workspace.stamp('map')['map']}",
        "palette": ["#b8b8b8", *palette],
        "regions": regions_of(workspace),
    }
    arrays = np.array([len(codes)], "<u4"), (layout.places * 32767).astype("<i2"), codes.astype(np.uint8)
    return b"".join(array.tobytes() for array in arrays) + json.dumps(settings).encode()


def _send_pictures(workspace: Workspace) -> None:
    """A component of its own, so that a request for thumbnails does not send the points again."""
    key = "atlas pictures"

    def asked() -> None:
        st.session_state["pictures wanted"] = st.session_state[key].get("rows")

    images = workspace.images
    wanted = st.session_state.pop("pictures wanted", None) or []
    rows = [row for row in wanted[:_MOST_PICTURES] if isinstance(row, int) and 0 <= row < len(images)]
    found = [[row, source(images.thumbnail(row) or b"", _PICTURE_SIZE), images.file(row)] for row in rows]
    mount("atlas_pictures", "", data={"pictures": found}, key=key, on_rows_change=asked)


def _draw_selection(session: ReviewSession, rows: list[int]) -> None:
    workspace = session.workspace
    if not rows:
        session.panel("lassoed", tag("p", "No image is in the lasso."), session.status(is_ranked=False))
        return
    shown, more = one_page(rows, _TILES_A_PAGE)
    everything = (
        tag("h4", f"{counted(len(rows), 'image')} in the lasso"),
        tag("button.plain", f"Drop all {len(rows):,}", send={"do": "drop all"}),
        class_field(workspace, f"Label all {len(rows):,}", {"do": "label all"}),
    )
    actions = {
        "label": lambda sent: session.label(rows_in(sent), str(sent["label"])),
        "drop": lambda sent: session.drop(rows_in(sent)),
        "label all": lambda sent: session.label(rows, str(sent["label"]), Action.LABEL),
        "drop all": lambda _: session.drop(rows),
    }
    tiles = tickable_tiles(workspace, {row: tag("div", label_caption(workspace, row)) for row in shown})
    controls = tag(".wrap.controls", everything), bulk_buttons(workspace), session.status(is_ranked=False)
    session.panel("lassoed", controls, tiles, more, **actions)

    def records() -> list[dict[str, object]]:
        images, labels = workspace.images, workspace.labelling.texts
        splits = np.array([*SPLITS, ""])[images.split]
        files = images.files(np.array(rows))
        return [
            {"row": n, "file": file, "label": labels[n], "split": splits[n]}
            for n, file in zip(rows, files, strict=True)
        ]

    download("CSV", "lasso.csv", records)
