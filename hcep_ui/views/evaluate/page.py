"""The Evaluate page, and the choice of test images."""

from functools import partial

import streamlit as st

from hcep_core.store.access import check_readable
from hcep_core.store.results import other_test_images, other_test_name, scored_images, use_other_test
from hcep_core.tasks.evaluate import current_evaluation
from hcep_core.tasks.held_out import AGREEMENT_NOTE, pursuit_measure
from hcep_core.tasks.types import TEST, Workspace
from hcep_ui.components.job_status import is_busy, job_button
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.uploads import DATASET_TYPES, keep_file
from hcep_ui.components.widgets import attempt, lead, panel, views
from hcep_ui.views.evaluate.comparison import draw_comparison
from hcep_ui.views.evaluate.concept_models import draw_concept_models
from hcep_ui.views.evaluate.methods import draw_curves, draw_methods
from hcep_ui.views.evaluate.mistakes import draw_mistakes


# MERGED The Evaluate page: testing on other images, and going back to the workspace's own.
def say_which_images(workspace: Workspace) -> None:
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
            st.button(
                label, disabled=is_busy(workspace.name), on_click=attempt, args=(use_other_test, workspace, is_aside)
            )
    for warning in images.facts["warnings"] if images is not None else ():
        st.warning(markdown(warning))


def offer_other_images(workspace: Workspace) -> None:
    file = st.file_uploader("A zip of class folders, or an .npz of embeddings with labels", DATASET_TYPES)
    path = st.text_input("Or a folder or file on the server", key="test path", persist_state="session").strip()
    if file or path:
        if earlier := other_test_name(workspace):
            st.caption(markdown(f"They take the place of '{earlier}'. The workspace's own test images stay."))
        source = str(keep_file(file)) if file else check_readable(path)
        job_button("Evaluate on these", workspace.name, "evaluate", test=source)


# MERGED The Evaluate page.
def draw(workspace: Workspace) -> None:
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        lead("This workspace has no test images. Give it some, labelled with its classes.")
        panel("elsewhere", tag("button.chip.link", "Or try the fashion workspace", send={"ws": "fashion"}))
        offer_other_images(workspace)
        return
    say_which_images(workspace)
    evaluation = current_evaluation(workspace)
    if pursuit_measure(workspace) == "agreement":
        st.info(AGREEMENT_NOTE)
    views(
        {
            "Methods": partial(draw_methods, workspace, evaluation),
            "Curves": partial(draw_curves, workspace, evaluation),
            "Mistakes": partial(draw_mistakes, workspace, evaluation),
            "Compare": partial(draw_comparison, workspace),
            "Concept models": partial(draw_concept_models, workspace),
        }
    )
    with st.expander("Test on other images"):
        offer_other_images(workspace)
