"""The Evaluate page: the second paper's models side by side."""

from typing import Any, NotRequired, TypedDict

import numpy as np
import streamlit as st

from hcep_core.figures.charts import accuracy_bars
from hcep_core.pursuit.metrics import leak_note
from hcep_core.store.results import read_report
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.leakage import leaked_among
from hcep_core.tasks.types import TEST, Workspace
from hcep_ui.components.concept_model import finer_labels_note
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import chart, data_table, lead


class _Scores(TypedDict):
    model: str
    task_accuracy: float | None
    provided_auc: float | None
    discovered_auc: float | None
    without_leaks: NotRequired[dict[str, Any] | None]


def draw_concept_models(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("Concept models are trained on images, and this workspace has none of its own.")
        return
    models = _stored_scores(workspace)
    accuracies = {scores["model"]: scores["task_accuracy"] for scores in models if scores["task_accuracy"] is not None}
    if accuracies:
        best = max(accuracies, key=accuracies.__getitem__)
        measure = concept_measure(workspace)
        lead("The best model here is ", tag("b", best), f", with an {measure} of {accuracies[best]:.1%}.")
        chart(accuracy_bars(accuracies, measure), "concept-models")
        leaked = leaked_among(workspace, np.flatnonzero(workspace.images.split == TEST))
        data_table("concept-models", [_row(scores, measure, bool(leaked.any())) for scores in models])
        if leaked.any():
            is_older = any("without_leaks" not in scores for scores in models if scores["model"] in accuracies)
            remedy = " Train a model again to have its score without them." if is_older else ""
            st.caption(leak_note(int(leaked.sum()), len(leaked)) + remedy)
        st.caption(_basis(workspace, models))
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


def _basis(workspace: Workspace, models: list[_Scores]) -> str:
    sentences = []
    if any(scores["discovered_auc"] is not None for scores in models):
        sentences.append("Discovered AUC is scored against finer labels than the provided ones, where some match.")
    if workspace.status("baselines") == "ready":
        sentences.append(
            "Where there are such labels, Concept Splitting keeps the concepts that match them, and LF-CBM and PCBM "
            "are given their names. The black box is a CEM without its concept loss."
        )
    return " ".join([*sentences, finer_labels_note(workspace)])


def _stored_scores(workspace: Workspace) -> list[_Scores]:
    models = []
    if workspace.status("baselines") == "ready":
        models += workspace.read_json("baselines", "baselines.json")
    if workspace.status("concepts") == "ready":
        report = read_report(workspace)
        models.append({"model": f"Deep-HiCEM ({report['recipe']} recipe)"} | report)
    return models


def _row(scores: _Scores, measure: str, has_leaks: bool) -> dict[str, object]:
    without = {"without leaks": (scores.get("without_leaks") or {}).get("task_accuracy")} if has_leaks else {}
    return {
        "model": scores["model"],
        f"task {measure}": scores["task_accuracy"],
        **without,
        "provided AUC": scores["provided_auc"],
        "discovered AUC": scores["discovered_auc"],
    }
