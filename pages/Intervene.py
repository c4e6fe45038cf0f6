from functools import partial

import streamlit as st

from hcep_core.tasks.held_out import AGREEMENT_NOTE, concept_measure
from hcep_core.tasks.types import Workspace
from hcep_ui.components.frame import needs_classes, show_workspace_page
from hcep_ui.components.training import has_model
from hcep_ui.components.widgets import views


def draw(workspace: Workspace) -> None:
    if has_model(workspace, "Intervene"):
        from hcep_ui.views.intervene import one_image
        from hcep_ui.views.intervene.test_set import (
            draw_curves,
            draw_test_set,  # only now, as they load PyTorch
        )

        if concept_measure(workspace) == "agreement":
            st.info(AGREEMENT_NOTE)
        views(
            {
                "One image": partial(one_image.draw, workspace),
                "Test set": partial(draw_test_set, workspace),
                "Curves": partial(draw_curves, workspace),
            }
        )


show_workspace_page(
    "Intervene", "If I correct this concept, what happens?", needs_classes("no prediction to correct", draw)
)
