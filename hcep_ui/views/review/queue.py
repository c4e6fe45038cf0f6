"""The Review page: a list of images to decide on, one by one from the keyboard or many at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st
from markupsafe import Markup

from hcep_core.store.label_log import Action, Change
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.browsing import nearest_images
from hcep_ui.components.markup import Send, join, picture, tag
from hcep_ui.components.widgets import gallery, navigate, number_in_url, panel
from hcep_ui.views.review import labelling
from hcep_ui.views.review.labelling import images_named, name_of
from hcep_ui.views.review.sitting import Sitting

N_EXAMPLES = 4
_MOST_TILES = 24


@dataclass(frozen=True)
class Queue:
    rows: Sequence[int]
    """Those still to decide on, worst first."""
    suggested: Mapping[int, str]
    """The label that Accept gives, where there is one."""
    reason: Callable[[int], Any]
    beside: Callable[[int], Markup]
    """What to compare an image with."""
    caption: Callable[[int], Any]
    keep: Action


def class_examples(workspace: Workspace, heading: str, label: str, row: int) -> Markup:
    """The class's images that are most like this one."""
    leaves = dict(zip(workspace.tree.classes, workspace.tree.leaves.tolist(), strict=True))
    found = (
        nearest_images(workspace, leaves[label], workspace.images.embeddings[row], N_EXAMPLES + 1)
        if label in leaves
        else []
    )
    others = [other for other in found if other != row][:N_EXAMPLES]
    title = tag("p", tag("span.quiet", heading, " "), tag("b", name_of(workspace, label)))
    return tag("div", title, gallery(workspace.images, others, 84))


def draw_queue(sitting: Sitting, queue: Queue) -> None:
    def clicked(sent: Send) -> None:
        if "do" not in sent:
            sitting.handle(sent)
            return
        rows = labelling.rows_in(sent)
        _carry_out(sitting, queue, sent, [row for row in rows if row in places])
        if current in rows and "item" in st.query_params:
            navigate({"item": next((row for row in later if row not in rows), None)})

    if not queue.rows:
        panel("item", sitting.status(), on_click=sitting.handle)
        return
    places = {row: place for place, row in enumerate(queue.rows)}
    place = places.get(number_in_url("item", len(sitting.workspace.images)) or 0, 0) if "item" in st.query_params else 0
    current = queue.rows[place]
    later = queue.rows[place + 1 :]
    panel("item", _item(sitting.workspace, queue, place), sitting.status(), on_click=clicked)
    if len(queue.rows) > 1:
        panel("many", _many(sitting.workspace, queue, queue.rows[place : place + _MOST_TILES]), on_click=clicked)


def _carry_out(sitting: Sitting, queue: Queue, sent: Send, rows: list[int]) -> None:
    workspace = sitting.workspace
    texts = workspace.labelling.texts
    if not rows:
        return
    named = images_named(workspace, rows)
    if sent["do"] == "drop":
        labelling.drop(sitting, rows)
    elif sent["do"] == "label":
        labelling.give_label(sitting, rows, str(sent["label"]))
    elif sent["do"] == "accept":
        taken = f" as {name_of(workspace, queue.suggested[rows[0]])}" if len(rows) == 1 else " as suggested"
        sitting.decide(f"Labelled {named}{taken}", [Change(row, Action.CHECK, queue.suggested[row]) for row in rows])
    elif queue.keep == Action.CHECK:
        sitting.decide(
            f"Kept the label of {named}", [Change(row, queue.keep, texts[row]) for row in rows if texts[row]]
        )
    else:
        sitting.decide(f"Kept {named}", [Change(row, queue.keep) for row in rows])


def _key_button(label: str, key: str, send: Send, style: str = "plain") -> Markup:
    shown = {"arrowleft": "←", "arrowright": "→"}.get(key, key.upper())
    return tag(f"button.{style}", label, " ", tag("kbd", shown), send=send, data_key=key)


def _item(workspace: Workspace, queue: Queue, place: int) -> Markup:
    row = queue.rows[place]
    images = workspace.images
    label = workspace.labelling.texts[row]
    suggested = queue.suggested.get(row)
    buttons = []
    if suggested:
        buttons.append(
            _key_button(f"Accept {name_of(workspace, suggested)}", "a", {"do": "accept", "row": row}, "action")
        )
    if queue.keep != Action.CHECK:
        buttons.append(_key_button("Keep", "k", {"do": "keep", "row": row}))
    elif label and label != suggested:
        buttons.append(_key_button(f"Keep {name_of(workspace, label)}", "k", {"do": "keep", "row": row}))
    buttons.append(_key_button("Drop", "d", {"do": "drop", "row": row}))
    buttons.append(labelling.class_field(workspace, "Use this class", {"do": "label", "row": row}, "o"))

    steps = [tag("span.quiet", f"{place + 1:,} of {len(queue.rows):,}")]
    if place:
        steps.append(_key_button("Back", "arrowleft", {"item": queue.rows[place - 1]}))
    if place + 1 < len(queue.rows):
        steps.append(_key_button("Skip", "arrowright", {"item": queue.rows[place + 1]}))
    photo = tag("button", picture(images.thumbnail(row), 230, images.file(row)), send={"page": "Explain", "row": row})
    left = tag(".subject", photo, tag("p.quiet", tag("bdi", images.file(row))))
    right = tag(
        ".grow", tag(".wrap", tag("span.grow"), steps), tag("p", queue.reason(row)), tag(".compared", queue.beside(row))
    )
    return tag(".card.decision", tag(".beside", left, right), tag(".wrap.controls", buttons), data_row=row)


def _many(workspace: Workspace, queue: Queue, rows: Sequence[int]) -> Markup:
    buttons = [
        labelling.tick_all(),
        tag("button.plain", "Accept the ticked", send={"do": "accept"}) if queue.suggested else None,
        tag("button.plain", "Keep the ticked", send={"do": "keep"}),
        tag("button.plain", "Drop the ticked", send={"do": "drop"}),
        labelling.class_field(workspace, "Label the ticked", {"do": "label"}),
    ]
    tiles = labelling.choices(workspace, ((row, queue.caption(row)) for row in rows))
    return join(tag("h4", "Many at once"), tag(".wrap.controls", buttons), tiles)
