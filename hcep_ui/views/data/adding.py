"""The Data page: more images for a workspace."""

from pathlib import Path

import streamlit as st

from hcep_core.errors import HcepError
from hcep_core.store.access import check_readable
from hcep_core.tasks.background import start_job
from hcep_ui.components.actions import attempt
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import DATASET_TYPES, keep_file, keep_photos
from hcep_ui.components.widgets import lead


def draw(name: str) -> None:
    lead("Add images to ", tag("b", name), ", with labels or without. Only they are embedded.")
    with st.form("add", border=False):
        st.file_uploader("Photos, or one zip or .npz", accept_multiple_files=True, key="files to add")
        st.text_input("Or a folder, zip, table or .npz on the server", key="path to add")
        st.form_submit_button("Add them", type="primary", disabled=is_busy(name), on_click=attempt, args=(_add, name))
    st.caption("Those without a label get a predicted one, and wait under Review, least sure first.")


def _add(name: str) -> None:
    files = st.session_state["files to add"]
    typed = st.session_state["path to add"].strip().strip("\"'")
    if bool(files) == bool(typed):
        raise HcepError("Either upload something or type a path, but not both.")
    archives = [file for file in files if file.name.lower().rpartition(".")[2] in DATASET_TYPES]
    if archives and len(files) > 1:
        raise HcepError(f"'{archives[0].name}' is a whole dataset. Add it on its own.")
    if typed:
        source = check_readable(str(Path(typed).expanduser().absolute()))
    elif archives:
        source = str(keep_file(files[0]))
    else:
        source = str(keep_photos(files))
    start_job(name, "add", source=source)
