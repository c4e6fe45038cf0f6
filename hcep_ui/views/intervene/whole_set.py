"""The Intervene page: the whole test set."""

from collections.abc import Iterable
from functools import cache, partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.interventions.curves import correctable, single_gains
from hcep_core.concepts.tree import ConceptTree
from hcep_core.leaks import leak_note
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import concept_measure
from hcep_core.tasks.concept_model import load_model, named_tree
from hcep_core.tasks.intervening import ChangedRows, apply_to_test_set
from hcep_ui.components.markup import join, points, tag
from hcep_ui.components.widgets import download, first_few, image_tile, lead, panel
from hcep_ui.views.intervene.clicks import Clicks
from hcep_ui.views.intervene.controls import Cells, concept_rows, search_box, switch
from hcep_ui.views.intervene.stand_in import stand_in

_LABELS = {"m": "model", "c": "correct", "y": "on", "n": "off"}
_MOST_GAINS = 300
_MOST_PICTURES = 12


def draw(workspace: Workspace) -> None:
    model = load_model(workspace)
    tree = named_tree(workspace)
    clicks = Clicks(workspace, "all", "mcyn")
    gains = _gains(workspace)
    known = set(workspace.remember("correctable", lambda: correctable(tree, model.test_truth)))
    actions = {concept: action for concept, action in clicks.actions.items() if action != "correct" or concept in known}
    overruled = _overruled(tree, actions)
    actions = {concept: action for concept, action in actions.items() if concept not in overruled}
    effect = apply_to_test_set(workspace, list(actions.items()))
    _summarise(effect, len(actions), concept_measure(workspace), int(model.data.leaked.sum()))
    st.caption(stand_in(workspace))

    left, right = st.columns([1.5, 1], gap="medium")
    with left:
        search_box(workspace)
        cells = workspace.remember("test set controls", lambda: cache(partial(_cells, tree, known, gains)))
        rows = concept_rows(
            workspace,
            cells=lambda concept: cells(concept, actions.get(concept, "model")),
            priority=lambda top: (bool(tree.children(top)),),
        )
        names = ", ".join(tree.names[concept] for concept in overruled)
        note = f"A later click overruled your setting of {names}." if overruled else None
        panel("switches", _group_buttons(tree, known), tag("p.bad", note), rows, on_click=clicks.handle)
    with right:
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.buttons()
            download("JSON", "test-set.json", partial(_record, workspace, actions, effect))
        _draw_effect(workspace, effect, actions, clicks)
        gain_rows = [{"concept": tree.titles[concept], "gain": gain} for concept, gain in gains.items()]
        download("Each concept's gain, as CSV", "gains.csv", lambda: gain_rows)


def _overruled(tree: ConceptTree, actions: dict[int, str]) -> list[int]:
    """The forced concepts that a later click contradicts."""
    forced = [(concept, float(action == "on")) for concept, action in actions.items() if action != "correct"]
    standing = dict(tree.resolve(forced)[1])
    return [concept for concept, _ in forced if concept not in standing]


def _settings_in(workspace: Workspace, actions: dict[int, str], row: int) -> list[tuple[int, float]]:
    """What the actions come to in one test image."""
    model = load_model(workspace)
    truth = model.test_truth[np.searchsorted(model.rows[model.data.test], row)]
    values = {concept: truth[concept] if action == "correct" else action == "on" for concept, action in actions.items()}
    settings = [(concept, float(value)) for concept, value in values.items() if not np.isnan(value)]
    return named_tree(workspace).resolve(settings)[1]


def _gains(workspace: Workspace) -> dict[int, float]:
    model = load_model(workspace)
    if len(model.network.tree) > _MOST_GAINS:
        return {}
    tester = model.testers["deep-hicem"]
    return workspace.remember("gains", lambda: single_gains(tester, model.test_truth, model.test_classes))


