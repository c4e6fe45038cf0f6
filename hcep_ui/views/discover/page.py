"""The Discover page at each stage: before a discovery, while its networks train, and after."""

import streamlit as st

from hcep_core.tasks.jobs import job_of, prepare_discovery
from hcep_core.tasks.teach import TAUGHT_PREFIX
from hcep_core.tasks.types import Workspace
from hcep_ui.components.concept_model import has_model, offer_earlier_runs
from hcep_ui.components.widgets import navigate, ways_on
from hcep_ui.views.discover.teach import choose_view, draw_teaching, open_teaching


def draw(workspace: Workspace) -> None:
    job = job_of(workspace.name)
    is_discovering = job is not None and job.kind == "discover" and job.is_active
    has_images = workspace.manifest["n_images"] > 0
    concept = st.query_params.get("concept", "")
    if concept.startswith(TAUGHT_PREFIX):  # its page is the one on which it is taught
        navigate(open_teaching(concept))
    if has_images and st.query_params.get("view") == "teach" and "concept" not in st.query_params:
        choose_view()
        draw_teaching(workspace)
        return
    has_preview = is_discovering and workspace.status("preview") == "ready"
    if has_preview or has_model(workspace, "Discover"):
        from hcep_ui.views.discover.overview import draw_concepts  # here, as it loads PyTorch

        draw_concepts(workspace, has_preview)
    elif has_images:
        ways_on({"Or teach it a concept of your own": {"view": "teach"}})
        if not is_discovering:
            prepare_discovery(workspace.name)
        offer_earlier_runs(workspace)
