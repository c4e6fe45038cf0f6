"""The Intervene page: accuracy against the number of concepts corrected."""

import streamlit as st

from hcep_core.concepts.interventions.curves import ORDERS, SCOPES, intervention_curve
from hcep_core.store.parts.concepts import load_model
from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import chart, choice, download, lead
from hcep_ui.figures.charts import lines

_MODELS = {"deep-hicem": "Deep-HiCEM", "hicem": "HiCEM", "cem": "CEM"}


def _curve(workspace: Workspace, name: str, scope: str, order: str, error_rate: float) -> dict[int, float]:
    model = load_model(workspace)
    tester = model.testers[name]
    return workspace.remember(
        ("curve", name, scope, order, error_rate),
        lambda: intervention_curve(
            tester, model.data.truth(tester.tree)[model.data.test], model.test_classes, scope, order, error_rate
        ),
    )


def draw(workspace: Workspace) -> None:
    top = st.container()
    with st.container(horizontal=True, gap="large"):
        scope = choice(
            "Concepts", {s: s.capitalize() for s in SCOPES}, "scope", default="all", label_visibility="visible"
        )
        order = choice("Order, on the left", {o: o.capitalize() for o in ORDERS}, "order", label_visibility="visible")
        error_rate = st.slider("How often the corrector is wrong", 0, 50, 0, 5, "%d%%", width=260) / 100
    with top, st.spinner("Correcting every test image"):
        by_model = {label: _curve(workspace, name, scope, order, error_rate) for name, label in _MODELS.items()}
        by_order = {other: _curve(workspace, "deep-hicem", scope, other, error_rate) for other in ORDERS}
    curve = by_order[order]
    rows = [
        {"concepts corrected": n, "accuracy": a, "line": name}
        for name, c in (by_model | by_order).items()
        for n, a in c.items()
    ]
    with top:
        if len(curve) == 1:
            return lead(
                "None of these concepts has true labels, so none can be corrected. They can still be forced on or off."
            )
        few = min(3, max(curve))
        lead(
            f"Correcting {max(curve)} concepts takes Deep-HiCEM from {curve[0]:.1%} to ",
            tag("b", f"{curve[max(curve)]:.1%}"),
            f". {few} suggested ones reach {by_order['suggested'][few]:.1%}, and "
            f"{few} random ones {by_order['random'][few]:.1%}.",
        )
        for column, names in zip(st.columns(2), (by_model, by_order), strict=True):
            with column:
                shown = [row for row in rows if row["line"] in names]
                chart(
                    lines(shown, "concepts corrected", "accuracy", "line", height=400, yaxis_tickformat=".0%"),
                    f"curve-{next(iter(names))}",
                )
    download("CSV", "curves.csv", rows.copy)
    st.caption(
        "The left chart compares the models; the right, the orders for Deep-HiCEM. "
        "Only concepts with true labels are corrected."
    )
