"""The Review page's controls: deciding on a list of images, one by one from the keyboard or many at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st
from markupsafe import Markup

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.hierarchy.describe import nearest_images
from hcep_core.tasks.labels.lookup import class_name, class_paths
from hcep_core.tasks.types import Action, Change, Workspace
from hcep_ui.components.colleagues import take_card
from hcep_ui.components.markup import Send, join, key_button, picture, tag
from hcep_ui.components.widgets import announce, download, gallery, in_its_photo, navigate, number_in_url, own_answer
from hcep_ui.views.review.session import ReviewSession

_N_EXAMPLES = 4
_MOST_TILES = 24
_MOST_CLASSES_OFFERED = 2000
_TILE_SIZE = 104


@dataclass(frozen=True)
class Queue:
    name: str
    items: Sequence[Mapping[str, Any]]
    """Those still to decide on, worst first. Each has a ``row``, and perhaps a ``suggested`` label."""
    reason: Callable[[Any], Any]
    """Why an item is listed, as a sentence."""
    figure: Callable[[Any], str]
    """The same as a number, for a tile."""
    keep: Action = Action.CHECK


def draw_queue(session: ReviewSession, queue: Queue) -> None:
    """A card for the item that the URL names, and tiles for those from there on. Colleagues' cards are left out."""
    if not queue.items:
        session.panel("item", session.status())
        return
    items = {item["row"]: item for item in queue.items}
    asked = number_in_url("item", len(session.workspace.images))
    current, taken = take_card(session.workspace.name, list(items), asked)
    free = [row for row in items if row == current or row not in taken]
    place = free.index(current)

    def decide(sent: Send) -> None:
        rows = rows_in(sent)
        if listed := [items[row] for row in rows if row in items]:
            _carry_out(session, queue, sent, listed)
        if decided := [row for row in rows if row not in items and not session.has_decided(row)]:
            announce(f"Someone else has decided on {session.describe(decided)} already.", kind="warning")
        if current in rows and "item" in st.query_params:
            navigate({"item": next((row for row in free[place + 1 :] if row not in rows), None)})

    actions = dict.fromkeys(["accept", "keep", "drop", "label"], decide)
    shared = tag("p.quiet", "A colleague has this card open too, as no other is left.") if current in taken else None
    own = replace(queue, items=[items[row] for row in free])
    session.panel("item", shared, _card(session, own, place), session.status(), **actions)
    if len(free) > 1:
        session.panel("many", _tiles(session.workspace, queue, own.items[place : place + _MOST_TILES]), **actions)
    download("CSV", f"{queue.name}.csv", lambda: queue.items)


def _carry_out(session: ReviewSession, queue: Queue, sent: Send, items: Sequence[Mapping[str, Any]]) -> None:
    rows = [item["row"] for item in items]
    images = session.describe(rows)
    labels = session.workspace.labelling.texts
    if sent["do"] == "drop":
        session.drop(rows)
    elif sent["do"] == "label":
        session.label(rows, str(sent["label"]))
    elif sent["do"] == "accept":
        label = class_name(session.workspace, items[0]["suggested"]) if len(items) == 1 else "suggested"
        changes = [Change(item["row"], Action.CHECK, item["suggested"]) for item in items]
        session.decide(f"Labelled {images} as {label}", changes)
    elif queue.keep == Action.CHECK:
        changes = [Change(row, Action.CHECK, labels[row]) for row in rows if labels[row]]
        session.decide(f"Kept the label of {images}", changes)
    else:
        session.decide(f"Kept {images}", [Change(row, queue.keep) for row in rows])


