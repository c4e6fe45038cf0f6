"""The Data page: renaming, exporting, importing and deleting workspaces."""

from functools import partial

import streamlit as st

from hcep_core.store import transfer
from hcep_core.store.access import confinement
from hcep_core.store.drafts import scratch_folder
from hcep_core.store.manifest import BUNDLED, locate
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import keep_upload
from hcep_ui.components.widgets import attempt, download, lead, navigate


def _export(name: str) -> bytes:
    with scratch_folder() as folder:
        transfer.export_workspace(name, folder / "export")
        return (folder / "export").read_bytes()


def _rename(name: str) -> None:
    new_name = st.session_state["new name"].strip()
    transfer.rename_workspace(name, new_name)
    navigate({"ws": new_name})


def _delete(name: str) -> None:
    transfer.delete_workspace(name)
    navigate({"ws": None})


def _import() -> None:
    if file := st.session_state["import"]:
        path = keep_upload(file.name, file.getvalue(), file.file_id)
        name = transfer.import_workspace(path, trust_backbone=st.session_state.get("trust", False))
        navigate({"ws": name})
        path.unlink()


def draw(name: str) -> None:
    bundled = locate(name).parent == BUNDLED
    if bundled:
        lead(tag("b", name), " is bundled: it can be copied and exported, but not deleted.")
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
