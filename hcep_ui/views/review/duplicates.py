"""The Review page: copies and near-copies."""

from markupsafe import Markup

from hcep_core.pursuit.metrics import leak_note
from hcep_core.tasks.review.review import Pending, Reviewer
from hcep_core.tasks.types import SPLITS, TEST, Action, Change, Workspace
from hcep_ui.components.markup import Send, counted, join, tag
from hcep_ui.components.widgets import download, image_tile, lead, panel
from hcep_ui.views.review.queue import drop, label_caption
from hcep_ui.views.review.session import ReviewSession

_MOST_SETS = 12
_MOST_COPIES = 8


def draw(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "duplicates")
    reviewer = session.reviewer
    sets = session.pending(Pending.duplicates)
    agreeing = [rows for rows in sets if not reviewer.disagrees(rows)]

    def clicked(sent: Send) -> None:
        if sent.get("do") == "thin":
            kept = [_best(workspace, rows) for rows in agreeing]
            drop(session, sorted({row for rows in agreeing for row in rows} - set(kept)), kept)
        elif rows := next((rows for rows in sets if sent.get("set") in rows), None):
            if sent["do"] == "only":
                drop(session, [row for row in rows if row != sent["set"]], [sent["set"]])
            else:
                session.decide(f"Kept all of {len(rows)} copies", [Change(row, Action.DISTINCT) for row in rows])
        elif "set" not in sent:
            session.handle(sent)

    lead(_sentence(reviewer, sets))
    thin = None
    if len(agreeing) > 1:
        hint = tag("span.quiet", "It keeps a training image if there is one, and leaves sets with two labels to you.")
        thin = tag(
            ".wrap.controls",
            tag("button.plain", f"Keep one of each of {len(agreeing):,} sets", send={"do": "thin"}),
            hint,
        )
    cards = [_card(workspace, reviewer, rows, is_first=not number) for number, rows in enumerate(sets[:_MOST_SETS])]
    more = tag("p.quiet", f"The first {_MOST_SETS} are shown.") if len(sets) > _MOST_SETS else None
    leakage = _leakage(reviewer) if reviewer.workspace.stamp("labels") == workspace.stamp("labels") else None
    panel("duplicates", leakage, thin, session.status(), tag(".sets", cards), more, on_click=clicked)
    if sets:
        download("CSV", "duplicates.csv", lambda: _table(workspace, sets))


def _best(workspace: Workspace, rows: list[int]) -> int:
    """One with a label, and among those one that is not for testing."""
    images = workspace.images
    return min(rows, key=lambda row: (images.labels[row] < 0, images.split[row] == TEST))


def _sentence(reviewer: Reviewer, sets: list[list[int]]) -> Markup:
    if not sets:
        return join("No duplicates are left.")
    crossing = sum(map(reviewer.crosses, sets))
    return join(
        tag("b", counted(len(sets), "set")),
        f" of copies or near-copies, {crossing or 'none'} of them with images in both training and test.",
    )


def _leakage(reviewer: Reviewer) -> Markup | None:
    leakage = reviewer.leakage
    if leakage is None:
        return None
    leaked = leak_note(leakage["n_leaked"], leakage["n_test"])
    if leakage["accuracy_without"] is None:
        return tag("p", leaked)
    without = tag("b", f"{leakage['accuracy_without']:.1%}")
    return tag(
        "p", leaked, f" The {leakage['measure']} is {leakage['accuracy']:.1%} with them, and ", without, " without."
    )


def _card(workspace: Workspace, reviewer: Reviewer, rows: list[int], is_first: bool) -> Markup:
    images = workspace.images
    tiles = []
    for number, row in enumerate(rows[:_MOST_COPIES], 1):
        split = tag(".quiet", SPLITS[images.split[row]]) if images.split[row] >= 0 else None
        key = str(number) if is_first else None
        only = tag(
            "button.link", "Keep only this ", key and tag("kbd", key), send={"do": "only", "set": row}, data_key=key
        )
        tiles.append(image_tile(images, row, 116, label_caption(workspace, row), split, only))
    reasons = [f"{len(rows)} images look the same"]
    if reviewer.crosses(rows):
        reasons.append("in both training and test")
    if reviewer.disagrees(rows):
        reasons.append("with different labels")
    key = "k" if is_first else None
    keep = tag("button.link", "Keep all ", key and tag("kbd", "K"), send={"do": "all", "set": rows[0]}, data_key=key)
    return tag(".card", tag("p", ", ".join(reasons), ". ", keep), tag(".gallery", tiles))


def _table(workspace: Workspace, sets: list[list[int]]) -> list[dict[str, object]]:
    return [
        {"set": number, "row": row, "file": workspace.images.file(row), "label": workspace.labelling.texts[row]}
        for number, rows in enumerate(sets, 1)
        for row in rows
    ]