def _summarise(effect: ChangedRows, n_set: int, measure: str, n_leaked: int) -> None:
    before, after = effect["before"], effect["after"]
    if n_set:
        ending = f" with {n_set} of the concepts set, against {before['accuracy']:.1%} unaided."
    else:
        ending = " unaided. Correct a concept to move it."
    lead(f"On {effect['n_test']:,} test images, {measure} is ", tag("b", f"{after['accuracy']:.1%}"), ending)
    if n_leaked:
        note = leak_note(n_leaked, effect["n_test"])
        if (without := after.get("accuracy_without_leaks")) is not None:
            unaided = f", against {before['accuracy_without_leaks']:.1%} unaided" if n_set else ""
            note += f" Without leaks the {measure} is {without:.1%}{unaided}."
        st.caption(note)


def _correct_button(label: str, concepts: Iterable[int], known: set[int], style: str = "chip") -> Markup | None:
    """A button that corrects those of some concepts that have true labels."""
    usable = [str(concept) for concept in concepts if concept in known]
    if not usable:
        return None
    return tag(f"button.{style}", label, send={"add": "-".join(usable) + "c"})


def _group_buttons(tree: ConceptTree, known: set[int]) -> Markup:
    groups: dict[str, Iterable[int]] = {
        "everything": range(len(tree)),
        "discovered": np.flatnonzero(tree.discovered).tolist(),
    }
    for number, level in enumerate(tree.levels, 1):
        label = "provided" if number == 1 else f"level {number}"
        groups[label] = range(level.start, level.stop)
    return tag(".wrap", "Correct:", [_correct_button(label, concepts, known) for label, concepts in groups.items()])


def _cells(tree: ConceptTree, known: set[int], gains: dict[int, float], concept: int, action: str) -> Cells:
    if concept in gains:
        note = _gain_note(gains[concept], tree.ids[concept])
    else:
        note = "" if concept in known else "no true labels: forcing only"
    subtree = None
    if concept in tree.parents:
        subtree = _correct_button("correct subtree", tree.subtree(concept), known, "link.quiet")
    buttons = switch(concept, tree.names[concept], _LABELS, action, off="" if concept in known else "c")
    return Cells(note, join(subtree, buttons))


def _gain_note(gain: float, id: str) -> str:
    note = f"alone: {points(gain)} points"
    if gain < 0:
        return tag("button.bad", f"harmful, {note} →", send={"page": "Discover", "concept": id})
    return note


def _draw_effect(workspace: Workspace, effect: ChangedRows, actions: dict[int, str], clicks: Clicks) -> None:
    accuracy = join(
        tag("p.quiet", f"Test {concept_measure(workspace)}"), tag("span.big", f"{effect['after']['accuracy']:.1%}")
    )
    if not actions:
        hint = tag("p.quiet", "The images that a setting fixes or breaks will appear here.")
        panel("accuracy", tag(".card", accuracy), hint)
        return
    gain = effect["after"]["accuracy"] - effect["before"]["accuracy"]
    change = tag("span.lead.bad" if gain < 0 else "span.lead.good", f" {points(gain)} points")
    galleries = []
    for outcome, rows in (("fixed", effect["fixed"]), ("broken", effect["broken"])):
        shown, more = first_few(rows, outcome, _MOST_PICTURES)
        links = {row: clicks.link(row, _settings_in(workspace, actions, row)) for row in shown}
        tiles = (image_tile(workspace.images, row, 70, send=link) for row, link in links.items())
        galleries.append(join(tag("h4", f"{len(rows)} {outcome}"), tag(".gallery", tiles), more))
    panel("accuracy", tag(".card", accuracy, change), galleries)


def _record(workspace: Workspace, actions: dict[int, str], effect: ChangedRows) -> dict[str, object]:
    titles = named_tree(workspace).titles
    return {
        "workspace": workspace.name,
        "settings": {titles[concept]: action for concept, action in actions.items()},
        **effect,
        "fixed": [workspace.images.file(row) for row in effect["fixed"]],
        "broken": [workspace.images.file(row) for row in effect["broken"]],
    }
