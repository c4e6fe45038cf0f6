"""The Intervene page: the whole test set, and its accuracy against the number of concepts corrected."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.interventions import ORDERS, SCOPES, Intervener, correctable, intervention_curve, single_gains
from hcep_core.figures.charts import intervention_figure
from hcep_core.pursuit.metrics import leak_note
from hcep_core.tasks.discover.model import load_model, named_tree
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.intervene import ChangedRows, apply_to_test_set
from hcep_core.tasks.types import ConceptTree, Workspace
from hcep_ui.components.markup import join, points, tag
from hcep_ui.components.training import finer_labels_note
from hcep_ui.components.widgets import chart, choice, download, first_few, image_tile, lead, panel, slider, svg_download
from hcep_ui.views.intervene.controls import Cells, Clicks, concept_rows, search_box, switch


# MERGED The Intervene page: whose labels stand in for the person who corrects.
def stand_in(workspace: Workspace) -> str:
    model = load_model(workspace)
    discovered = [concept for concept in model.network.tree.concepts if concept.discovered]
    n_matched = sum(concept.match is not None for concept in discovered)
    who = "The dataset's own test labels stand in for the person who corrects."
    if concept_measure(workspace) == "agreement":
        who = "The test labels, some of them the machine's, stand in for the person who corrects."
    if not discovered:
        return who
    if not n_matched:
        return (
            f"{who} No finer label matches a discovered concept, so nobody can score a correction of one. "
            "They can only be forced on or off."
        )
    matched = f"{n_matched} of the {len(discovered)} discovered concepts take those of a finer label that they match"
    rest = "; the others can only be forced." if n_matched < len(discovered) else "."
    return f"{who} {matched}{rest} {finer_labels_note(workspace)}".strip()


# MERGED The Intervene page: the whole test set.
_LABELS = {"m": "model", "c": "correct", "y": "on", "n": "off"}
_MOST_GAINS = 300
_MOST_PICTURES = 12


def draw_test_set(workspace: Workspace) -> None:
    model = load_model(workspace)
    tree = named_tree(workspace)
    clicks = Clicks(workspace, "all", "mcyn")
    gains = _gains(workspace)
    known = set(workspace.remember("correctable", lambda: correctable(tree, model.test_truth)))
    actions = {concept: action for concept, action in clicks.actions.items() if action != "correct" or concept in known}
    overruled = _overruled(tree, actions)
    actions = {concept: action for concept, action in actions.items() if concept not in overruled}
    effect = apply_to_test_set(workspace, list(actions.items()))
    _summarise_changes(effect, len(actions), concept_measure(workspace), int(model.data.leaked.sum()))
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


def _summarise_changes(effect: ChangedRows, n_set: int, measure: str, n_leaked: int) -> None:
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


# MERGED The Intervene page: accuracy against the number of concepts corrected.
_MODELS = {"deep-hicem": "Deep-HiCEM", "hicem": "HiCEM", "cem": "CEM"}
Curve = dict[int, float]
"""Accuracy by the number of concepts corrected."""


def draw_curves(workspace: Workspace) -> None:
    top = st.container()
    scopes = {scope: scope.capitalize() for scope in SCOPES}
    orders = {order: order.capitalize() for order in ORDERS}
    with st.container(horizontal=True, gap="large"):
        scope = choice("Concepts", scopes, "scope", default="all", label_visibility="visible")
        order = choice("Order, on the left", orders, "order", label_visibility="visible")
        error_rate = (
            slider("How often the corrector is wrong", range(0, 51, 5), "errors", 0, "{}%".format, width=260) / 100
        )
    with top:
        with st.spinner("Correcting every test image"):
            by_model = {label: _curve(workspace, name, scope, order, error_rate) for name, label in _MODELS.items()}
            by_order = {other: _curve(workspace, "deep-hicem", scope, other, error_rate) for other in ORDERS}
            leaked = load_model(workspace).data.leaked
            if leaked.any() and not leaked.all():
                by_model["Deep-HiCEM, without leaks"] = _curve(workspace, "deep-hicem", scope, order, error_rate, True)
        if len(by_order[order]) == 1:
            lead(
                "None of these concepts has true labels, so none can be corrected. They can still be forced on or off."
            )
            return
        _summarise(by_order, order)
        left, right = st.columns(2)
        with left:
            _draw_curves("curves-by-model", by_model, concept_measure(workspace))
        with right:
            _draw_curves("curves-by-order", by_order, concept_measure(workspace))
    download("CSV", "curves.csv", partial(_rows, by_model | by_order))
    st.caption(f"The left chart compares the models; the right, the orders for Deep-HiCEM. {stand_in(workspace)}")


def _curve(
    workspace: Workspace, name: str, scope: str, order: str, error_rate: float, without_leaks: bool = False
) -> Curve:
    def measure() -> Curve:
        model = load_model(workspace)
        data = model.data
        rows = data.test[~data.leaked] if without_leaks else data.test
        tester = Intervener(model.networks[name], data.x[rows]) if without_leaks else model.testers[name]
        return intervention_curve(tester, data.truth(tester.tree)[rows], data.y[rows], scope, order, error_rate)

    return workspace.remember(("curve", name, scope, order, error_rate, without_leaks), measure)


def _summarise(by_order: Mapping[str, Curve], order: str) -> None:
    curve = by_order[order]
    most = max(curve)
    few = min(3, most)
    lead(
        f"Correcting {most} concepts takes Deep-HiCEM from {curve[0]:.1%} to ",
        tag("b", f"{curve[most]:.1%}"),
        f". {few} suggested ones reach {by_order['suggested'][few]:.1%}, and "
        f"{few} random ones {by_order['random'][few]:.1%}.",
    )


def _draw_curves(name: str, curves: Mapping[str, Curve], measure: str) -> None:
    figure = intervention_figure({line: list(curve.items()) for line, curve in curves.items()}, measure)
    chart(figure, name)
    svg_download(name, lambda: figure)


def _rows(curves: Mapping[str, Curve]) -> list[dict[str, object]]:
    return [
        {"concepts corrected": count, "accuracy": accuracy, "line": line}
        for line, curve in curves.items()
        for count, accuracy in curve.items()
    ]
