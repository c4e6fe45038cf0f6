"""The Intervene page: accuracy against the number of concepts corrected."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from hcep_core.concepts.interventions.curves import ORDERS, SCOPES, intervention_curve
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.figures.curves import intervention_figure
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import concept_measure
from hcep_core.tasks.concept_model import load_model
from hcep_ui.components.markup import tag
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.widgets import chart, choice, download, lead, slider
from hcep_ui.views.intervene.stand_in import stand_in

_MODELS = {"deep-hicem": "Deep-HiCEM", "hicem": "HiCEM", "cem": "CEM"}
Curve = dict[int, float]
"""Accuracy by the number of concepts corrected."""


def draw(workspace: Workspace) -> None:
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
