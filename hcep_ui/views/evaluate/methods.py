"""The Evaluate page: the methods side by side."""

import streamlit as st

from hcep_core.pursuit.evaluation import MethodScores
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.parts.evaluation import Evaluation
from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import chart, data_table, lead
from hcep_ui.figures.charts import method_scores
from hcep_ui.views.evaluate.quick_look import offer_full_evaluation

_FEWEST_TEST_IMAGES = 30


def draw_methods(workspace: Workspace, evaluation: Evaluation) -> None:
    report = evaluation.report
    methods = report["methods"]
    rivals = dict(methods)
    default = rivals.pop(DEFAULT_METHOD)
    best_rival = max(rivals, key=lambda method: rivals[method]["accuracy"])
    lead(
        f"On {report['n_test']:,} test images the default, ",
        tag("b", DEFAULT_METHOD),
        f", names the class {default['accuracy']:.1%} of the time, with {default['precision']:.1%} of its steps right. "
        f"Its best rival, {best_rival}, has {rivals[best_rival]['accuracy']:.1%}.",
    )
    if report["n_test"] < _FEWEST_TEST_IMAGES:
        st.warning("With so few test images, these scores and their intervals say little.")
    chart(method_scores(methods), "methods")
    data_table("methods", [_row(method, scores) for method, scores in methods.items()])
    st.caption(
        "Bars are 95% bootstrap intervals. Head accuracy is that of the paper's linear classifier on the codes. "
        f"{DEFAULT_METHOD} uses λ = {report['settings']['ridge']:g}, "
        f"and its expected calibration error here is {default['calibration_error']:.3f}."
    )
    if "curves" not in report:
        offer_full_evaluation(workspace, evaluation)


def _row(method: str, scores: MethodScores) -> dict[str, object]:
    low, high = scores["intervals"]["accuracy"]
    return {
        "method": method,
        "accuracy": scores["accuracy"],
        "head accuracy": scores["head_accuracy"],
        "precision": scores["precision"],
        "recall": scores["recall"],
        "levels up a mistake goes": scores["mistake_height"],
        "seconds": scores["seconds"],
        "95% interval of accuracy": f"{low:.3f} to {high:.3f}",
    }
