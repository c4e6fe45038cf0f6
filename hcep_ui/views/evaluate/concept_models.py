"""The Evaluate page: the second paper's models side by side."""

import streamlit as st

from hcep_core.store.workspace import Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import chart, data_table, lead
from hcep_ui.figures.charts import accuracy_bars


def draw_concept_models(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        return lead("Concept models are trained on images, and this workspace has none of its own.")
    rows = workspace.read_json("baselines", "baselines.json") if workspace.status("baselines") == "ready" else []
    if workspace.status("concepts") == "ready":
        report = workspace.read_json("concepts", "report.json")
        rows.append({"model": f"Deep-HiCEM ({report['recipe']} recipe)"} | report)
    if scored := [row for row in rows if row["task_accuracy"] is not None]:
        best = max(scored, key=lambda row: row["task_accuracy"])
        lead("The most accurate model here is ", tag("b", best["model"]), f", at {best['task_accuracy']:.1%}.")
        chart(accuracy_bars({row["model"]: row["task_accuracy"] for row in scored}), "concept-models")
        columns = {
            "model": "model",
            "task_accuracy": "task accuracy",
            "provided_auc": "provided AUC",
            "discovered_auc": "discovered AUC",
        }
        data_table("concept-models", [{label: row[key] for key, label in columns.items()} for row in rows])
    if len(scored) < len(rows):
        st.caption("LF-CBM has no score, as the text encoder sees none of the concepts clearly enough.")
    if workspace.status("baselines") != "ready":
        st.info(
            "The second paper's baselines have not been trained on this workspace as "
            "it now is. On a CPU they take several minutes."
        )
        job_button("Train the baselines", workspace.name, "baselines")
    if not workspace.has_text:
        st.caption("LF-CBM, PCBM and PCBM-h are off, as this workspace's backbone has no text encoder.")
