"""The home page."""

from functools import cache
from typing import NamedTuple

from markupsafe import Markup

from hcep_core.tasks.types import Summary
from hcep_core.tasks.workspaces import ASSETS, list_workspaces
from hcep_ui.components.markup import source, table, tag
from hcep_ui.components.widgets import lead, panel


class _Card(NamedTuple):
    page: str
    workspace: str
    title: str
    text: str


_CARDS = (
    _Card(
        page="Explain",
        workspace="imagenet",
        title="Explain a photo",
        text="Follow it down a tree of concepts, and see where in the picture each step is seen.",
    ),
    _Card(
        page="Discover",
        workspace="supermarket",
        title="Discover finer concepts",
        text="Find the kinds under coarse labels, from the images alone. It works best on photos of one thing.",
    ),
    _Card(
        page="Intervene",
        workspace="kitchens",
        title="Correct the model",
        text="Toggle a concept, and watch the prediction and the accuracy change.",
    ),
)


def draw(name: str) -> None:
    lead("See why a vision model says what it says, and correct it.")
    own_images = tag("button.link", "Bring your own images →", send={"page": "Data"})
    panel(
        "home",
        tag(".cards", map(_button, _CARDS)),
        tag("h4", "Workspaces", style="margin-top:28px"),
        table([_row(summary) for summary in list_workspaces()]),
        tag("p", own_images, style="margin-top:12px"),
    )


@cache
def _button(card: _Card) -> Markup:
    picture = (ASSETS / "covers" / f"{card.page.lower()}.webp").read_bytes()
    return tag(
        "button.card",
        tag("img.cover", src=source(picture, 600), alt=""),
        tag("span.lead.link", card.title),
        tag("span", card.text),
        send={"page": card.page, "ws": card.workspace},
    )


def _row(summary: Summary) -> dict[str, object]:
    return {
        "workspace": tag("button.link", summary["name"], send={"page": "Explain", "ws": summary["name"]}),
        "images": f"{summary['n_images']:,}" if summary["n_images"] else None,
        "classes": f"{summary['n_classes']:,}" if summary["n_classes"] else None,
        "backbone": tag("span", summary["backbone"] or "–", style="white-space:nowrap"),
        "about": summary.get("error") or summary["description"],
    }
