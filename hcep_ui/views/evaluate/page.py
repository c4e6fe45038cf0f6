"""The Evaluate page: the choice of test images, and the scores of the methods and of the concept models."""

from functools import partial
from typing import Literal

import streamlit as st

from hcep_core.figures.charts import accuracy_bars, method_curve, method_scores
from hcep_core.tasks.evaluate import (
    ConceptModelScores,
    concept_model_scores,
    current_evaluation,
    describe_leaks,
    leaked_in,
)
from hcep_core.tasks.held_out import (
    AGREEMENT_NOTE,
    concept_measure,
    other_test_images,
    other_test_name,
    pursuit_measure,
    scored_images,
    use_other_test,
)
from hcep_core.tasks.localisation import has_shapes, score_localisation
from hcep_core.tasks.types import DEFAULT_METHOD, TEST, Evaluation, MethodScores, Workspace
from hcep_core.tasks.workspaces import check_readable
from hcep_ui.components.concept_model import finer_labels_note
from hcep_ui.components.job_status import is_busy, job_button
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.uploads import DATASET_TYPES, keep_file
from hcep_ui.components.widgets import (
    attempt,
    chart,
    choice,
    data_table,
    download,
    inline_progress,
    lead,
    views,
    ways_on,
)
from hcep_ui.views.evaluate.mistakes import draw_comparison, draw_mistakes

_FEWEST_TEST_IMAGES = 30
_CURVE_TITLES: dict[Literal["sparsity", "beam", "shots"], str] = {
    "sparsity": "Sparsity (Figures 7 and 8)",
    "beam": "Beam width (Figure 10)",
    "shots": "Images per class (Table 1)",
}


def draw(workspace: Workspace) -> None:
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        lead("This workspace has no test images. Give it some, labelled with its classes.")
        ways_on({"Or try the fashion workspace": {"ws": "fashion"}})
        _offer_other_images(workspace)
        return
    _say_which_images(workspace)
    evaluation = current_evaluation(workspace)
    if pursuit_measure(workspace) == "agreement":
        st.info(AGREEMENT_NOTE)
    views(
        {
            "Methods": partial(_draw_methods, workspace, evaluation),
            "Curves": partial(_draw_curves, workspace, evaluation),
            "Mistakes": partial(draw_mistakes, workspace, evaluation),
            "Compare": partial(draw_comparison, workspace),
            "Concept models": partial(_draw_concept_models, workspace),
        }
        | ({"Heatmaps": partial(_draw_localisation, workspace)} if has_shapes(workspace) else {})
    )
    with st.expander("Test on other images"):
        _offer_other_images(workspace)


def _draw_localisation(workspace: Workspace) -> None:
    with inline_progress() as progress:
        found = workspace.remember("localisation", lambda: score_localisation(workspace, progress))
    if found["pointing"] is None:
        lead("No test image has a box or mask of its own class to point at.")
    else:
        lead(
            "The heatmap's peak lies on an object of the image's class in ",
            tag("b", f"{found['pointing']:.0%} of {found['n_images']:,} test images"),
            f". The centre does in {found['centre']:.0%}, and a random point in {found['chance']:.0%}.",
        )
    if found["parts"]:
        st.caption("Each object's best part in training images, and its AUC over the patches of test images.")
        titles = {"object": "object", "part": "part", "auc": "AUC", "by_position": "AUC by position alone"}
        data_table("parts", [{titles[key]: value for key, value in own.items()} for own in found["parts"]])
    else:
        ways_on({"Find parts, to score them too": {"page": "Discover", "view": "parts"}})


def _say_which_images(workspace: Workspace) -> None:
    """If other test images have been added, name those in use, and offer to switch."""
    name = other_test_name(workspace)
    if name is None:
        return
    images = other_test_images(workspace)
    is_aside = workspace.status("test") != "ready"
    with st.container(horizontal=True, vertical_alignment="center"):
        if images is not None:
            st.markdown(markdown(f"These scores are on '{name}'."), width="content")
        else:
            why = "" if is_aside else f" None of '{name}' has one of its present classes."
            st.markdown(markdown(f"These scores are on the workspace's own test images.{why}"), width="content")
        if is_aside or (images is not None and (workspace.images.split == TEST).any()):
            label = markdown(f"Test on '{name}' again") if is_aside else "Use the workspace's own test images"
            switch = partial(attempt, use_other_test, workspace, is_aside)
            st.button(label, disabled=is_busy(workspace.name), on_click=switch)
    for warning in images.facts["warnings"] if images is not None else ():
        st.warning(markdown(warning))


