"""The Intervene page: one image."""

from collections.abc import Sequence

import numpy as np
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from hcep_core.concepts.interventions import InterventionPreview
from hcep_core.tasks.discover.data import class_titles
from hcep_core.tasks.discover.heatmaps import concept_places
from hcep_core.tasks.discover.model import exemplars_of, load_edits, load_model, named_tree
from hcep_core.tasks.intervene import (
    fixable_mistake,
    forget_settings,
    keep_settings,
    preview_for,
    preview_record,
    saved_settings,
)
from hcep_core.tasks.types import ImageSet, Patches, Workspace
from hcep_ui.components import markup
from hcep_ui.components.job_status import job_button
from hcep_ui.components.maps import fetch_patches, patches_for, photo_with_maps, where_seen
from hcep_ui.components.markup import bar, counted, join, markdown, percent, points, tag
from hcep_ui.components.training import finer_labels_note
from hcep_ui.components.uploads import Photo, photo_uploader
from hcep_ui.components.widgets import attempt, choice, download, image_tile, lead, navigate, number_in_url, panel
from hcep_ui.views.intervene.controls import Cells, Clicks, concept_rows, search_box, switch

# MERGED The Intervene page: choosing the image.
_PAGE = 8


def choose_photo(workspace: Workspace, notice: DeltaGenerator) -> tuple[Photo, int | None]:
    """The image, and its position among the test images unless it was uploaded. ``notice`` says why it is shown."""
    model = load_model(workspace)
    images = workspace.images
    test_rows = model.rows[model.data.test]
    offered = test_rows[_choose_filter(workspace)]
    asked = np.flatnonzero(test_rows == number_in_url("row", len(images)))
    fixable = None if len(asked) else workspace.remember("fixable", lambda: fixable_mistake(workspace))
    if len(asked):
        position = int(asked[0])
    elif fixable is not None:
        position = fixable
    else:
        position = int(_mistakes(workspace).argmax())
    row = int(test_rows[position])
    is_stored = len(asked) or "photos" not in st.query_params
    if fixable is not None and is_stored:
        notice.caption(
            "This image was picked with the test labels, as a mistake that the first suggestion puts right. "
            "Not every correction works so well: Test set and Curves show how often they do."
        )
    _draw_tiles(images, offered.tolist(), row if is_stored else -1)

    uploads = photo_uploader(workspace, "Or upload one", ("row", "set"))
    if "row" in st.query_params and not len(asked):
        st.info("That image is not among the model's test images, so another is shown.")
        navigate({"row": None, "set": None})
    if uploads and len(asked):
        panel("upload", tag("button.link", "Back to your photo", send={"row": None, "set": None}))
    if uploads and "row" not in st.query_params:
        return uploads[0], None
    return Photo(images.file(row), images.thumbnail(row), images.embeddings[row]), position


def _mistakes(workspace: Workspace) -> np.ndarray:
    model = load_model(workspace)
    return model.testers["deep-hicem"].unaided.labels != model.test_classes


def _choose_filter(workspace: Workspace) -> np.ndarray:
    """(test images,): which of them to offer."""
    model = load_model(workspace)
    wrong = _mistakes(workspace)
    filters = {"mistakes": f"Mistakes ({wrong.sum()})", "all": "All test images"}
    filters |= {str(number): title for number, title in enumerate(class_titles(workspace))}
    chosen = choice(
        "Choose a test image",
        filters,
        "show",
        menu=True,
        default="mistakes" if wrong.any() else "all",
        resets=("from",),
    )
    if chosen == "mistakes":
        return wrong
    if chosen == "all":
        return model.test_classes >= 0
    return model.test_classes == int(chosen)


def _draw_tiles(images: ImageSet, rows: list[int], chosen: int) -> None:
    start = number_in_url("from", len(rows)) or 0
    end = start + _PAGE
    tiles = [
        image_tile(images, row, 70, send={"row": row, "set": None}, chosen=row == chosen) for row in rows[start:end]
    ]
    more = tag("button.link", "More →", send={"from": end if end < len(rows) else None})
    panel("images", tag(".gallery", tiles), more if len(rows) > _PAGE else None)


