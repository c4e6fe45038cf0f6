"""The Evaluate page: what it says while no full evaluation is stored."""

import streamlit as st

from hcep_core.store.parts.evaluation import Evaluation, other_test_images, scored_images
from hcep_core.store.workspace import Workspace
from hcep_ui.components.job_status import job_button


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
