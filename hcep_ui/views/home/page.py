"""The home page."""

from functools import cache

from hcep_core.locations import ASSETS
from hcep_core.store.manifest import list_workspaces
from hcep_ui.components.markup import cover, table, tag
from hcep_ui.components.widgets import lead, panel

_CARDS = (
    ("Explain", "imagenet", "Explain a photo", "Follow it down a tree of concepts, with the evidence for each step."),
    (
        "Discover",
        "kitchens",
        "Discover finer concepts",
        "From coarse labels alone, find the kinds that lie under them.",
    ),
    (
        "Intervene",
        "kitchens",
        "Correct the model",
        "Toggle a concept, and watch the prediction and the accuracy change.",
    ),
)


@cache
def _cover(page: str) -> str:
    return cover((ASSETS / "covers" / f"{page.lower()}.webp").read_bytes())


def draw(name: str) -> None:
    lead("See why a vision model says what it says, and correct it.")
    cards = (
        tag(
            "button.card",
            _cover(page),
            tag("span.lead.link", title),
            tag("span", text),
            send={"page": page, "ws": workspace},
        )
        for page, workspace, title, text in _CARDS
    )
    rows = [
        {
            "workspace": tag("button.link", row["name"], send={"page": "Explain", "ws": row["name"]}),
            "images": f"{row['n_images']:,}" if row["n_images"] else None,
            "classes": row["n_classes"] and f"{row['n_classes']:,}",
            "backbone": tag("span", row["backbone"] or "–", style="white-space:nowrap"),
            "about": row.get("error") or row["description"],
        }
        for row in list_workspaces()
    ]
    own = tag("p", tag("button.link", "Bring your own images →", send={"page": "Data"}), style="margin-top:12px")
    panel("home", tag(".cards", cards), tag("h4", "Workspaces", style="margin-top:28px"), table(rows), own)
