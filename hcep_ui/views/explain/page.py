"""The Explain page."""

from functools import partial

import numpy as np
import streamlit as st

from hcep_core.figures.path import plot_path
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.explaining import ExplanationRecord, explain_embeddings, to_record
from hcep_core.tasks.heatmaps import Heatmaps
from hcep_ui.components.maps import fetch_patches, patches_for
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.uploads import Photo
from hcep_ui.components.widgets import choice, download, panel
from hcep_ui.views.explain.answer import Answer, describe_answer
from hcep_ui.views.explain.layers import photo_of
from hcep_ui.views.explain.photos import choose_photo, upload_photos
from hcep_ui.views.explain.rivals import chosen_beam, draw_comparison
from hcep_ui.views.explain.why_not import draw_why_not


def draw(workspace: Workspace) -> None:
    left, right = st.columns([1, 1.7], gap="large")
    with left:
        top = st.container()
        uploads = upload_photos(workspace)
        photo = choose_photo(workspace, uploads)
        method = _choose_method(workspace)
    beam = chosen_beam(workspace)
    with top:
        with st.spinner("Preparing the method"):
            (explanation,) = explain_embeddings(workspace, photo.embedding[None], method, beam)
        answer = Answer(workspace, photo, explanation, method)
        patches = patches_for(workspace, photo)
        heatmaps = Heatmaps(workspace, patches) if patches else None
        panel("photo", photo_of(answer, heatmaps))
    with right:
        panel("path", describe_answer(answer))
        draw_why_not(answer)
        is_upload = any(upload is photo for upload in uploads)
        records = partial(_records, workspace, uploads if is_upload else [photo, *uploads], method, beam)
        with st.container(horizontal=True):
            download("JSON", "explanations.json", records)
            download("CSV", "explanations.csv", lambda: _step_rows(records()))
            svg_download("path", partial(plot_path, explanation))
    draw_comparison(workspace, photo)
    if heatmaps is None:
        with top:
            fetch_patches(workspace, photo)


def _choose_method(workspace: Workspace) -> str:
    methods = {method: method for method in workspace.contest.methods}
    with st.expander("Settings", expanded="method" in st.query_params):
        method = choice("Method", methods, "method", menu=True, default=DEFAULT_METHOD)
        st.caption(f"The method chooses the steps. Their probabilities always come from {DEFAULT_METHOD}.")
    return method


def _records(workspace: Workspace, photos: list[Photo], method: str, beam: int) -> list[ExplanationRecord]:
    explanations = explain_embeddings(workspace, np.stack([photo.embedding for photo in photos]), method, beam)
    return [to_record(photo.name, explanation) for photo, explanation in zip(photos, explanations, strict=True)]


def _step_rows(records: list[ExplanationRecord]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for record in records:
        answer = {key: value for key, value in record.items() if key not in ("path", "alternatives")}
        rows += [{**answer, "step": number, **step} for number, step in enumerate(record["path"], 1)] or [answer]
    return rows
