"""The Intervene page's view of one image: set its concepts, and watch the prediction change."""

import numpy as np
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from hcep_core.tasks.discover.heatmaps import concept_heatmaps
from hcep_core.tasks.discover.model import load_edits, load_model, named_tree, output_titles
from hcep_core.tasks.intervene import (
    InterventionPreview,
    Values,
    add_corrections,
    fixable_mistake,
    mistakes,
    preview_for,
    preview_record,
    replace_corrections,
    saved_corrections,
)
from hcep_core.tasks.photos import Photo, stored_photo
from hcep_core.tasks.types import ConceptTree, Patches, Workspace
from hcep_ui.components.concept_model import finer_labels_note, search_box
from hcep_ui.components.job_status import job_button
from hcep_ui.components.maps import fetch_patches, patches_for, photo_with_maps, where_seen
from hcep_ui.components.markup import bar, counted, join, markdown, percent, points, table, tag
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import (
    attempt,
    choice,
    download,
    image_tile,
    lead,
    navigate,
    number_in_url,
    one_page,
    panel,
)
from hcep_ui.views.intervene.controls import Cells, Clicks, concept_rows, switch

_TILES = 8
_LABELS = {"m": "model", "y": "present", "n": "absent"}
_MOST_SUGGESTIONS = 3
_SMALLEST_SUGGESTED_CHANGE = 0.001


def draw_one_image(workspace: Workspace) -> None:
    model = load_model(workspace)
    tree = named_tree(workspace)
    classes = output_titles(workspace)
    top = st.container()
    notice = st.container()
    left, right = st.columns([1, 1.6], gap="medium")
    result = left.container()
    with left:
        photo, index = _choose_photo(workspace, notice)
    label = None if index is None else int(model.test_classes[index])
    truth = np.full(len(tree), np.nan) if index is None else model.test_truth[index]
    clicks = Clicks(workspace, "set", "myn")
    preview = preview_for(workspace, photo.embedding, clicks.forced)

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
            clicks.draw_undo()
            download("JSON", "intervention.json", record)
        if index is not None:
            _offer_saving(workspace, int(model.test_rows[index]), preview.standing)
        elif preview.standing:
            st.caption("Corrections can be saved for the workspace's own images. Add this one under Data.")
    with right:
        search_box(tree)
        suggestions = _suggestions(tree, preview, clicks)
        panel("switches", suggestions, _switches(workspace, preview, truth), on_click=clicks.handle)
    if patches is None:
        with result:
            fetch_patches(workspace, photo)


def _choose_photo(workspace: Workspace, notice: DeltaGenerator) -> tuple[Photo, int | None]:
    """The image, and its index among the test images unless it was uploaded. ``notice`` says why it is shown."""
    test_rows = load_model(workspace).test_rows
    asked = np.flatnonzero(test_rows == number_in_url("row", len(workspace.images))).tolist()
    is_stored = bool(asked) or "photos" not in st.query_params
    fixable = None if asked else workspace.remember("fixable", lambda: fixable_mistake(workspace))
    index = asked[0] if asked else fixable or int(mistakes(workspace).argmax())
    if fixable is not None and is_stored:
        notice.caption(
            "This image was picked with the test labels, as a mistake that the first suggestion puts right. "
            "Not every correction works so well: Test set and Curves show how often they do."
        )
    row = int(test_rows[index])
    _draw_test_images(workspace, row if is_stored else None)

    uploads = photo_uploader(workspace, "Or upload one", ("row", "set"))
    if "row" in st.query_params and not asked:
        st.info("That image is not among the model's test images, so another is shown.")
        navigate({"row": None, "set": None})
    if uploads and asked:
        panel("upload", tag("button.link", "Back to your photo", send={"row": None, "set": None}))
    if uploads and "row" not in st.query_params:
        return uploads[0], None
    return stored_photo(workspace, row), index


def _draw_test_images(workspace: Workspace, chosen: int | None) -> None:
    """A filter, and a page of the test images that pass it."""
    model = load_model(workspace)
    wrong = mistakes(workspace)
    filters = {"mistakes": f"Mistakes ({wrong.sum()})", "all": "All test images"}
    filters |= {str(number): title for number, title in enumerate(output_titles(workspace))}
    default = "mistakes" if wrong.any() else "all"
    show = choice("Choose a test image", filters, "show", menu=True, default=default, resets=("from",))
    rows = model.test_rows
    if show != "all":
        rows = rows[wrong if show == "mistakes" else model.test_classes == int(show)]

    shown, more = one_page(rows.tolist(), _TILES)
    tiles = (
        image_tile(workspace.images, row, 70, send={"row": row, "set": None}, chosen=row == chosen) for row in shown
    )
    panel("images", tag(".gallery", tiles), more)


