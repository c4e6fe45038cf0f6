"""The Discover page at each stage: before a discovery, while its networks train, and after."""

import streamlit as st

from hcep_core.jobs.control import job_of
from hcep_core.tasks.jobs import prepare_discovery
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.training import has_model
from hcep_ui.views.discover.runs import offer_earlier_runs


def draw(workspace: Workspace) -> None:
    job = job_of(workspace.name)
    is_discovering = job is not None and job.kind == "discover" and job.state == "running"
    if is_discovering:
        st.fragment(_wait_for_preview, run_every=0.5)(workspace)
    has_preview = is_discovering and workspace.status("preview") == "ready"
    has_concepts = has_preview or has_model(workspace, "Discover")
    if not workspace.manifest["n_images"]:
        return
    if not has_concepts and not is_discovering:
        prepare_discovery(workspace.name)

    from hcep_ui.views.discover.cards import (
        previewed,
        trained,  # they load PyTorch, so the button is drawn first
    )
    from hcep_ui.views.discover.overview import draw_concepts

    if not has_concepts:
        offer_earlier_runs(workspace)
        return
    if has_preview:
        st.caption("These are the new concepts. They can be edited once the Deep-HiCEM has been trained on them.")
    draw_concepts(previewed(workspace) if has_preview else trained(workspace))


def _wait_for_preview(workspace: Workspace) -> None:
    if read_workspace(workspace.name).stamp("preview") != workspace.stamp("preview"):
        st.rerun()