def _offer_other_images(workspace: Workspace) -> None:
    file = st.file_uploader("A zip of class folders, or an .npz of embeddings with labels", DATASET_TYPES)
    path = st.text_input("Or a folder or file on the server", key="test path", persist_state="session").strip()
    if file or path:
        if earlier := other_test_name(workspace):
            st.caption(markdown(f"They take the place of '{earlier}'. The workspace's own test images stay."))
        source = str(keep_file(file)) if file else check_readable(path)
        job_button("Evaluate on these", workspace.name, "evaluate", test=source)


def _offer_full_evaluation(workspace: Workspace, evaluation: Evaluation) -> None:
    is_stale = workspace.status("evaluation") != "missing" and other_test_images(workspace) is None
    stale = "The stored evaluation no longer fits this workspace. " if is_stale else ""
    n_scored = len(evaluation.rows)
    n_test = len(scored_images(workspace)[1])
    sample = f" on a sample of {n_scored:,} of the {n_test:,} test images" if n_scored < n_test else ""
    st.info(f"{stale}This is a quick look{sample}. The full evaluation adds the trained methods and the curves.")
    job_button("Run the full evaluation", workspace.name, "evaluate")


def _draw_methods(workspace: Workspace, evaluation: Evaluation) -> None:
    report = evaluation.report
    methods = report["methods"]
    rivals = dict(methods)
    default = rivals.pop(DEFAULT_METHOD)
    best_rival = max(rivals, key=lambda method: rivals[method]["accuracy"])
    measure = pursuit_measure(workspace)
    does = "names the class" if measure == "accuracy" else "agrees with the label"
    lead(
        f"On {report['n_test']:,} test images the default method, ",
        tag("b", DEFAULT_METHOD),
        f", {does} {default['accuracy']:.1%} of the time, and {default['precision']:.1%} of its steps lie on the "
        f"label's path. Its best rival, {best_rival}, has an {measure} of {rivals[best_rival]['accuracy']:.1%}.",
    )
    if note := describe_leaks(workspace, evaluation, evaluation.answers[DEFAULT_METHOD] == evaluation.truth):
        st.warning(note)
    if report["n_test"] < _FEWEST_TEST_IMAGES:
        st.warning("With so few test images, these scores and their intervals say little.")
    chart(method_scores(methods, measure), "methods")
    data_table("methods", [_method_row(method, scores, measure) for method, scores in methods.items()])
    _draw_without_leaks(workspace, evaluation, measure)
    st.caption(
        "OMP is orthogonal matching pursuit, and CBM a concept bottleneck model. "
        f"Bars are 95% bootstrap intervals. Head {measure} is that of the paper's linear classifier on the codes. "
        f"'{DEFAULT_METHOD}' uses a ridge penalty of λ = {report['settings']['ridge']:g}, "
        f"and its expected calibration error here is {default['calibration_error']:.3f}."
    )
    if report["settings"].get("name_weight"):
        st.caption(f"'{DEFAULT_METHOD}' also uses the classes' names, through the text encoder. Its rivals do not.")
    if "curves" not in report:
        _offer_full_evaluation(workspace, evaluation)
        return
    for note in workspace.method_comparison.omissions(()):
        st.caption(markdown(note))


def _method_row(method: str, scores: MethodScores, measure: str) -> dict[str, object]:
    low, high = scores["intervals"]["accuracy"]
    return {
        "method": method,
        measure: scores["accuracy"],
        f"head {measure}": scores["head_accuracy"],
        "precision": scores["precision"],
        "recall": scores["recall"],
        "mistake height, in levels": scores["mistake_height"],
        "seconds": scores["seconds"],
        f"95% interval of {measure}": f"{low:.3f} to {high:.3f}",
    }


def _draw_without_leaks(workspace: Workspace, evaluation: Evaluation, measure: str) -> None:
    leaked = leaked_in(workspace, evaluation)
    if leaked.all() or not leaked.any():
        return
    rows = [
        {
            "without leaks": method,
            measure: float((evaluation.answers[method] == evaluation.truth)[~leaked].mean()),
            f"head {measure}": scores.get("head_accuracy_without_leaks"),
            "precision": scores.get("precision_without_leaks"),
            "recall": scores.get("recall_without_leaks"),
        }
        for method, scores in evaluation.report["methods"].items()
    ]
    data_table("methods-without-leaks", rows)


