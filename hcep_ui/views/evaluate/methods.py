"""The Evaluate page: the methods side by side."""

import numpy as np
import streamlit as st

from hcep_core.leaks import mean_without, score_without_note
from hcep_core.pursuit.evaluation import MethodScores
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.parts.evaluation import Evaluation
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import pursuit_measure
from hcep_core.tasks.evaluating import leaked_in
from hcep_ui.components.markup import markdown, tag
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
    measure = pursuit_measure(workspace)
    does = "names the class" if measure == "accuracy" else "agrees with the label"
    lead(
        f"On {report['n_test']:,} test images the default, ",
        tag("b", DEFAULT_METHOD),
        f", {does} {default['accuracy']:.1%} of the time, and {default['precision']:.1%} of its steps are the label's. "
        f"Its best rival, {best_rival}, has {rivals[best_rival]['accuracy']:.1%}.",
    )
    leaked = leaked_in(workspace, evaluation)
    if note := score_without_note(evaluation.answers[DEFAULT_METHOD] == evaluation.truth, leaked, measure):
        st.warning(note)
    if report["n_test"] < _FEWEST_TEST_IMAGES:
        st.warning("With so few test images, these scores and their intervals say little.")
    chart(method_scores(methods, measure), "methods")
    data_table("methods", [_row(method, scores, measure) for method, scores in methods.items()])
    if leaked.any() and not leaked.all():
        rows = [_row_without_leaks(evaluation, method, leaked, measure) for method in methods]
        data_table("methods-without-leaks", rows)
    st.caption(
        f"Bars are 95% bootstrap intervals. Head {measure} is that of the paper's linear classifier on the codes. "
        f"{DEFAULT_METHOD} uses λ = {report['settings']['ridge']:g}, "
        f"and its expected calibration error here is {default['calibration_error']:.3f}."
    )
    if report["settings"].get("name_weight"):
        st.caption(f"{DEFAULT_METHOD} also goes by the classes' names, through the text encoder. Its rivals do not.")
    if "curves" not in report:
        offer_full_evaluation(workspace, evaluation)
        return
    for note in workspace.contest.omissions(()):
        st.caption(markdown(note))


def _row(method: str, scores: MethodScores, measure: str) -> dict[str, object]:
    low, high = scores["intervals"]["accuracy"]
    return {
        "method": method,
        measure: scores["accuracy"],
        f"head {measure}": scores["head_accuracy"],
        "precision": scores["precision"],
        "recall": scores["recall"],
        "levels up a mistake goes": scores["mistake_height"],
        "seconds": scores["seconds"],
        f"95% interval of {measure}": f"{low:.3f} to {high:.3f}",
    }


def _row_without_leaks(evaluation: Evaluation, method: str, leaked: np.ndarray, measure: str) -> dict[str, object]:
    scores = evaluation.report["methods"][method]
    return {
        "without leaks": method,
        measure: mean_without(evaluation.answers[method] == evaluation.truth, leaked),
        f"head {measure}": scores.get("head_accuracy_without_leaks"),
        "precision": scores.get("precision_without_leaks"),
        "recall": scores.get("recall_without_leaks"),
    }
