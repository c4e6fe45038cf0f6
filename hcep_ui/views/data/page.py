"""The Data page: its views, and those that bring images in."""

from functools import partial
from pathlib import Path

import streamlit as st

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.build.sources import hub_name, public_datasets
from hcep_core.tasks.doctor import seconds_an_image
from hcep_core.tasks.jobs import start_job
from hcep_core.tasks.workspaces import check_readable, keep_upload
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.uploads import DATASET_TYPES, held_in_memory, hold_in_memory, keep_file, keep_photos
from hcep_ui.components.widgets import attempt, choice, lead, navigate, text_box, views
from hcep_ui.views.data.preview import choose_settings, draw_preview, offer_build
from hcep_ui.views.data.workspace import draw_downloads, draw_management

_EXAMPLE_ZIP = """\
pets/
  train/
    cat/
      siamese/  1.jpg  2.jpg
      tabby/  …
    dog/  …
  test/  (optional)"""


def draw(name: str) -> None:
    views(
        {
            "Upload": _draw_upload,
            "Server folder": _draw_server_folder,
            "Class names": _draw_class_names,
            "Public dataset": _draw_public_dataset,
            "Add images": partial(_draw_adding, name),
            "Take away": partial(draw_downloads, name),
            "Manage workspaces": partial(draw_management, name),
        }
    )


def _draw_upload() -> None:
    def keep() -> None:
        file = st.session_state["dataset"]
        navigate({"file": hold_in_memory(keep_file(file), 0) if file else None})

    lead("Upload a zip with one folder of images for each class. Nested folders become the tree.")
    label = (
        "A zip or .tar.gz of images (in class folders, with tables or annotations, or with no labels), or embeddings"
    )
    st.file_uploader(label, DATASET_TYPES, key="dataset", on_change=attempt, args=(keep,))
    path = held_in_memory("file")
    if isinstance(path, Path) and path.exists():
        if not st.session_state["dataset"]:
            st.caption(markdown(f"This is '{path.name}', which you uploaded earlier."))
        draw_preview(str(path))
    else:
        st.code(_EXAMPLE_ZIP, language=None)


def _draw_server_folder() -> None:
    lead("Read a folder, archive, table or .npz that is on the machine running this app, or hf:ORG/NAME on the hub.")
    if path := _server_path(text_box("Path", "path", placeholder="~/photos/pets")):
        draw_preview(path)
    else:
        st.button("Preview", type="primary")  # any click sends the box's text, and this is the obvious one


def _server_path(typed: str) -> str | None:
    """The absolute path, if this visitor may read it. A path that was copied often comes with quotes."""
    typed = typed.strip().strip("\"'")
    if hub_name(typed):
        return typed
    return check_readable(str(Path(typed).expanduser().absolute())) if typed else None


def _draw_class_names() -> None:
    lead("Type class names, and get a workspace from the text encoder, with no images.")
    label = "One name a line. Indent lines to group them."
    text = st.text_area(label, height=180, placeholder="cat\ndog\nbicycle", key="class names", persist_state="session")
    if text.strip():
        draw_preview(str(keep_upload("names.txt", text.encode())))
    else:
        st.button("Preview", type="primary")


def _draw_public_dataset() -> None:
    lead("Build one of the papers' datasets.")
    catalogue = public_datasets().CATALOGUE
    name = choice("Dataset", {name: entry.summary for name, entry in catalogue.items()}, "dataset", menu=True)
    entry = catalogue[name]
    if entry.downloads:
        st.info(
            f"The download is about {entry.megabytes:,} MB. Embedding then takes about "
            f"{seconds_an_image(None):.1f} s an image on two cores."
        )
    copy = text_box("Your own copy on the server: its archive or folder", "copy") if entry.read else ""
    label = "A quick subset: at most this many images a class in each split"
    per_class = st.number_input(label, 1, value=None, placeholder="All")
    backbone, hierarchy = choose_settings(embeds=True, hierarchy=entry.hierarchy)
    offer_build(name, {}, _server_path(copy), backbone=backbone, hierarchy=hierarchy, per_class=per_class)


def _draw_adding(name: str) -> None:
    lead("Add images to ", tag("b", name), ", with labels or without. Only the new ones are embedded.")
    with st.form("add", border=False):
        st.file_uploader("Photos, or one zip or .npz", accept_multiple_files=True, key="files to add")
        st.text_input("Or a folder, zip, table or .npz on the server", key="path to add")
        st.form_submit_button("Add them", type="primary", disabled=is_busy(name), on_click=attempt, args=(_add, name))
    st.caption("Images without a label get a predicted one, and wait for you under Review, least sure first.")


def _add(name: str) -> None:
    files = st.session_state["files to add"]
    path = _server_path(st.session_state["path to add"])
    if bool(files) == bool(path):
        raise HcepError("Either upload something or type a path, but not both.")
    archives = [file for file in files if file.name.lower().rpartition(".")[2] in DATASET_TYPES]
    if archives and len(files) > 1:
        raise HcepError(f"'{archives[0].name}' is a whole dataset. Add it on its own.")
    source = path or (keep_file(archives[0]) if archives else keep_photos(files))
    start_job(name, "add", source=str(source))
