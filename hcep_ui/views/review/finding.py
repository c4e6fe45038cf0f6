"""The Review page: fetching images by a phrase or an example, to label them in bulk."""

import numpy as np
import streamlit as st

from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.review.search import most_like, phrase_embedding
from hcep_core.tasks.types import Workspace
from hcep_ui.components.markup import Send, join, tag
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import (
    choice,
    download,
    image_tile,
    inline_progress,
    lead,
    number_in_url,
    panel,
    text_box,
)
from hcep_ui.views.review.queue import choices, class_field, drop, give_label, label_caption, rows_in, tick_all
from hcep_ui.views.review.session import ReviewSession

_N_SHOWN = 48


def draw(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "find")
    top = st.container()
    left, right = st.columns(2)
    with left:
        hint = "a red apple on a shelf" if workspace.has_text else "This backbone has no text encoder"
        text_box("A phrase", "q", ("like",), placeholder=hint, disabled=not workspace.has_text)
        among = choice("Among", {"all": "All images", "open": "Those without a label of yours"}, "among")
    with right:
        uploads = photo_uploader(workspace, "Or an example image", ("q", "like"))

    phrase = st.query_params.get("q", "").strip()
    row = number_in_url("like", len(workspace.images))
    if row is not None:
        query, described = workspace.images.embeddings[row], workspace.images.file(row)
    elif phrase:
        with inline_progress() as progress:
            query, described = phrase_embedding(workspace, phrase, progress), f"“{phrase}”"
    elif uploads:
        query, described = uploads[0].embedding, uploads[0].name
    else:
        with top:
            lead("Find images by what is in them, and label many at once.")
        rows = sample_rows(workspace.images, 16)
        tiles = (image_tile(workspace.images, row, 104, send={"like": row}) for row in rows)
        panel("found", tag("p.quiet", "Or click one, for more like it"), tag(".gallery", tiles))
        return
    with top:
        lead("The images most like ", tag("b", described), ", closest first. Some always come, even if none fits.")
    _draw_matches(session, query, workspace.labelling.given == "" if among == "open" else None)


def _draw_matches(session: ReviewSession, query: np.ndarray, among: np.ndarray | None) -> None:
    workspace = session.workspace
    matches = most_like(workspace, query, _N_SHOWN, among)

    def clicked(sent: Send) -> None:
        if sent.get("do") == "label":
            give_label(session, rows_in(sent), str(sent["label"]))
        elif sent.get("do") == "drop":
            drop(session, rows_in(sent))
        else:
            session.handle(sent)

    def caption(row: int) -> object:
        more = tag("button.link", "More like this", send={"like": row, "q": None})
        return join(tag("div", label_caption(workspace, row)), more)

    buttons = (
        tick_all(),
        class_field(workspace, "Label the ticked", {"do": "label"}),
        tag("button.plain", "Drop the ticked", send={"do": "drop"}),
    )
    tiles = choices(workspace, ((match["row"], caption(match["row"])) for match in matches))
    shown = tiles if matches else tag("p", "Every image has a label of yours.")
    panel("found", tag(".wrap.controls", buttons), session.status(is_ranked=False), shown, on_click=clicked)
    download("CSV", "found.csv", lambda: matches)
