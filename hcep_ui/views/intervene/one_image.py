"""The Intervene page: one image."""

from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.interventions.intervener import Outlook
from hcep_core.store.parts.concepts import class_titles, load_model, named_tree
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.intervening import fixable_mistake, outlook_for, outlook_record
from hcep_ui.components import markup
from hcep_ui.components.markup import bar, join, percent, points, tag
from hcep_ui.components.uploads import Photo, embed_uploads
from hcep_ui.components.widgets import choice, download, image_tile, lead, navigate, number_in_url, panel
from hcep_ui.views.intervene.controls import Clicks, concept_rows, search_box, switch

_LABELS = {"m": "model", "y": "present", "n": "absent"}
_PAGE = 8


def draw(workspace: Workspace) -> None:
    model, classes, top = load_model(workspace), class_titles(workspace), st.container()
    left, right = st.columns([1, 1.6], gap="medium")
    result = left.container()
    with left:
        photo, position = _choose(workspace)
    clicks = Clicks(workspace, "set", "myn")
    outlook = outlook_for(
        workspace, photo.embedding, [(c, float(action == "on")) for c, action in clicks.actions.items()]
    )
    label, truth = (None, None) if position is None else (int(model.test_classes[position]), model.test_truth[position])
    with top:
        lead(_sentence(outlook, classes, label))
    with result:
        panel("prediction", markup.photo(photo.picture, photo.name), _probabilities(outlook, classes, label))
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.buttons()
            download(
                "JSON",
                "intervention.json",
                lambda: {"workspace": workspace.name, "image": photo.name} | outlook_record(workspace, outlook),
            )
    with right:
        search_box(workspace)
        panel(
            "switches",
            _suggestions(workspace, outlook, clicks),
            _switches(workspace, outlook, truth),
            on_click=clicks.handle,
        )


def _choose(workspace: Workspace) -> tuple[Photo, int | None]:
    """The image, and its position among the test images unless it was uploaded."""
    model, images = load_model(workspace), workspace.images
    rows, y = model.rows[model.data.test], model.test_classes
    wrong = model.testers["deep-hicem"].unaided.labels != y
    filters = {"mistakes": f"Mistakes ({wrong.sum()})", "all": "All test images"} | {
        str(number): title for number, title in enumerate(class_titles(workspace))
    }
    shown = choice("Choose a test image", filters, "show", menu=True, default="mistakes" if wrong.any() else "all")
    offered = rows[wrong if shown == "mistakes" else y >= 0 if shown == "all" else y == int(shown)]
    asked = np.flatnonzero(rows == number_in_url("row", len(images)))
    position = int(asked[0]) if len(asked) else workspace.remember("fixable", lambda: fixable_mistake(workspace))
    start = number_in_url("from", len(offered)) or 0
    tiles = (
        image_tile(images, r, 70, send={"row": r, "set": None}, chosen=r == rows[position].item())
        for r in offered[start : start + _PAGE].tolist()
    )
    more = tag("button.link", "More →", send={"from": start + _PAGE if start + _PAGE < len(offered) else None})
    panel("images", tag(".gallery", tiles), len(offered) > _PAGE and more)
    file = st.file_uploader(
        "Or upload one", max_upload_size=1024, on_change=lambda: navigate({"row": None, "set": None})
    )
    if (uploads := embed_uploads(workspace, [file] if file else [])) and not len(asked):
        return uploads[0], None
    row = int(rows[position])
    return Photo(images.file(row), images.thumbnail(row), images.embeddings[row]), position


def _sentence(outlook: Outlook, classes: list[str], label: int | None) -> Markup:
    before, after = int(outlook.before.labels[0]), int(outlook.after.labels[0])
    said = tag("b", classes[after]), f" ({percent(outlook.after.classes[0, after])})"
    opening = (
        "The model says "
        if not outlook.standing
        else "It still says "
        if before == after
        else f"It said {classes[before]}, and now says "
    )
    verdict = tag("span.good", ", which is right.") if after == label else "."
    if label is not None and after != label:
        verdict = join(", but this is ", tag("b.bad", classes[label]), ".")
    return join(opening, said, verdict)


def _probabilities(outlook: Outlook, classes: list[str], label: int | None) -> Markup:
    before, after = outlook.before.classes[0], outlook.after.classes[0]
    shown = dict.fromkeys(
        [*np.argsort(-before)[:3].tolist(), *np.argsort(-after)[:2].tolist(), *[label] * (label is not None)]
    )
    rows = [
        {
            "": join(classes[n], n == label and tag("span.good", " ✓")),
            "before": tag(".row", bar(before[n], True)),
            "after": tag(".row", bar(after[n])),
        }
        for n in shown
        if n is not None
    ]
    return markup.table(rows)


def _suggestions(workspace: Workspace, outlook: Outlook, clicks: Clicks) -> Markup:
    tree, changes = named_tree(workspace), outlook.expected_changes
    best = [n for n in np.argsort(-changes)[:3].tolist() if changes[n] > 0.001]
    lines = [
        tag(
            ".item",
            tag("span.grow", tree.names[n], tag("span.quiet", f" · expected to move it {100 * changes[n]:.1f} points")),
            switch(n, f"Check {tree.names[n]}", {"y": "present", "n": "absent"}, ""),
        )
        for n in best
    ]
    undone = [tree.names[concept] for concept in clicks.actions if concept not in dict(outlook.standing)]
    return tag(
        ".card",
        tag("h4", "What should I check next?"),
        lines or tag("p.quiet", "No single concept is expected to change the prediction."),
        undone and tag("p.bad", f"A later click overruled your setting of {', '.join(undone)}."),
        style="margin-bottom:8px",
    )


def _switches(workspace: Workspace, outlook: Outlook, truth: np.ndarray | None) -> Markup:
    tree, classes, clicked = named_tree(workspace), class_titles(workspace), dict(outlook.standing)
    now, answer = outlook.after.concepts[0], int(outlook.after.labels[0])

    def cells(concept: int) -> tuple[Any, Any]:
        flipped, forced = outlook.flips[concept, int(now[concept] < 0.5)], outlook.overrides[concept]
        implied = "" if np.isnan(forced) or concept in clicked else "y" if forced else "n"
        effect = f"{points(flipped[answer] - outlook.after.classes[0, answer])} points"
        effect = effect if flipped.argmax() == answer else classes[flipped.argmax()]
        known = truth is not None and not np.isnan(truth[concept]) and (truth[concept] == 1) != (now[concept] > 0.5)
        note = join(
            "implied · " * bool(implied),
            f"if {'present' if now[concept] < 0.5 else 'absent'}: {effect}",
            bool(known) and tag("span.bad", f" · labelled {'absent' if now[concept] > 0.5 else 'present'}"),
        )
        chosen = "model" if concept not in clicked else "on" if clicked[concept] else "off"
        return note, (bar(now[concept]), switch(concept, tree.names[concept], _LABELS, chosen, implied))

    return concept_rows(
        workspace, cells, lambda top: (outlook.before.concepts[0, top] > 0.2) + 0.5 * bool(tree.children(top))
    )
