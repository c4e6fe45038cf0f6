"""The Intervene page's views of the whole test set: setting concepts in every image, and the accuracy curves."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import intervention_figure
from hcep_core.tasks.discover.model import load_model, named_tree
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.intervene import (
    ORDERS,
    SCOPES,
    Curve,
    Effect,
    accuracy_curve,
    apply_to_test_set,
    correction_gains,
    effect_record,
    own_curve,
    random_curves,
    values_on_test_set,
)
from hcep_core.tasks.types import ConceptTree, Workspace
from hcep_ui.components.concept_model import finer_labels_note, search_box
from hcep_ui.components.markup import counted, join, points, tag
from hcep_ui.components.widgets import chart, choice, download, first_few, image_tile, lead, panel, slider, svg_download
from hcep_ui.views.intervene.controls import Cells, Clicks, concept_rows, switch

_LABELS = {"m": "model", "c": "correct", "y": "on", "n": "off"}
_MOST_PICTURES = 12
_NETWORKS = {"deep-hicem": "Deep-HiCEM", "hicem": "HiCEM", "cem": "CEM"}
_CURVES_LEGEND = (
    "The left chart compares a concept embedding model (CEM) of the provided concepts, a hierarchical one (HiCEM) "
    "with one level more, and the Deep-HiCEM with every level. The right compares the orders, for the Deep-HiCEM. "
    "The band spans several random orders. The best order looks at each image's true class, so nobody can follow it."
)


def draw_test_set(workspace: Workspace) -> None:
    tree = named_tree(workspace)
    clicks = Clicks(workspace, "all", "mcyn")
    gains = correction_gains(workspace)
    overruled = clicks.overruled(tree)
    actions = {
        concept: action
        for concept, action in clicks.actions.items()
        if concept not in overruled and (action != "correct" or concept in gains)
    }
    effect = apply_to_test_set(workspace, list(actions.items()))

    def record() -> dict[str, object]:
        settings = {tree.titles[concept]: action for concept, action in actions.items()}
        return {"workspace": workspace.name, "settings": settings, **effect_record(workspace, effect)}

    _summarise_effect(workspace, effect, len(actions))
    st.caption(_corrector_note(workspace))
    left, right = st.columns([1.5, 1], gap="medium")
    with left:
        search_box(tree)
        rows = concept_rows(workspace, partial(_cells, tree, gains, actions), lambda top: (bool(tree.children(top)),))
        panel("switches", _group_buttons(tree, gains), clicks.overruled_note(tree), rows, on_click=clicks.handle)
    with right:
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.draw_undo()
            download("JSON", "test-set.json", record)
        _draw_effect(workspace, effect, actions, clicks)
        gain_rows = [{"concept": tree.titles[n], "gain": gain} for n, gain in gains.items() if gain is not None]
        download("Each concept's gain, as CSV", "gains.csv", lambda: gain_rows)


def _summarise_effect(workspace: Workspace, effect: Effect, n_set: int) -> None:
    measure = concept_measure(workspace)
    n_test = len(load_model(workspace).test_rows)
    if n_set:
        ending = f" with {n_set} of the concepts set, against {effect.before['accuracy']:.1%} unaided."
    else:
        ending = " unaided. Correct a concept to move it."
    lead(f"On {n_test:,} test images, {measure} is ", tag("b", f"{effect.after['accuracy']:.1%}"), ending)
    if note := effect.leak_note:
        if (without := effect.after.get("accuracy_without_leaks")) is not None:
            unaided = f", against {effect.before['accuracy_without_leaks']:.1%} unaided" if n_set else ""
            note += f" Without leaks the {measure} is {without:.1%}{unaided}."
        st.caption(note)


def _corrector_note(workspace: Workspace) -> str:
    """Which labels the corrections are taken from."""
    discovered = [concept for concept in named_tree(workspace).concepts if concept.discovered]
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
    matched = f"{n_matched} of the {len(discovered)} discovered concepts are corrected by a finer label that they match"
    rest = "; the others can only be forced." if n_matched < len(discovered) else "."
    return f"{who} {matched}{rest} {finer_labels_note(workspace)}".strip()


def _correct_button(label: str, concepts: Iterable[int], known: Collection[int], style: str = "chip") -> Markup | None:
    """A button that corrects those of some concepts whose true labels are ``known``."""
    usable = [str(concept) for concept in concepts if concept in known]
    return tag(f"button.{style}", label, send={"add": "-".join(usable) + "c"}) if usable else None


def _group_buttons(tree: ConceptTree, known: Collection[int]) -> Markup:
    groups: dict[str, Iterable[int]] = {
        "everything": range(len(tree)),
        "discovered": np.flatnonzero(tree.discovered).tolist(),
    }
    for number, level in enumerate(tree.levels, 1):
        label = "provided" if number == 1 else f"level {number}"
        groups[label] = range(level.start, level.stop)
    return tag(".wrap", "Correct:", [_correct_button(label, concepts, known) for label, concepts in groups.items()])


def _cells(tree: ConceptTree, gains: Mapping[int, float | None], actions: Mapping[int, str], concept: int) -> Cells:
    note = "" if concept in gains else "no true labels: forcing only"
    if (gain := gains.get(concept)) is not None:
        note = f"corrected alone: {points(gain)} points"
        if gain < 0:
            note = tag("button.bad", f"harmful, {note} →", send={"page": "Discover", "concept": tree.ids[concept]})
    subtree = None
    if concept in tree.parents:
        subtree = _correct_button("correct subtree", tree.subtree(concept), gains, "link.quiet")
    action = actions.get(concept, "model")
    buttons = switch(concept, tree.names[concept], _LABELS, action, off="" if concept in gains else "c")
    return Cells(note, join(subtree, buttons))


def _draw_effect(workspace: Workspace, effect: Effect, actions: dict[int, str], clicks: Clicks) -> None:
    """The accuracy, and the images that the actions fix and break. Each opens with the same concepts set."""
    heading = tag("p.quiet", f"Test {concept_measure(workspace)}")
    accuracy = tag("span.big", f"{effect.after['accuracy']:.1%}")
    if not actions:
        hint = tag("p.quiet", "The images that a setting fixes or breaks will appear here.")
        panel("accuracy", tag(".card", heading, accuracy), hint)
        return
    columns = {concept: values_on_test_set(workspace, concept, action) for concept, action in actions.items()}

    def tile(row: int) -> Markup:
        index = np.searchsorted(load_model(workspace).test_rows, row)
        values = [(concept, float(own[index])) for concept, own in columns.items() if not np.isnan(own[index])]
        _, standing = named_tree(workspace).resolve(values)
        return image_tile(workspace.images, row, 70, send=clicks.link(row, standing))

    gain = effect.after["accuracy"] - effect.before["accuracy"]
    change = tag("span.lead.bad" if gain < 0 else "span.lead.good", f" {points(gain)} points")
    galleries = []
    for outcome, rows in (("fixed", effect.fixed), ("broken", effect.broken)):
        galleries += [tag("h4", f"{len(rows)} {outcome}"), first_few(".gallery", rows, tile, outcome, _MOST_PICTURES)]
    panel("accuracy", tag(".card", heading, accuracy, change), galleries)


def draw_curves(workspace: Workspace) -> None:
    """Accuracy against the number of concepts corrected, by model and by the order of correction."""
    top = st.container()
    scopes = {scope: scope.capitalize() for scope in SCOPES}
    orders = {order: order.capitalize() for order in ORDERS}
    with st.container(horizontal=True, gap="large"):
        scope = choice("Concepts", scopes, "scope", default="all", label_visibility="visible")
        order = choice("Order of correction, in the left chart", orders, "order", label_visibility="visible")
        errors = slider("How often the corrector is wrong", range(0, 51, 5), "errors", 0, "{}%".format, width=260)
    curve = partial(accuracy_curve, workspace, scope=scope, error_rate=errors / 100)
    with top:
        with st.spinner("Correcting every test image"):
            by_model = {label: curve(network, order=order) for network, label in _NETWORKS.items()}
            by_order = {other: curve("deep-hicem", order=other) for other in ORDERS}
            runs = random_curves(workspace, scope, errors / 100)
            by_order["random"] = {count: float(np.mean([run[count] for run in runs])) for count in runs[0]}
            if corrected := _own_corrections(workspace):
                by_order["yours"] = own_curve(workspace, corrected, errors / 100)
            leaked = load_model(workspace).data.leaked
            if leaked.any() and not leaked.all():
                by_model["Deep-HiCEM, without leaks"] = curve("deep-hicem", order=order, without_leaks=True)
        if len(by_order[order]) == 1:
            lead("None of these concepts has true labels to correct it by. They can still be forced on or off.")
            return
        _summarise_curves(by_order, order)
        left, right = st.columns(2)
        with left:
            _draw_chart("curves-by-model", by_model, concept_measure(workspace))
        with right:
            _draw_chart("curves-by-order", by_order, concept_measure(workspace), runs)
    rows = [
        {"concepts corrected": count, "accuracy": accuracy, "line": line}
        for line, accuracies in (by_model | by_order).items()
        for count, accuracy in accuracies.items()
    ]
    download("CSV", "curves.csv", lambda: rows)
    st.caption(f"{_CURVES_LEGEND} {_corrector_note(workspace)}")


def _own_corrections(workspace: Workspace) -> list[int]:
    """The concepts that are set to `correct` on the Test set view, in the order of the clicks."""
    actions = Clicks(workspace, "all", "mcyn").actions
    corrected = [concept for concept, action in actions.items() if action == "correct"]
    return [concept for concept in corrected if concept in correction_gains(workspace)]


def _summarise_curves(by_order: Mapping[str, Curve], order: str) -> None:
    curve = by_order[order]
    most = max(curve)
    few = min(3, most)
    yours = " Correct concepts under Test set to see your own order here."
    if own := by_order.get("yours"):
        yours = f" With your {counted(max(own), 'correction')} it reaches {own[max(own)]:.1%}."
    lead(
        f"Correcting {most} concepts takes the model from {curve[0]:.1%} to ",
        tag("b", f"{curve[most]:.1%}"),
        f". {few} suggested ones reach {by_order['suggested'][few]:.1%}, and "
        f"{few} random ones {by_order['random'][few]:.1%}.",
        yours,
    )


def _draw_chart(name: str, curves: Mapping[str, Curve], measure: str, random_runs: Sequence[Curve] = ()) -> None:
    figure = intervention_figure({line: list(curve.items()) for line, curve in curves.items()}, measure, random_runs)
    chart(figure, name)
    svg_download(name, lambda: figure)