def _offer_saving(workspace: Workspace, row: int, standing: Values) -> None:
    def save() -> None:
        add_corrections(workspace, row, standing)
        navigate({"row": row})

    saved = saved_corrections(workspace, row)
    if not set(standing) <= set(saved):
        hint = "Retraining then learns from this image, and so tests on it no more."
        st.button("Save for this image", help=hint, on_click=attempt, args=(save,))
    if saved:
        names = named_tree(workspace).names
        listed = ", ".join(f"{names[concept]} {'present' if value else 'absent'}" for concept, value in saved)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(f"Saved for this image: {listed}."), width="content")
            st.button("Forget", type="tertiary", on_click=attempt, args=(replace_corrections, workspace, row, []))
    if count := load_edits(workspace).count_since(load_model(workspace).findings.applied):
        job_button(f"Retrain with your {counted(count, 'change')}", workspace.name, "retrain", primary=False)


def _photo(workspace: Workspace, photo: Photo, patches: Patches | None) -> Markup:
    names = named_tree(workspace).names
    maps = list(concept_heatmaps(workspace, load_model(workspace).exemplars, patches)) if patches else []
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
    """Of the likeliest classes before and after, and of the true one."""
    before = preview.before.classes[0]
    after = preview.after.classes[0]
    shown = np.argsort(-before)[:3].tolist() + np.argsort(-after)[:2].tolist()
    if label is not None:
        shown.append(label)
    rows = [
        {
            "": join(classes[number], tag("span.good", " ✓") if number == label else None),
            "before": tag(".row", bar(before[number], muted=True)),
            "after": tag(".row", bar(after[number])),
        }
        for number in dict.fromkeys(shown)
    ]
    return table(rows)


def _suggestions(tree: ConceptTree, preview: InterventionPreview, clicks: Clicks) -> Markup:
    """The concepts whose true state is expected to move the prediction most."""
    changes = preview.expected_changes
    lines = []
    for concept in np.argsort(-changes)[:_MOST_SUGGESTIONS].tolist():
        if changes[concept] > _SMALLEST_SUGGESTED_CHANGE:
            expected = tag("span.quiet", f" · expected to move it {100 * changes[concept]:.1f} points")
            buttons = switch(concept, f"Check {tree.names[concept]}", {"y": "present", "n": "absent"}, chosen="")
            lines.append(tag(".item", tag("span.grow", tree.names[concept], expected), buttons, data_map=concept))
    if not lines:
        lines.append(tag("p.quiet", "No single concept is expected to change the prediction."))
    heading = tag("h4", "What should I check next?")
    return tag(".card", heading, lines, clicks.overruled_note(tree), style="margin-bottom:8px")


def _switches(workspace: Workspace, preview: InterventionPreview, truth: np.ndarray) -> Markup:
    """``truth`` is (concepts,), with NaN where the image has no true label."""
    tree = named_tree(workspace)
    classes = output_titles(workspace)
    clicked = {concept: "on" if value else "off" for concept, value in preview.standing}

    def cells(concept: int) -> Cells:
        probability = preview.after.concepts[0, concept]
        forced = preview.overrides[concept]
        implied = ""
        if concept not in clicked and not np.isnan(forced):
            implied = "y" if forced else "n"
        note = join(
            "implied · " if implied else None,
            _if_flipped(preview, concept, classes),
            _disagreement(probability, truth[concept]),
        )
        buttons = switch(concept, tree.names[concept], _LABELS, clicked.get(concept, "model"), implied)
        return Cells(note, join(bar(probability), buttons))

    def priority(top: int) -> tuple[bool, bool]:
        may_be_present = bool(preview.before.concepts[0, top] > 0.2)
        return may_be_present, bool(tree.children(top))

    return concept_rows(workspace, cells, priority)


def _if_flipped(preview: InterventionPreview, concept: int, classes: list[str]) -> str:
    """What setting a concept against its present value would give: a new answer, or a change in probability."""
    if_absent, if_present = preview.flips[concept]
    seems_absent = preview.after.concepts[0, concept] < 0.5
    condition = "if present" if seems_absent else "if absent"
    flipped = if_present if seems_absent else if_absent
    answer = int(preview.after.labels[0])
    if flipped.argmax() != answer:
        return f"{condition}: {classes[flipped.argmax()]}"
    return f"{condition}: {points(flipped[answer] - preview.after.classes[0, answer])} points"


def _disagreement(probability: float, truth: float) -> Markup | None:
    """A warning if a concept's true label is known, and is not what the model predicts."""
    labelled_present = truth == 1
    if np.isnan(truth) or labelled_present == (probability > 0.5):
        return None
    return tag("span.bad", f" · labelled {'present' if labelled_present else 'absent'}")
