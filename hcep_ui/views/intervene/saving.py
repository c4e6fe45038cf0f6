"""The Intervene page: keeping an image's corrections, and training on them."""

from collections.abc import Sequence

import streamlit as st

from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_model import load_edits, load_model, named_tree
from hcep_core.tasks.corrections import forget_settings, keep_settings, saved_settings
from hcep_ui.components.actions import attempt
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, markdown
from hcep_ui.components.widgets import navigate


def offer_saving(workspace: Workspace, row: int | None, standing: Sequence[tuple[int, float]]) -> None:
    """``row`` is None for an uploaded photo."""
    if row is None:
        if standing:
            st.caption("Corrections can be saved for the workspace's own images. Add this one under Data.")
        return

    def save() -> None:
        keep_settings(workspace, row, standing)
        navigate({"row": row})

    saved = saved_settings(workspace, row)
    if not set(standing) <= set(saved):
        hint = "Retraining then learns from this image, and so tests on it no more."
        st.button("Save for this image", help=hint, on_click=attempt, args=(save,))
    if saved:
        names = named_tree(workspace).names
        listed = ", ".join(f"{names[concept]} {'present' if value else 'absent'}" for concept, value in saved)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(f"Saved for this image: {listed}."), width="content")
            st.button("Forget", type="tertiary", on_click=attempt, args=(forget_settings, workspace, row))
    if count := load_edits(workspace).count_since(load_model(workspace).findings.applied):
        job_button(f"Retrain with your {counted(count, 'change')}", workspace.name, "retrain", primary=False)
