"""The Data page: renaming, exporting, importing and deleting workspaces."""

from functools import partial

import streamlit as st

from hcep_core.jobs.control import dismiss_job
from hcep_core.store.access import confinement
from hcep_core.store.manifest import BUNDLED, locate
from hcep_core.store.transactions import scratch_folder
from hcep_core.tasks.workspaces import (
    delete_workspace,
    export_workspace,
    import_workspace,
    is_copy_of_demo,
    rename_workspace,
    workspace_names,
)
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import keep_file
from hcep_ui.components.widgets import announce, attempt, download, lead, navigate


def _export(name: str) -> bytes:
    with scratch_folder() as folder:
        export_workspace(name, folder / "export")
        return (folder / "export").read_bytes()


def _rename(name: str) -> None:
    new_name = st.session_state["new name"].strip()
    rename_workspace(name, new_name)
    dismiss_job(name)
    navigate({"ws": new_name})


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


def draw(name: str) -> None:
    bundled = locate(name).parent == BUNDLED
    if bundled:
        lead(tag("b", name), " is bundled: it can be copied and exported, but not deleted.")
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
            st.checkbox("Trust an imported workspace's backbone even if it is no preset", key="trust")
        st.file_uploader("Import an exported workspace", key="import", on_change=attempt, args=(_import,))
