"""The Discover page: what the outlines on exemplars mean, and getting those that are missing."""

import streamlit as st

from hcep_core.backbones.registry import is_at_hand
from hcep_core.tasks.background import start_job
from hcep_core.tasks.concept_places import concept_places
from hcep_core.tasks.heatmaps import stored_codes
from hcep_core.tasks.patches import has_pictures
from hcep_ui.components.actions import attempt
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.maps import compute_and_redraw
from hcep_ui.views.discover.details import N_TYPICAL
from hcep_ui.views.discover.shown import Shown

_LEGEND = "A yellow outline is where the concept is seen, enlarged if it is small. No outline means no one place."


def offer_regions(shown: Shown, concept: int | None) -> None:
    """Call it last, as an open concept's outlines are computed now if the model is at hand."""
    workspace = shown.workspace
    if not has_pictures(workspace):
        return
    can_compute = shown.editor is not None and is_at_hand(str(workspace.backbone))
    if concept is not None and can_compute:
        _mark_typical(shown, concept)
    elif stored_codes(workspace):
        st.caption(_LEGEND)
    elif shown.editor:
        st.button(
            "Outline where each concept is seen",
            help="This looks inside up to 5,000 images, once. It takes about as long as embedding them.",
            disabled=is_busy(workspace.name),
            on_click=attempt,
            args=(start_job, workspace.name, "patches"),
        )


def _mark_typical(shown: Shown, concept: int) -> None:
    workspace = shown.workspace
    images = workspace.images
    rows = [
        row for row in shown.cut.exemplars.typical(concept, N_TYPICAL) if not concept_places(workspace).can_mark(row)
    ]
    if rows:
        pictures = [(images.thumbnail(row) or b"", images.embeddings[row]) for row in rows]
        compute_and_redraw(workspace, pictures, "There are no outlines.", "Finding where it is seen")
    else:
        st.caption(_LEGEND)
