"""The Evaluate page: scores against sparsity, beam width and images a class."""

from typing import Literal

import streamlit as st

from hcep_core.leaks import WITHOUT_LEAKS
from hcep_core.store.parts.evaluation import Evaluation
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import pursuit_measure
from hcep_ui.components.widgets import chart, choice, download, lead
from hcep_ui.figures.charts import method_curve
from hcep_ui.views.evaluate.quick_look import offer_full_evaluation

_TITLES: dict[Literal["sparsity", "beam", "shots"], str] = {
    "sparsity": "Sparsity (Figures 7 and 8)",
    "beam": "Beam width (Figure 10)",
    "shots": "Images a class (Table 1)",
}
_MEASURES = {"precision": "Precision", "recall": "Recall", "accuracy": "Accuracy"}


def draw_curves(workspace: Workspace, evaluation: Evaluation) -> None:
    if "curves" not in evaluation.report:
        offer_full_evaluation(workspace, evaluation)
        return
    curves = evaluation.report["curves"]
    narrowest = curves["beam"][0]
    widest = curves["beam"][-1]
    lead(
        f"Widening Hierarchical OMP's beam from {narrowest['beam']} to {widest['beam']} takes its path precision from "
        f"{narrowest['precision']:.1%} to {widest['precision']:.1%}."
    )
    titles = _MEASURES | {"accuracy": pursuit_measure(workspace).capitalize()}
    measure = choice("Measure", titles, "measure")
    if narrowest.get("accuracy_without_leaks") is not None:
        ending = choice("Test images", {"": "All test images", WITHOUT_LEAKS: "Without leaks"}, "images")
        titles[measure + ending] = titles[measure]
        measure += ending
    kinds = [kind for kind in _TITLES if curves[kind]]
    for column, kind in zip(st.columns(len(kinds)), kinds, strict=True):
        with column:
            st.markdown(f"**{_TITLES[kind]}**")
            chart(method_curve(curves[kind], kind, measure, titles[measure].lower()), kind)
            download("CSV", f"{kind}.csv", curves[kind].copy)
    st.caption(
        "Against sparsity, accuracy is that of the paper's head, where the workspace allows one. "
        "Curves use up to 5,000 test images."
    )
