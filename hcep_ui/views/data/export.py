"""The Data page: the labels, the models and a report, to download."""

from functools import partial

import streamlit as st

from hcep_core.backbones.registry import is_known_to_stretch
from hcep_core.files.tables import MAX_SHEET_ROWS, table_bytes
from hcep_core.store.transactions import scratch_folder
from hcep_core.tasks.export import models
from hcep_core.tasks.export.labels import zip_class_folders
from hcep_core.tasks.export.report import report_html
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.widgets import download, inline_progress, lead

_WHY_NO_MODEL = {
    "missing": "There is no Deep-HiCEM yet. Discover makes one.",
    "stale": "The Deep-HiCEM is out of date. Discover brings it up to date.",
    "damaged": "The Deep-HiCEM is damaged. Discover again.",
}


def draw(name: str) -> None:
    workspace = read_workspace(name)
    lead("Take the labels, the models or a report of ", tag("b", name), " away.")
    if workspace.manifest["n_images"]:
        _offer_labels(workspace)
    _offer_models(workspace)
    if workspace.manifest["n_images"]:
        _heading("Report", "One page of the classes, scores and review, to send to someone. It holds thumbnails.")
        download("HTML", f"{name}-report.html", lambda: report_html(workspace).encode(errors="replace"))


def _heading(title: str, text: str) -> None:
    st.markdown(f"**{title}.** {text}")


def _labels(name: str, suffix: str) -> bytes:
    from hcep_core.tasks.discover.labels import (
        as_rows,
        label_images,  # only now, as it loads PyTorch
    )

    return table_bytes(suffix, as_rows(label_images(name)))


def _offer_labels(workspace: Workspace) -> None:
    name = workspace.name
    _heading("Labels", "Every image's label, who gave it, the classifier's answer and its concepts.")
    if workspace.status("concepts") == "stale":
        st.caption("The concepts among them were found before your latest edits.")
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, suffix in (("CSV", ".csv"), ("Excel", ".xlsx"), ("Parquet", ".parquet")):
            if suffix != ".xlsx" or len(workspace.images) <= MAX_SHEET_ROWS:
                download(label, f"{name}-labels{suffix}", partial(_labels, name, suffix))
        asked = workspace.images.is_labelled and st.button(
            "Pack the images in class folders", type="tertiary", icon=":material/folder_zip:"
        )
    if asked:
        with inline_progress() as progress, scratch_folder() as folder:
            report = zip_class_folders(workspace, folder / "images.zip", progress)
            content = (folder / "images.zip").read_bytes()
        for warning in report["warnings"]:
            st.warning(markdown(warning))
        download(f"Zip of {report['n_images']:,} images", f"{name}-folders.zip", lambda: content)


def _offer_models(workspace: Workspace) -> None:
    if len(workspace.tree.leaves) < 2:
        return
    _heading("Models", "Each is one file, and loads with no workspace.")
    status = workspace.status("concepts")
    with st.container(horizontal=True, vertical_alignment="center"):
        download("Classifier", models.CLASSIFIER, partial(models.classifier_of, workspace))
        if status == "ready":
            download("Deep-HiCEM", models.CONCEPT_MODEL, partial(models.concept_model_of, workspace))
        else:
            st.caption(_WHY_NO_MODEL[status], width="content")
    backbone = f", backbone={workspace.backbone!r}" if workspace.backbone else ""
    was_cropped = workspace.preprocessing.crop and not is_known_to_stretch(workspace.backbone or "")
    if backbone and (was_cropped or workspace.preprocessing.windows):
        backbone = f", workspace={workspace.name!r}"
    embed = f'x = hcep_core.embed_images(["photo.jpg"]{backbone})' if backbone else "x = ...  # your embeddings"
    st.code(f'import hcep_core\n{embed}\nhcep_core.load_classifier("{models.CLASSIFIER}").predict(x)')
