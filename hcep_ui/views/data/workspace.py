"""The Data page's views of the chosen workspace: what to download, and renaming, importing or deleting it."""

from functools import partial

import streamlit as st

from hcep_core.tasks.export import models
from hcep_core.tasks.export.labels import label_table, table_formats, zip_class_folders
from hcep_core.tasks.export.report import report_html
from hcep_core.tasks.export.source import is_from_files, zip_as_source
from hcep_core.tasks.jobs import dismiss_job
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import (
    confinement,
    delete_workspace,
    export_workspace,
    import_workspace,
    is_copy_of_demo,
    list_workspaces,
    read_workspace,
    rename_workspace,
    scratch_folder,
    workspace_names,
)
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.uploads import keep_file
from hcep_ui.components.widgets import announce, attempt, download, inline_progress, lead, navigate


def draw_downloads(name: str) -> None:
    workspace = read_workspace(name)
    lead("Download the labels, the models or a report of ", tag("b", name), ".")
    if workspace.manifest["n_images"]:
        _offer_labels(workspace)
    if len(workspace.tree.leaves) > 1:
        _offer_models(workspace)
    if workspace.manifest["n_images"]:
        st.markdown("**Report.** One page of the classes, scores and review, to send to someone. It holds thumbnails.")
        download("HTML", f"{name}-report.html", partial(report_html, workspace))


def _offer_labels(workspace: Workspace) -> None:
    name = workspace.name
    st.markdown("**Labels.** Every image's label, who gave it, the classifier's answer and its concepts.")
    if workspace.status("concepts") == "stale":
        st.caption("The concepts among them were found before your latest edits.")
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, suffix in table_formats(workspace).items():
            download(label, f"{name}-labels{suffix}", partial(label_table, name, suffix))
        wants_folders = workspace.images.is_labelled and st.button(
            "Pack the images in class folders", type="tertiary", icon=":material/folder_zip:"
        )
        wants_source = is_from_files(workspace) and st.button(
            "Pack the source with its labels corrected", type="tertiary", icon=":material/folder_zip:"
        )
    if wants_source:
        with inline_progress() as progress:
            packed, copied = zip_as_source(workspace, progress)
        for warning in copied["warnings"]:
            st.warning(markdown(warning))
        counts = f"{copied['n_relabelled']:,} relabelled and {copied['n_dropped']:,} dropped"
        download(f"Zip, with {counts}", f"{name}-corrected.zip", lambda: packed)
    if wants_folders:
        with inline_progress() as progress:
            content, report = zip_class_folders(workspace, progress)
        for warning in report["warnings"]:
            st.warning(markdown(warning))
        download(f"Zip of {report['n_images']:,} images", f"{name}-folders.zip", lambda: content)


def _offer_models(workspace: Workspace) -> None:
    st.markdown(
        "**Models.** The classifier, and the concept model: a Deep-HiCEM, or deep hierarchical concept embedding "
        "model. Each is one file, and loads without the workspace."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        download("Classifier", models.CLASSIFIER, partial(models.classifier_of, workspace))
        if workspace.status("concepts") == "ready":
            download("Deep-HiCEM", models.CONCEPT_MODEL, partial(models.concept_model_of, workspace))
        else:
            st.caption("There is no concept model that is up to date. The Discover page trains one.", width="content")
    st.code(models.usage_example(workspace))


def draw_management(name: str) -> None:
    bundled = any(summary["bundled"] for summary in list_workspaces() if summary["name"] == name)
    if bundled:
        lead(tag("b", name), " is a bundled demo: it can be copied and exported, but not deleted.")
    elif is_copy_of_demo(name):
        lead(tag("b", name), " is your own copy of a demo. Deleting it brings the original back.")
    else:
        lead(tag("b", name), " is your own workspace.")
    left, right = st.columns(2, gap="large")
    with left:
        with st.form("rename"):
            st.text_input("New name", key="new name")
            st.form_submit_button("Copy" if bundled else "Rename", on_click=attempt, args=(_rename, name))
        download("Export as one file", f"{name}.hcep", partial(_export, name))
        if not bundled:
            sure = st.checkbox("I want to delete this workspace for good", key=f"sure {name}")
            st.button("Delete", disabled=not sure, icon=":material/delete:", on_click=attempt, args=(_delete, name))
    with right:
        if confinement() is None:
            st.checkbox("Trust an imported workspace's backbone even if it is not a preset", key="trust")
        st.file_uploader("Import an exported workspace", key="import", on_change=attempt, args=(_import,))


def _rename(name: str) -> None:
    new_name = st.session_state["new name"].strip()
    rename_workspace(name, new_name)
    dismiss_job(name)
    navigate({"ws": new_name})


def _export(name: str) -> bytes:
    with scratch_folder() as folder:
        export_workspace(name, folder / "export")
        return (folder / "export").read_bytes()


def _delete(name: str) -> None:
    delete_workspace(name)
    dismiss_job(name)
    navigate({"ws": None})
    announce(f"'{name}' is the original demo again." if name in workspace_names() else f"'{name}' has been deleted.")


def _import() -> None:
    if file := st.session_state["import"]:
        path = keep_file(file)
        try:
            name = import_workspace(path, trust_backbone=st.session_state.get("trust", False))
        finally:
            path.unlink()
        navigate({"ws": name})
        announce(f"It has been imported as '{name}'. A name that is taken, by a demo too, gains a number.")