# MERGED The Intervene page: keeping an image's corrections, and training on them.
def offer_saving(workspace: Workspace, row: int | None, standing: Sequence[tuple[int, float]]) -> None:
    """``row`` is None for an uploaded photo."""
    if row is None:
        if standing:
            st.caption("Corrections can be saved for the workspace's own images. Add this one under Data.")
        return

    def save() -> None:
        keep_settings(workspace, row, standing)
        navigate({"row": row})

    saved = saved_settings(workspace, row)
    if not set(standing) <= set(saved):
        hint = "Retraining then learns from this image, and so tests on it no more."
        st.button("Save for this image", help=hint, on_click=attempt, args=(save,))
    if saved:
        names = named_tree(workspace).names
        listed = ", ".join(f"{names[concept]} {'present' if value else 'absent'}" for concept, value in saved)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(f"Saved for this image: {listed}."), width="content")
            st.button("Forget", type="tertiary", on_click=attempt, args=(forget_settings, workspace, row))
    if count := load_edits(workspace).count_since(load_model(workspace).findings.applied):
        job_button(f"Retrain with your {counted(count, 'change')}", workspace.name, "retrain", primary=False)


# MERGED The Intervene page: one image.
_LABELS = {"m": "model", "y": "present", "n": "absent"}
_MOST_SUGGESTIONS = 3
_SMALLEST_SUGGESTED_CHANGE = 0.001


def draw(workspace: Workspace) -> None:
    model = load_model(workspace)
    classes = class_titles(workspace)
    top = st.container()
    notice = st.container()
    left, right = st.columns([1, 1.6], gap="medium")
    result = left.container()
    with left:
        photo, position = choose_photo(workspace, notice)
    label = None if position is None else int(model.test_classes[position])
    truth = None if position is None else model.test_truth[position]

    clicks = Clicks(workspace, "set", "myn")
    settings = [(concept, 1.0 if action == "on" else 0.0) for concept, action in clicks.actions.items()]
    preview = preview_for(workspace, photo.embedding, settings)

    def record() -> dict[str, object]:
        return {"workspace": workspace.name, "image": photo.name, **preview_record(workspace, preview)}

    with top:
        lead(_sentence(preview, classes, label))
    if finer := finer_labels_note(workspace):
        notice.caption(finer)
    with result:
        patches = patches_for(workspace, photo)
        panel("prediction", _photo(workspace, photo, patches), _probabilities(preview, classes, label))
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.buttons()
            download("JSON", "intervention.json", record)
        offer_saving(
            workspace, None if position is None else int(model.rows[model.data.test[position]]), preview.standing
        )
    with right:
        search_box(workspace)
        suggestions = _suggestions(workspace, preview, clicks)
        panel("switches", suggestions, _switches(workspace, preview, truth), on_click=clicks.handle)
    if patches is None:
        with result:
            fetch_patches(workspace, photo)


def _photo(workspace: Workspace, photo: Photo, patches: Patches | None) -> Markup:
    if patches is None:
        return markup.photo(photo.picture, photo.name)
    names = named_tree(workspace).names
    maps = concept_places(workspace).in_image(exemplars_of(workspace), patches)
    layers = {str(concept): where_seen(names[concept], heat) for concept, heat in enumerate(maps)}
    return photo_with_maps(photo, layers, None, "Point at a concept to see where it is.")


def _sentence(preview: InterventionPreview, classes: list[str], label: int | None) -> Markup:
    before = int(preview.before.labels[0])
    after = int(preview.after.labels[0])
    if not preview.standing:
        opening = "The model says "
    elif before == after:
        opening = "It still says "
    else:
        opening = f"It said {classes[before]}, and now says "
    said = join(opening, tag("b", classes[after]), f" ({percent(preview.after.classes[0, after])})")
    if label is None:
        return join(said, ".")
    if after == label:
        return join(said, tag("span.good", ", which is right."))
    return join(said, ", but this is ", tag("b.bad", classes[label]), ".")


