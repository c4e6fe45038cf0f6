"""The home page."""

from functools import cache

from markupsafe import Markup

from hcep_core.tasks.types import Summary
from hcep_core.tasks.workspaces import ASSETS, list_workspaces
from hcep_ui.components.frame import PAGES
from hcep_ui.components.markup import source, table, tag
from hcep_ui.components.widgets import lead, panel

_CARDS = {
    "Explain": (
        "Explain a photo",
        "Follow it down a tree of concepts, and see where in the picture each step is seen.",
    ),
    "Discover": (
        "Discover finer concepts",
        "Find the kinds under coarse labels, from the images alone. It works best on photos of one thing.",
    ),
    "Intervene": ("Correct the model", "Toggle a concept, and watch the prediction and the accuracy change."),
}
"""A title and a sentence for each page that is shown off."""


def draw(name: str) -> None:
    lead("See why a vision model says what it says, and correct it.")
    own_images = tag("button.link", "Bring your own images →", send={"page": "Data"})
    panel(
        "home",
        tag(".cards", map(_card, _CARDS)),
        tag("h4", "Workspaces", style="margin-top:28px"),
        table([_row(summary) for summary in list_workspaces()]),
        tag("p", own_images, style="margin-top:12px"),
    )


@cache
def _card(page: str) -> Markup:
    title, text = _CARDS[page]
    picture = (ASSETS / "covers" / f"{page.lower()}.webp").read_bytes()
    cover = tag("img.cover", src=source(picture, 600), alt="")
    demo = {"page": page, "ws": PAGES[page].workspace}
    return tag("button.card", cover, tag("span.lead.link", title), tag("span", text), send=demo)


def _row(summary: Summary) -> dict[str, object]:
    return {
        "workspace": tag("button.link", summary["name"], send={"page": "Explain", "ws": summary["name"]}),
        "images": f"{summary['n_images']:,}" if summary["n_images"] else None,
        "classes": f"{summary['n_classes']:,}" if summary["n_classes"] else None,
        "backbone": tag("span", summary["backbone"] or "–", style="white-space:nowrap"),
        "about": summary.get("error") or summary["description"],
    }
