"""The Review page's views for giving labels: confirming machine labels, and finding images to label in bulk."""

from collections import Counter

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.review.review import Unsure
from hcep_core.tasks.review.search import most_like, phrase_embedding
from hcep_core.tasks.types import Action, Change, LabelledBy, Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, join, percent, tag
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import (
    choice,
    download,
    evenly,
    gallery,
    image_tile,
    inline_progress,
    lead,
    number_in_url,
    panel,
    text_box,
    ways_on,
)
from hcep_ui.views.review.queue import (
    Queue,
    bulk_buttons,
    class_field,
    draw_queue,
    label_caption,
    rows_in,
    tickable_tiles,
)
from hcep_ui.views.review.session import ReviewSession

_MOST_PICTURES = 40
_N_MATCHES = 48


def draw_unconfirmed(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "unconfirmed")
    now = workspace.labelling
    n_machine = int(np.count_nonzero(now.by == LabelledBy.MACHINE))
    n_unlabelled = int(np.count_nonzero((now.by == LabelledBy.NOBODY) & ~now.dropped))
    counts = {" with only a machine label": n_machine, " with no label": n_unlabelled}
    if waiting := [join(tag("b", counted(count, "image")), kind) for kind, count in counts.items() if count]:
        lead("Waiting for a person: ", Markup(", and ").join(waiting), ".")
    else:
        lead("Every image has a label from its source or from a person.")

    if n_unlabelled and len(workspace.tree.leaves) < 2:
        discover = {} if workspace.images.is_labelled else {"Discover the groups in them": {"page": "Discover"}}
        ways_on(discover | {"Find some by a phrase or example, and label them": {"view": "find"}})
        st.caption("Once there are two classes, the others get a predicted one.")
    if n_machine and choice("Order", {"image": "Least sure first", "class": "A class at a time"}, "by") == "class":
        _draw_one_class(session)
    else:
        _draw_least_sure(session)
    if ((now.given == "") & ~now.dropped).any() and workspace.has_text:
        _offer_sorting(workspace)


def _draw_least_sure(session: ReviewSession) -> None:
    workspace = session.workspace

    def reason(item: Unsure) -> Markup:
        suggested = tag("b", class_name(workspace, item["suggested"]))
        label = f"Its machine label is {class_name(workspace, item['label'])}." if item["label"] else "It has no label."
        return join("The classifier says ", suggested, f" ({percent(item['confidence'])}). ", label)

    with session.reviewing() as reviewer:
        unsure = reviewer.unsure(workspace)
    draw_queue(session, Queue("unconfirmed", unsure, reason, lambda item: percent(item["confidence"])))


def _draw_one_class(session: ReviewSession) -> None:
    workspace = session.workspace
    now = workspace.labelling
    counts = Counter(now.texts[now.by == LabelledBy.MACHINE])
    options = {label: f"{class_name(workspace, label)} ({counts[label]:,})" for label in sorted(counts)}
    label = choice("Class", options, "class", menu=True, width=420)
    rows = np.flatnonzero((now.by == LabelledBy.MACHINE) & (now.texts == label)).tolist()

    shown = evenly(rows, _MOST_PICTURES)
    confirm = tag("button.action", f"Confirm all {len(rows):,}", send={"do": "confirm"})
    relabel = class_field(workspace, f"Use this class for all {len(rows):,}", {"do": "label"})
    title = f"Confirmed {counted(len(rows), 'image')} as {class_name(workspace, label)}"
    session.panel(
        "class",
        tag(".wrap.controls", confirm, relabel),
        session.status(is_ranked=False),
        tag("p.quiet", f"{len(shown)} of them, evenly picked.") if len(shown) < len(rows) else None,
        gallery(workspace.images, shown, 92),
        confirm=lambda _: session.decide(title, [Change(row, Action.LABEL, label) for row in rows]),
        label=lambda sent: session.label(rows, str(sent["label"]), Action.LABEL),
    )


def _offer_sorting(workspace: Workspace) -> None:
    with st.expander("Sort them by class names", expanded=not workspace.images.is_labelled):
        label = "One name a line. Indent lines to group them. Each image without a label of yours gets the best fit."
        names = st.text_area(label, key="names to sort by", placeholder="cat\ndog\nbicycle")
        job_button("Sort", workspace.name, "sort", names=[names])


def draw_search(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "find")
    images = workspace.images
    top = st.container()
    left, right = st.columns(2)
    with left:
        hint = "a red apple on a table" if workspace.has_text else "This backbone has no text encoder"
        phrase = text_box("A phrase", "q", ("like",), placeholder=hint, disabled=not workspace.has_text)
        among = choice("Among", {"all": "All images", "open": "Those without a label of yours"}, "among")
    with right:
        uploads = photo_uploader(workspace, "Or an example image", ("q", "like"))

    row = number_in_url("like", len(images))
    if row is not None:
        query, described = images.embeddings[row], images.file(row)
    elif phrase and "q" in st.query_params:  # an upload has just removed it otherwise
        with inline_progress() as progress:
            query, described = phrase_embedding(workspace, phrase, progress), f"“{phrase}”"
    elif uploads:
        query, described = uploads[0].embedding, uploads[0].name
    else:
        with top:
            lead("Find images by what is in them, and label many at once.")
        tiles = (image_tile(images, row, 104, send={"like": row}) for row in sample_rows(images, 16))
        panel("found", tag("p.quiet", "Or click an image to find more like it."), tag(".gallery", tiles))
        return
    with top:
        lead("The images most like ", tag("b", described), ", closest first. Some are shown even if none fits.")
    _draw_matches(session, query, workspace.labelling.given == "" if among == "open" else None)


def _draw_matches(session: ReviewSession, query: np.ndarray, among: np.ndarray | None) -> None:
    workspace = session.workspace
    matches = most_like(workspace, query, _N_MATCHES, among)
    captions = {}
    for row in (match["row"] for match in matches):
        more = tag("button.link", "More like this", send={"like": row, "q": None})
        captions[row] = join(tag("div", label_caption(workspace, row)), more)
    session.panel(
        "found",
        bulk_buttons(workspace),
        session.status(is_ranked=False),
        tickable_tiles(workspace, captions) if matches else tag("p", "Every image has a label of yours."),
        label=lambda sent: session.label(rows_in(sent), str(sent["label"])),
        drop=lambda sent: session.drop(rows_in(sent)),
    )
    download("CSV", "found.csv", lambda: matches)
