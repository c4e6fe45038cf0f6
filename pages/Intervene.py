from functools import partial

import streamlit as st

from hcep_core.tasks.held_out import AGREEMENT_NOTE, concept_measure
from hcep_core.tasks.types import Workspace
from hcep_ui.components.concept_model import has_model
from hcep_ui.components.frame import show_workspace_page
from hcep_ui.components.widgets import views


def draw(workspace: Workspace) -> None:
    if not has_model(workspace, "Intervene"):
        return
    # Here, as they load PyTorch.
    from hcep_ui.views.intervene.one_image import draw_one_image
    from hcep_ui.views.intervene.test_set import draw_curves, draw_test_set

    if concept_measure(workspace) == "agreement":
        st.info(AGREEMENT_NOTE)
    tabs = {"One image": draw_one_image, "Test set": draw_test_set, "Curves": draw_curves}
    views({title: partial(draw_tab, workspace) for title, draw_tab in tabs.items()})


show_workspace_page("Intervene", "If I correct this concept, what happens?", draw)
