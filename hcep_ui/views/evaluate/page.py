"""The Evaluate page."""

from functools import partial

import streamlit as st

from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import AGREEMENT_NOTE, pursuit_measure
from hcep_core.tasks.evaluating import current_evaluation
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import lead, panel, views
from hcep_ui.views.evaluate.comparison import draw_comparison
from hcep_ui.views.evaluate.concept_models import draw_concept_models
from hcep_ui.views.evaluate.curves import draw_curves
from hcep_ui.views.evaluate.methods import draw_methods
from hcep_ui.views.evaluate.mistakes import draw_mistakes
from hcep_ui.views.evaluate.other_images import offer_other_images, say_which_images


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