def _card(session: ReviewSession, queue: Queue, place: int) -> Markup:
    """One image beside others to compare it with, over the buttons that decide on it."""
    workspace = session.workspace
    images = workspace.images
    item = queue.items[place]
    row = item["row"]
    label = workspace.labelling.texts[row]
    suggested = item.get("suggested")

    compared = []
    buttons = []
    if label and label != suggested:
        compared.append(_class_examples(workspace, "Its label:", label, row))
    if suggested:
        compared.append(_class_examples(workspace, "It looks like:", suggested, row))
        accept = f"Accept {class_name(workspace, suggested)}"
        buttons.append(key_button(accept, "a", {"do": "accept", "row": row}, "action"))
    else:
        nearest = gallery(images, session.reviewer.nearest_to(row, _N_EXAMPLES))
        compared.append(tag("div", tag("p.quiet", "Its nearest images"), nearest))
    if queue.keep != Action.CHECK:
        buttons.append(key_button("Keep", "k", {"do": "keep", "row": row}))
    elif label and label != suggested:
        buttons.append(key_button(f"Keep {class_name(workspace, label)}", "k", {"do": "keep", "row": row}))
    buttons.append(key_button("Drop", "d", {"do": "drop", "row": row}))
    buttons.append(class_field(workspace, "Use this class", {"do": "label", "row": row}, "o"))

    steps = [tag("span.grow"), tag("span.quiet", f"{place + 1:,} of {len(queue.items):,}")]
    if place:
        steps.append(key_button("Back", "arrowleft", {"item": queue.items[place - 1]["row"]}))
    if place + 1 < len(queue.items):
        steps.append(key_button("Skip", "arrowright", {"item": queue.items[place + 1]["row"]}))

    compared += filter(None, [in_its_photo(workspace, row)])
    photo = tag("button", picture(images.thumbnail(row), 230, images.file(row)), send={"page": "Explain", "row": row})
    left = tag(".subject", photo, tag("p.quiet", tag("bdi", images.file(row))))
    right = tag(".grow", tag(".wrap", steps), tag("p", queue.reason(item)), tag(".compared", compared))
    return tag(".card.decision", tag(".beside", left, right), tag(".wrap.controls", buttons), data_row=row)


def _class_examples(workspace: Workspace, heading: str, label: str, row: int) -> Markup:
    """The class's images that are most like this one."""
    nearest = []
    if label in workspace.tree.classes:
        (leaf,) = workspace.tree.leaves_of([label])
        nearest = nearest_images(workspace, leaf, workspace.images.embeddings[row], _N_EXAMPLES + 1)
    others = [other for other in nearest if other != row][:_N_EXAMPLES]
    title = tag("p", tag("span.quiet", heading, " "), tag("b", class_name(workspace, label)))
    return tag("div", title, gallery(workspace.images, others))


def _tiles(workspace: Workspace, queue: Queue, items: Sequence[Mapping[str, Any]]) -> Markup:
    captions = {}
    for item in items:
        suggested = item.get("suggested")
        label = None if workspace.labelling.texts[item["row"]] == suggested else label_caption(workspace, item["row"])
        suggestion = tag(".link", "→ ", class_name(workspace, suggested)) if suggested else None
        captions[item["row"]] = join(label, suggestion, tag(".quiet", queue.figure(item)))
    accept = tag("button.plain", "Accept the ticked", send={"do": "accept"}) if "suggested" in items[0] else None
    keep = tag("button.plain", "Keep the ticked", send={"do": "keep"})
    return join(tag("h4", "Many at once"), bulk_buttons(workspace, accept, keep), tickable_tiles(workspace, captions))


def bulk_buttons(workspace: Workspace, *more: Markup | None) -> Markup:
    """What can be done with the ticked tiles."""
    return tag(
        ".wrap.controls",
        tag("button.plain", "Tick all", data_tick_all=""),
        more,
        tag("button.plain", "Teach a concept from the ticked", send={"do": "teach"}),
        tag("button.plain", "Drop the ticked", send={"do": "drop"}),
        class_field(workspace, "Label the ticked", {"do": "label"}),
    )


def tickable_tiles(workspace: Workspace, captions: Mapping[int, Markup]) -> Markup:
    """A tile for each row. Every click in their panel reports the ticked ones as ``rows``."""
    images = workspace.images
    tiles = [
        tag(
            "label.tile",
            tag("input", type="checkbox", value=row, aria_label=images.file(row)),
            picture(images.thumbnail(row), _TILE_SIZE, images.file(row)),
            caption,
            style=f"--size:{_TILE_SIZE}px",
        )
        for row, caption in captions.items()
    ]
    return tag(".gallery", tiles)


def rows_in(sent: Send) -> list[int]:
    """The one image that a button is about, or else the ticked ones."""
    rows = [int(row) for row in ([sent["row"]] if "row" in sent else sent.get("rows", []))]
    if not rows:
        raise HcepError("No image is ticked. Tick some first.")
    return rows


def class_field(workspace: Workspace, label: str, send: Send, key: str | None = None) -> Markup:
    """A box for an old or a new class, and its button. The click reports the text as ``label``."""
    options = [tag("option", value=path) for path in class_paths(workspace)[:_MOST_CLASSES_OFFERED]]
    box = tag("input", list="classes", placeholder="A class, old or new", aria_label=f"Class to {label}", data_key=key)
    hint = tag("kbd", key.upper()) if key else None
    return tag("span.field", hint, box, tag("datalist", options, id="classes"), tag("button.plain", label, send=send))


def label_caption(workspace: Workspace, row: int) -> Markup:
    label = workspace.labelling.texts[row]
    return join(class_name(workspace, label) if label else tag("span.quiet", "no label"), own_answer(workspace, row))
