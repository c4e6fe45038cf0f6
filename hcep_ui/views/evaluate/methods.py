"""The Evaluate page: the methods side by side, and against sparsity, beam width and images a class."""

from typing import Literal

import numpy as np
import streamlit as st

from hcep_core.figures.charts import method_curve, method_scores
from hcep_core.pursuit.metrics import WITHOUT_LEAKS, mean_without, score_without_note
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.results import other_test_images, scored_images
from hcep_core.tasks.evaluate import leaked_in
from hcep_core.tasks.held_out import pursuit_measure
from hcep_core.tasks.types import Evaluation, MethodScores, Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.widgets import chart, choice, data_table, download, lead


# MERGED The Evaluate page: what it says while no full evaluation is stored.
def offer_full_evaluation(workspace: Workspace, evaluation: Evaluation) -> None:
    sentences = []
    if workspace.status("evaluation") != "missing" and other_test_images(workspace) is None:
        sentences.append("The stored evaluation no longer fits this workspace.")
    _, test_rows = scored_images(workspace)
    if len(evaluation.rows) < len(test_rows):
        sample = f"{len(evaluation.rows):,} of the {len(test_rows):,} test images"
        sentences.append(f"This is a quick look on a sample of {sample}.")
    else:
        sentences.append("This is a quick look.")
    sentences.append("The full evaluation adds the trained rivals and the curves.")
    st.info(" ".join(sentences))
    job_button("Run the full evaluation", workspace.name, "evaluate")


# MERGED The Evaluate page: the methods side by side.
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
    for note in workspace.method_comparison.omissions(()):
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


# MERGED The Evaluate page: scores against sparsity, beam width and images a class.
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
