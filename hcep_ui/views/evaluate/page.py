"""The Evaluate page."""

from functools import partial

import streamlit as st

from hcep_core.store.access import check_readable
from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import AGREEMENT_NOTE, pursuit_measure
from hcep_core.tasks.evaluating import current_evaluation
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import DATASET_TYPES, keep_upload
from hcep_ui.components.widgets import lead, panel, views
from hcep_ui.views.evaluate.concept_models import draw_concept_models
from hcep_ui.views.evaluate.curves import draw_curves
from hcep_ui.views.evaluate.methods import draw_methods
from hcep_ui.views.evaluate.mistakes import draw_mistakes


def draw(workspace: Workspace) -> None:
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        lead("This workspace has no test images. Give it some, labelled with its classes.")
        panel("elsewhere", tag("button.chip.link", "Or try the fashion workspace", send={"ws": "fashion"}))
        _add_test_images(workspace)
        return
    evaluation = current_evaluation(workspace)
    if pursuit_measure(workspace) == "agreement":
        st.info(AGREEMENT_NOTE)
    views(
        {
            "Methods": partial(draw_methods, workspace, evaluation),
            "Curves": partial(draw_curves, workspace, evaluation),
            "Mistakes": partial(draw_mistakes, workspace, evaluation),
            "Concept models": partial(draw_concept_models, workspace),
        }
    )
    with st.expander("Test on other images"):
        _add_test_images(workspace)


def _add_test_images(workspace: Workspace) -> None:
    file = st.file_uploader("A zip of class folders, or an .npz of embeddings with labels", DATASET_TYPES)
    path = st.text_input("Or a folder or file on the server").strip()
    if file or path:
        source = str(keep_upload(file.name, file.getvalue(), file.file_id)) if file else check_readable(path)
        job_button("Evaluate on these", workspace.name, "evaluate", test=source)
