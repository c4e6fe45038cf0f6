"""The Review page: the controls that label images, which several views share."""

from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from hcep_core.concepts.data import node_paths
from hcep_core.errors import HcepError
from hcep_core.store.label_log import Action, Change
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.class_lookup import ClassLookup
from hcep_ui.components.markup import Send, counted, join, picture, tag
from hcep_ui.views.review.sitting import Sitting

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


def give_label(sitting: Sitting, rows: Sequence[int], typed: str, action: Action = Action.CHECK) -> None:
    workspace = sitting.latest()
    lookup = ClassLookup(workspace)
    label = lookup.label_for(typed)
    kind = "" if lookup.is_class(label) else "the new class "
    title = f"Labelled {images_named(workspace, rows)} as {kind}{name_of(workspace, label)}"
    sitting.decide(title, [Change(row, action, label) for row in rows])


def drop(sitting: Sitting, rows: Sequence[int], kept: Sequence[int] = ()) -> None:
    """``kept`` are the copies in whose favour they go."""
    sitting.decide(f"Dropped {images_named(sitting.workspace, rows)}", [Change(row, Action.DROP) for row in rows], kept)


def label_caption(workspace: Workspace, row: int) -> Markup:
    label = workspace.labelling.texts[row]
    return join(name_of(workspace, label)) if label else tag("span.quiet", "no label")
