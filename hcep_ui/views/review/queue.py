"""The Review page: deciding on images, one by one from the keyboard or many at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.data import node_paths
from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.hierarchy.describe import nearest_images
from hcep_core.tasks.labels.lookup import ClassLookup
from hcep_core.tasks.types import Action, Change, Workspace
from hcep_ui.components.markup import Send, counted, join, picture, tag
from hcep_ui.components.widgets import gallery, navigate, number_in_url, panel
from hcep_ui.views.review.session import ReviewSession

# MERGED The Review page: the controls that label images, which several views share.
_MOST_OFFERED = 2000
_TILE = 104


def name_of(workspace: Workspace, label: str) -> str:
    """A class's present name, or the end of its label if it has left the tree."""

    def names() -> dict[str, str]:
        return {
            node.label or node.id: title
            for node, title in zip(workspace.tree.nodes, workspace.tree.titles, strict=True)
        }

    return workspace.remember("class names", names).get(label, label.rpartition("/")[2])


def images_named(workspace: Workspace, rows: Sequence[int]) -> str:
    """For a step's title."""
    return f"'{workspace.images.file(rows[0]).rpartition('/')[2]}'" if len(rows) == 1 else counted(len(rows), "image")


def class_field(workspace: Workspace, label: str, send: Send, key: str | None = None) -> Markup:
    """A box for an old or a new class, and its button. The click reports the text as ``label``."""
    paths = node_paths(workspace.tree) if workspace.images.is_labelled else []
    options = [tag("option", value=paths[leaf]) for leaf in workspace.tree.leaves[:_MOST_OFFERED] if paths]
    box = tag("input", list="classes", placeholder="A class, old or new", aria_label=f"Class to {label}", data_key=key)
    hint = tag("kbd", key.upper()) if key else None
    return tag("span.field", hint, box, tag("datalist", options, id="classes"), tag("button.plain", label, send=send))


def choices(workspace: Workspace, captions: Iterable[tuple[int, Any]]) -> Markup:
    """Tiles to tick. Every click in their panel reports the ticked ones as ``rows``."""
    images = workspace.images
    tiles = [
        tag(
            "label.tile",
            tag("input", type="checkbox", value=row, aria_label=images.file(row)),
            picture(images.thumbnail(row), _TILE, images.file(row)),
            caption,
            style=f"--size:{_TILE}px",
        )
        for row, caption in captions
    ]
    return tag(".gallery", tiles)


def tick_all() -> Markup:
    return tag("button.plain", "Tick all", data_tick_all="")


def rows_in(sent: Send) -> list[int]:
    """The one image that a button is about, or else the ticked ones."""
    rows = [int(row) for row in ([sent["row"]] if "row" in sent else sent.get("rows", []))]
    if not rows:
        raise HcepError("No image is ticked. Tick some first.")
    return rows


def give_label(session: ReviewSession, rows: Sequence[int], typed: str, action: Action = Action.CHECK) -> None:
    workspace = session.latest()
    lookup = ClassLookup(workspace)
    label = lookup.label_for(typed)
    kind = "" if lookup.is_class(label) else "the new class "
    title = f"Labelled {images_named(workspace, rows)} as {kind}{name_of(workspace, label)}"
    session.decide(title, [Change(row, action, label) for row in rows])


def drop(session: ReviewSession, rows: Sequence[int], kept: Sequence[int] = ()) -> None:
    """``kept`` are the copies in whose favour they go."""
    session.decide(f"Dropped {images_named(session.workspace, rows)}", [Change(row, Action.DROP) for row in rows], kept)


def label_caption(workspace: Workspace, row: int) -> Markup:
    label = workspace.labelling.texts[row]
    return join(name_of(workspace, label)) if label else tag("span.quiet", "no label")


# MERGED The Review page: a list of images to decide on, one by one from the keyboard or many at once.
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


def draw_queue(session: ReviewSession, queue: Queue) -> None:
    def clicked(sent: Send) -> None:
        if "do" not in sent:
            session.handle(sent)
            return
        rows = rows_in(sent)
        _carry_out(session, queue, sent, [row for row in rows if row in places])
        if current in rows and "item" in st.query_params:
            navigate({"item": next((row for row in later if row not in rows), None)})

    if not queue.rows:
        panel("item", session.status(), on_click=session.handle)
        return
    places = {row: place for place, row in enumerate(queue.rows)}
    place = places.get(number_in_url("item", len(session.workspace.images)) or 0, 0) if "item" in st.query_params else 0
    current = queue.rows[place]
    later = queue.rows[place + 1 :]
    panel("item", _item(session.workspace, queue, place), session.status(), on_click=clicked)
    if len(queue.rows) > 1:
        panel("many", _many(session.workspace, queue, queue.rows[place : place + _MOST_TILES]), on_click=clicked)


def _carry_out(session: ReviewSession, queue: Queue, sent: Send, rows: list[int]) -> None:
    workspace = session.workspace
    texts = workspace.labelling.texts
    if not rows:
        return
    named = images_named(workspace, rows)
    if sent["do"] == "drop":
        drop(session, rows)
    elif sent["do"] == "label":
        give_label(session, rows, str(sent["label"]))
    elif sent["do"] == "accept":
        taken = f" as {name_of(workspace, queue.suggested[rows[0]])}" if len(rows) == 1 else " as suggested"
        session.decide(f"Labelled {named}{taken}", [Change(row, Action.CHECK, queue.suggested[row]) for row in rows])
    elif queue.keep == Action.CHECK:
        session.decide(
            f"Kept the label of {named}", [Change(row, queue.keep, texts[row]) for row in rows if texts[row]]
        )
    else:
        session.decide(f"Kept {named}", [Change(row, queue.keep) for row in rows])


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
    buttons.append(class_field(workspace, "Use this class", {"do": "label", "row": row}, "o"))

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
        tick_all(),
        tag("button.plain", "Accept the ticked", send={"do": "accept"}) if queue.suggested else None,
        tag("button.plain", "Keep the ticked", send={"do": "keep"}),
        tag("button.plain", "Drop the ticked", send={"do": "drop"}),
        class_field(workspace, "Label the ticked", {"do": "label"}),
    ]
    tiles = choices(workspace, ((row, queue.caption(row)) for row in rows))
    return join(tag("h4", "Many at once"), tag(".wrap.controls", buttons), tiles)
