"""The Data page: making a workspace, and adding images to one."""

from functools import partial
from pathlib import Path

import streamlit as st

from hcep_core.backbones.registry import PRESETS
from hcep_core.runtime.errors import HcepError
from hcep_core.store.access import check_readable, keep_upload
from hcep_core.tasks.build.sources import public_datasets
from hcep_core.tasks.doctor import seconds_an_image
from hcep_core.tasks.jobs import start_job
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import markdown, tag
from hcep_ui.components.uploads import DATASET_TYPES, held_in_memory, hold_in_memory, keep_file, keep_photos
from hcep_ui.components.widgets import attempt, choice, lead, navigate, text_box, views
from hcep_ui.views.data import export as take_away
from hcep_ui.views.data import manage
from hcep_ui.views.data.preview import choose_settings, draw_preview, offer_build


# MERGED The Data page: more images for a workspace.
def draw_adding(name: str) -> None:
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


# MERGED The Data page: making a workspace.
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
            "Upload": _upload,
            "Server folder": _server,
            "Class names": _class_names,
            "Public dataset": _public,
            "Add images": partial(draw_adding, name),
            "Take away": partial(take_away.draw, name),
            "Manage workspaces": partial(manage.draw, name),
        }
    )


def _upload() -> None:
    lead("Upload a zip with one folder of images for each class. Nested folders become the tree.")
    label = "A zip or .tar.gz of images (in class folders, with tables, or with no labels), a .parquet, or an .npz"

    def keep() -> None:
        file = st.session_state["dataset"]
        path = keep_file(file) if file else None
        navigate({"file": path and hold_in_memory(path, 0)})

    st.file_uploader(label, DATASET_TYPES, key="dataset", on_change=attempt, args=(keep,))
    path = held_in_memory("file")
    if isinstance(path, Path) and path.exists():
        if not st.session_state["dataset"]:
            st.caption(markdown(f"This is '{path.name}', which you uploaded earlier."))
        draw_preview(str(path))
    else:
        st.code(_EXAMPLE_ZIP, language=None)


def _server() -> None:
    lead("Read a folder, archive, table or .npz that is on the machine running this app.")
    typed = text_box("Path", "path", placeholder="~/photos/pets").strip("\"'")
    if typed:
        path = Path(typed).expanduser().absolute()
        draw_preview(check_readable(str(path)))
    else:
        _offer_preview()


def _class_names() -> None:
    lead("Type class names, and get a workspace from the text encoder, with no images.")
    text = st.text_area(
        "One name a line. Indent lines to group them.",
        height=180,
        placeholder="cat\ndog\nbicycle",
        key="class names",
        persist_state="session",
    )
    if text.strip():
        draw_preview(str(keep_upload("names.txt", text.encode())))
    else:
        _offer_preview()


def _offer_preview() -> None:
    """A box sends its text on losing the focus, so any click would do. This is the obvious one."""
    st.button("Preview", type="primary")


def _public() -> None:
    lead("Build one of the papers' datasets.")
    source = choice(
        "Dataset", {name: entry.summary for name, entry in public_datasets().CATALOGUE.items()}, "dataset", menu=True
    )
    entry = public_datasets().CATALOGUE[source]
    if entry.downloads:
        st.info(
            f"The download is about {entry.megabytes:,} MB. Embedding then takes about "
            f"{seconds_an_image(PRESETS['siglip-base']):.1f} s an image on two cores."
        )
    copy = text_box("Your own copy on the server: its archive or folder", "copy") if entry.read else ""
    per_class = st.number_input(
        "A quick subset: at most this many images a class in each split", 1, value=None, placeholder="All"
    )
    settings = choose_settings(embeds=True, hierarchy=entry.hierarchy)
    offer_build(source, source, settings, copy=check_readable(copy) if copy else None, per_class=per_class)