def _draw_curves(workspace: Workspace, evaluation: Evaluation) -> None:
    if "curves" not in evaluation.report:
        _offer_full_evaluation(workspace, evaluation)
        return
    curves = evaluation.report["curves"]
    narrowest = curves["beam"][0]
    widest = curves["beam"][-1]
    lead(
        f"Widening Hierarchical OMP's beam from {narrowest['beam']} to {widest['beam']} takes its path precision from "
        f"{narrowest['precision']:.1%} to {widest['precision']:.1%}."
    )
    titles = {"precision": "Precision", "recall": "Recall", "accuracy": pursuit_measure(workspace).capitalize()}
    measure = choice("Measure", titles, "measure")
    suffix = ""
    if narrowest.get("accuracy_without_leaks") is not None:
        suffix = choice("Test images", {"": "All test images", "_without_leaks": "Without leaks"}, "images")
    kinds = [kind for kind in _CURVE_TITLES if curves[kind]]
    for column, kind in zip(st.columns(len(kinds)), kinds, strict=True):
        with column:
            st.markdown(f"**{_CURVE_TITLES[kind]}**")
            chart(method_curve(curves[kind], kind, measure + suffix, titles[measure].lower()), kind)
            download("CSV", f"{kind}.csv", curves[kind].copy)
    st.caption(
        "Against sparsity, accuracy is that of the paper's linear head, where the workspace allows one. "
        "Curves use up to 5,000 test images."
    )


def _draw_concept_models(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("Concept models are trained on images, and this workspace has none of its own.")
        return
    models, leak_note = concept_model_scores(workspace)
    accuracies = {scores["model"]: scores["task_accuracy"] for scores in models if scores["task_accuracy"] is not None}
    if accuracies:
        best = max(accuracies, key=accuracies.__getitem__)
        measure = concept_measure(workspace)
        lead("The best model here is ", tag("b", best), f", with an {measure} of {accuracies[best]:.1%}.")
        chart(accuracy_bars(accuracies, measure), "concept-models")
        data_table("concept-models", [_model_row(scores, measure, bool(leak_note)) for scores in models])
        if leak_note:
            lacks_score = any("without_leaks" not in scores for scores in models if scores["model"] in accuracies)
            st.caption(leak_note + (" Train a model again to have its score without them." if lacks_score else ""))
        st.caption(_how_models_are_scored(workspace, models))
    if len(accuracies) < len(models):
        st.caption("LF-CBM has no score, as the text encoder sees none of the concepts clearly enough.")
    if workspace.status("baselines") != "ready":
        st.info(
            "The second paper's baselines have not been trained on this workspace as it now is. "
            "On a CPU they take several minutes."
        )
        job_button("Train the baselines", workspace.name, "baselines")
    if not workspace.has_text:
        st.caption("LF-CBM, PCBM and PCBM-h are off, as this workspace's backbone has no text encoder.")


def _model_row(scores: ConceptModelScores, measure: str, has_leaks: bool) -> dict[str, object]:
    without = {"without leaks": (scores.get("without_leaks") or {}).get("task_accuracy")} if has_leaks else {}
    return {
        "model": scores["model"],
        f"task {measure}": scores["task_accuracy"],
        **without,
        "provided AUC": scores["provided_auc"],
        "discovered AUC": scores["discovered_auc"],
    }


def _how_models_are_scored(workspace: Workspace, models: list[ConceptModelScores]) -> str:
    sentences = [
        "A CEM is a concept embedding model, and a HiCEM a hierarchical one. "
        "A CBM is a concept bottleneck model: LF-CBM is label-free, and PCBM post-hoc."
    ]
    if any(scores["discovered_auc"] is not None for scores in models):
        sentences.append("Discovered AUC is scored against finer labels than the provided ones, where some match.")
    if workspace.status("baselines") == "ready":
        sentences.append(
            "Where there are such labels, Concept Splitting keeps the concepts that match them, and LF-CBM and PCBM "
            "are given their names. The black box is a CEM without its concept loss."
        )
    return " ".join([*sentences, finer_labels_note(workspace)])