def _probabilities(preview: InterventionPreview, classes: list[str], label: int | None) -> Markup:
    before = preview.before.classes[0]
    after = preview.after.classes[0]
    shown = np.argsort(-before)[:3].tolist() + np.argsort(-after)[:2].tolist()
    if label is not None:
        shown.append(label)
    rows = []
    for number in dict.fromkeys(shown):
        tick = tag("span.good", " ✓") if number == label else None
        row = {
            "": join(classes[number], tick),
            "before": tag(".row", bar(before[number], muted=True)),
            "after": tag(".row", bar(after[number])),
        }
        rows.append(row)
    return markup.table(rows)


def _suggestions(workspace: Workspace, preview: InterventionPreview, clicks: Clicks) -> Markup:
    names = named_tree(workspace).names
    changes = preview.expected_changes
    best = np.argsort(-changes)[:_MOST_SUGGESTIONS].tolist()
    lines = [
        _suggestion(concept, names[concept], changes[concept])
        for concept in best
        if changes[concept] > _SMALLEST_SUGGESTED_CHANGE
    ]
    if not lines:
        lines.append(tag("p.quiet", "No single concept is expected to change the prediction."))
    standing = dict(preview.standing)
    if overruled := [names[concept] for concept in clicks.actions if concept not in standing]:
        lines.append(tag("p.bad", f"A later click overruled your setting of {', '.join(overruled)}."))
    return tag(".card", tag("h4", "What should I check next?"), lines, style="margin-bottom:8px")


def _suggestion(concept: int, name: str, change: float) -> Markup:
    expected = tag("span.quiet", f" · expected to move it {100 * change:.1f} points")
    buttons = switch(concept, f"Check {name}", {"y": "present", "n": "absent"}, chosen="")
    return tag(".item", tag("span.grow", name, expected), buttons, data_map=concept)


def _switches(workspace: Workspace, preview: InterventionPreview, truth: np.ndarray | None) -> Markup:
    tree = named_tree(workspace)
    classes = class_titles(workspace)
    clicked = {concept: "on" if value else "off" for concept, value in preview.standing}

    def cells(concept: int) -> Cells:
        chance = preview.after.concepts[0, concept]
        implied = "" if concept in clicked else _forced_letter(preview, concept)
        note = join(
            "implied · " if implied else None,
            _if_flipped(preview, concept, classes),
            None if truth is None else _disagreement(chance, truth[concept]),
        )
        buttons = switch(concept, tree.names[concept], _LABELS, clicked.get(concept, "model"), implied)
        return Cells(note, join(bar(chance), buttons))

    def priority(top: int) -> tuple[bool, bool]:
        may_be_present = bool(preview.before.concepts[0, top] > 0.2)
        return may_be_present, bool(tree.children(top))

    return concept_rows(workspace, cells, priority)


def _forced_letter(preview: InterventionPreview, concept: int) -> str:
    forced = preview.overrides[concept]
    if np.isnan(forced):
        return ""
    return "y" if forced else "n"


def _if_flipped(preview: InterventionPreview, concept: int, classes: list[str]) -> str:
    """What setting a concept against its present value would do: a new answer, or a change in the old one's chance."""
    if_absent, if_present = preview.flips[concept]
    seems_absent = preview.after.concepts[0, concept] < 0.5
    condition = "if present" if seems_absent else "if absent"
    flipped = if_present if seems_absent else if_absent
    answer = int(preview.after.labels[0])
    if flipped.argmax() != answer:
        return f"{condition}: {classes[flipped.argmax()]}"
    return f"{condition}: {points(flipped[answer] - preview.after.classes[0, answer])} points"


def _disagreement(chance: float, truth: float) -> Markup | None:
    """A warning if a concept's true label is known, and is not what the model holds."""
    labelled_present = truth == 1
    if np.isnan(truth) or labelled_present == (chance > 0.5):
        return None
    return tag("span.bad", f" · labelled {'present' if labelled_present else 'absent'}")
