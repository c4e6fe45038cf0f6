"""The Evaluate page."""

from functools import partial

import streamlit as st

from hcep_core.store.access import check_readable
from hcep_core.store.parts.evaluation import Evaluation, scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.evaluating import current_evaluation
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import keep_upload
from hcep_ui.components.widgets import chart, choice, data_table, download, lead, panel, views
from hcep_ui.figures import charts
from hcep_ui.views.evaluate.concept_models import draw_concept_models
from hcep_ui.views.evaluate.mistakes import draw_mistakes

_FEWEST_TEST_IMAGES = 30
_CURVES = {
    "sparsity": "Sparsity (Figures 7 and 8)",
    "beam": "Beam width (Figure 10)",
    "shots": "Images a class (Table 1)",
}


def draw(workspace: Workspace) -> None:
    if not len(scored_images(workspace)[1]):
        lead("This workspace has no test images. Give it some, labelled with its classes.")
        panel("elsewhere", tag("button.chip.link", "Or try the fashion workspace", send={"ws": "fashion"}))
        _add_test_images(workspace)
        return
    evaluation = current_evaluation(workspace)
    shown = {"Methods": _methods, "Curves": _curves, "Mistakes": draw_mistakes}
    views(
        {label: partial(view, workspace, evaluation) for label, view in shown.items()}
        | {"Concept models": partial(draw_concept_models, workspace)}
    )
    with st.expander("Test on other images"):
        _add_test_images(workspace)


def _add_test_images(workspace: Workspace) -> None:
    file = st.file_uploader("A zip of class folders, or an .npz of embeddings with labels", ["zip", "npz"])
    path = st.text_input("Or a folder or file on the server").strip()
    if file or path:
        source = str(keep_upload(file.name, file.getvalue(), file.file_id)) if file else check_readable(path)
        job_button("Evaluate on these", workspace.name, "evaluate", test=source)


def _offer_full(workspace: Workspace, evaluation: Evaluation) -> None:
    stale = "The stored evaluation no longer fits this workspace. " * (workspace.status("evaluation") != "missing")
    total = len(scored_images(workspace)[1])
    sample = f" on a sample of {len(evaluation.rows):,} of the {total:,} test images" * (len(evaluation.rows) < total)
    st.info(f"{stale}This is a quick look{sample}. The full evaluation adds the trained rivals and the curves.")
    job_button("Run the full evaluation", workspace.name, "evaluate")


def _methods(workspace: Workspace, evaluation: Evaluation) -> None:
    report, methods = evaluation.report, evaluation.report["methods"]
    ours, rival = methods["exact"], max((m for m in methods if m != "exact"), key=lambda m: methods[m]["accuracy"])
    lead(
        f"On {report['n_test']:,} test images the default, ",
        tag("b", "exact"),
        f", names the class {ours['accuracy']:.1%} of the time, "
        f"with {ours['precision']:.1%} of its steps right. Its best rival, "
        f"{rival}, has {methods[rival]['accuracy']:.1%}.",
    )
    if report["n_test"] < _FEWEST_TEST_IMAGES:
        st.warning("With so few test images, these scores and their intervals say little.")
    chart(charts.method_scores(methods), "methods")
    columns = {
        "accuracy": "accuracy",
        "head_accuracy": "head accuracy",
        "precision": "precision",
        "recall": "recall",
        "mistake_height": "levels up a mistake goes",
        "seconds": "seconds",
    }
    rows = [
        {"method": name}
        | {label: scores[key] for key, label in columns.items()}
        | {"95% interval of accuracy": "{:.3f} to {:.3f}".format(*scores["intervals"]["accuracy"])}
        for name, scores in methods.items()
    ]
    data_table("methods", rows)
    st.caption(
        "Bars are 95% bootstrap intervals. Head accuracy is that of the paper's "
        "linear classifier on the codes. exact uses "
        f"λ = {report['settings']['ridge']:g}, and its expected calibration "
        f"error here is {ours['calibration_error']:.3f}."
    )
    if "curves" not in report:
        _offer_full(workspace, evaluation)


def _curves(workspace: Workspace, evaluation: Evaluation) -> None:
    if "curves" not in evaluation.report:
        return _offer_full(workspace, evaluation)
    curves = {kind: rows for kind in _CURVES if (rows := evaluation.report["curves"][kind])}
    first, last = curves["beam"][0], curves["beam"][-1]
    lead(
        f"Widening Hierarchical OMP's beam from {first['beam']} to {last['beam']} takes its path precision from "
        f"{first['precision']:.1%} to {last['precision']:.1%}."
    )
    measure = choice("Measure", {name: name.capitalize() for name in ("precision", "recall", "accuracy")}, "measure")
    for column, (kind, rows) in zip(st.columns(len(curves)), curves.items(), strict=True):
        with column:
            st.markdown(f"**{_CURVES[kind]}**")
            chart(charts.method_curve(rows, kind, measure), kind)
            download("CSV", f"{kind}.csv", rows.copy)
    st.caption(
        "Against sparsity, accuracy is that of the paper's head, where the workspace "
        "allows one. Curves use up to 5,000 test images."
    )
