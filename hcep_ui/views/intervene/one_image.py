"""The Intervene page: one image."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.backbones.patches import Patches
from hcep_core.concepts.interventions.outlook import Outlook
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_data import class_titles
from hcep_core.tasks.concept_model import exemplars_of, load_model, named_tree
from hcep_core.tasks.concept_places import concept_places
from hcep_core.tasks.intervening import outlook_for, outlook_record
from hcep_ui.components import markup
from hcep_ui.components.finer_labels import finer_labels_note
from hcep_ui.components.maps import fetch_patches, patches_for, photo_with_maps, where_seen
from hcep_ui.components.markup import bar, join, percent, points, tag
from hcep_ui.components.uploads import Photo
from hcep_ui.components.widgets import download, lead, panel
from hcep_ui.views.intervene.clicks import Clicks
from hcep_ui.views.intervene.controls import Cells, concept_rows, search_box, switch
from hcep_ui.views.intervene.photos import choose_photo
from hcep_ui.views.intervene.saving import offer_saving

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
    outlook = outlook_for(workspace, photo.embedding, settings)

    def record() -> dict[str, object]:
        return {"workspace": workspace.name, "image": photo.name, **outlook_record(workspace, outlook)}

    with top:
        lead(_sentence(outlook, classes, label))
    if finer := finer_labels_note(workspace):
        notice.caption(finer)
    with result:
        patches = patches_for(workspace, photo)
        panel("prediction", _photo(workspace, photo, patches), _probabilities(outlook, classes, label))
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.buttons()
            download("JSON", "intervention.json", record)
        offer_saving(
            workspace, None if position is None else int(model.rows[model.data.test[position]]), outlook.standing
        )
    with right:
        search_box(workspace)
        suggestions = _suggestions(workspace, outlook, clicks)
        panel("switches", suggestions, _switches(workspace, outlook, truth), on_click=clicks.handle)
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


def _sentence(outlook: Outlook, classes: list[str], label: int | None) -> Markup:
    before = int(outlook.before.labels[0])
    after = int(outlook.after.labels[0])
    if not outlook.standing:
        opening = "The model says "
    elif before == after:
        opening = "It still says "
    else:
        opening = f"It said {classes[before]}, and now says "
    said = join(opening, tag("b", classes[after]), f" ({percent(outlook.after.classes[0, after])})")
    if label is None:
        return join(said, ".")
    if after == label:
        return join(said, tag("span.good", ", which is right."))
    return join(said, ", but this is ", tag("b.bad", classes[label]), ".")


def _probabilities(outlook: Outlook, classes: list[str], label: int | None) -> Markup:
    before = outlook.before.classes[0]
    after = outlook.after.classes[0]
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


def _suggestions(workspace: Workspace, outlook: Outlook, clicks: Clicks) -> Markup:
    names = named_tree(workspace).names
    changes = outlook.expected_changes
    best = np.argsort(-changes)[:_MOST_SUGGESTIONS].tolist()
    lines = [
        _suggestion(concept, names[concept], changes[concept])
        for concept in best
        if changes[concept] > _SMALLEST_SUGGESTED_CHANGE
    ]
    if not lines:
        lines.append(tag("p.quiet", "No single concept is expected to change the prediction."))
    standing = dict(outlook.standing)
    if overruled := [names[concept] for concept in clicks.actions if concept not in standing]:
        lines.append(tag("p.bad", f"A later click overruled your setting of {', '.join(overruled)}."))
    return tag(".card", tag("h4", "What should I check next?"), lines, style="margin-bottom:8px")


def _suggestion(concept: int, name: str, change: float) -> Markup:
    expected = tag("span.quiet", f" · expected to move it {100 * change:.1f} points")
    buttons = switch(concept, f"Check {name}", {"y": "present", "n": "absent"}, chosen="")
    return tag(".item", tag("span.grow", name, expected), buttons, data_map=concept)


def _switches(workspace: Workspace, outlook: Outlook, truth: np.ndarray | None) -> Markup:
    tree = named_tree(workspace)
    classes = class_titles(workspace)
    clicked = {concept: "on" if value else "off" for concept, value in outlook.standing}

    def cells(concept: int) -> Cells:
        chance = outlook.after.concepts[0, concept]
        implied = "" if concept in clicked else _forced_letter(outlook, concept)
        note = join(
            "implied · " if implied else None,
            _if_flipped(outlook, concept, classes),
            None if truth is None else _disagreement(chance, truth[concept]),
        )
        buttons = switch(concept, tree.names[concept], _LABELS, clicked.get(concept, "model"), implied)
        return Cells(note, join(bar(chance), buttons))

    def priority(top: int) -> tuple[bool, bool]:
        may_be_present = bool(outlook.before.concepts[0, top] > 0.2)
        return may_be_present, bool(tree.children(top))

    return concept_rows(workspace, cells, priority)


def _forced_letter(outlook: Outlook, concept: int) -> str:
    forced = outlook.overrides[concept]
    if np.isnan(forced):
        return ""
    return "y" if forced else "n"


def _if_flipped(outlook: Outlook, concept: int, classes: list[str]) -> str:
    """What setting a concept against its present value would do: a new answer, or a change in the old one's chance."""
    if_absent, if_present = outlook.flips[concept]
    seems_absent = outlook.after.concepts[0, concept] < 0.5
    condition = "if present" if seems_absent else "if absent"
    flipped = if_present if seems_absent else if_absent
    answer = int(outlook.after.labels[0])
    if flipped.argmax() != answer:
        return f"{condition}: {classes[flipped.argmax()]}"
    return f"{condition}: {points(flipped[answer] - outlook.after.classes[0, answer])} points"


def _disagreement(chance: float, truth: float) -> Markup | None:
    """A warning if a concept's true label is known, and is not what the model holds."""
    labelled_present = truth == 1
    if np.isnan(truth) or labelled_present == (chance > 0.5):
        return None
    return tag("span.bad", f" · labelled {'present' if labelled_present else 'absent'}")
