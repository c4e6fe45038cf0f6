"""The Explain page: the answer of the user's own model, beside ours."""

import streamlit as st

from hcep_core.figures.overlays import outlined_crop
from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.audit.results import model_spec
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.labels.predictions import own_answers
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import Patches, Workspace
from hcep_core.tasks.workspaces import confinement
from hcep_ui.components.markup import markdown, percent, picture, tag
from hcep_ui.components.widgets import inline_progress, panel

_CROP_PIXELS = 72


def draw_own_model(workspace: Workspace, photo: Photo, patches: Patches | None) -> None:
    """From the model itself if it can be run, and else from its stored prediction."""
    answers = own_answers(workspace)
    if answers is None:
        return
    if model_spec(workspace) and photo.picture:
        try:
            _draw_explanation(workspace, photo, patches)
            return
        except HcepError as error:
            st.caption(markdown(f"Your model cannot be run. {error}"))
    if photo.row is not None and answers.texts[photo.row]:
        confidence = answers.confidence_in(photo.row)
        sureness = "" if confidence is None else f" ({percent(confidence)})"
        said = tag("b", class_name(workspace, answers.texts[photo.row]))
        panel("own-model", tag(".card", tag("p.lead", "Your model says ", said, sureness, ".")))


def _draw_explanation(workspace: Workspace, photo: Photo, patches: Patches | None) -> None:
    with st.spinner("Running your model"), inline_progress() as progress:
        from hcep_core.tasks.audit.photo import explain_own_answer  # here, as it loads PyTorch

        key = ("own answer", photo.embedding.tobytes(), patches is None, confinement())
        own = workspace.remember(key, lambda: explain_own_answer(workspace, photo, patches, progress))
    supports = [
        tag(
            ".part",
            picture(outlined_crop(photo.picture or b"", support.heat), _CROP_PIXELS, support.name),
            tag(
                ".grow",
                "Cover ",
                tag("button.link", support.name, send={"page": "Discover", "view": "parts", "concept": support.id}),
                f", and that falls to {percent(support.covered)}. ",
                tag("span.quiet", f"With as much covered elsewhere it is {percent(support.control)}."),
            ),
        )
        for support in own.supports
    ]
    nothing = tag(
        "p.quiet", "Covering any one part that was tried lowers that no more than covering another place does."
    )
    path = tag("p.quiet", "Hierarchical OMP on its own features: ", " › ".join(own.path)) if own.path else None
    verdict = tag("p.lead", "Your model says ", tag("b", own.answer), f" ({percent(own.probability)}).")
    panel("own-model", tag(".card", verdict, supports or (nothing if patches else None), path))
