"""The Data page: making a workspace."""

from functools import partial
from pathlib import Path

import streamlit as st

from hcep_core.backbones.registry import PRESETS
from hcep_core.datasets.named.catalogue import CATALOGUE
from hcep_core.store.access import check_readable
from hcep_core.store.uploads import keep_upload
from hcep_core.tasks.checkup import seconds_an_image
from hcep_ui.components.actions import attempt
from hcep_ui.components.markup import markdown
from hcep_ui.components.shelf import from_shelf, put_on_shelf
from hcep_ui.components.uploads import DATASET_TYPES, keep_file
from hcep_ui.components.widgets import choice, lead, navigate, text_box, views
from hcep_ui.views.data import adding, manage, take_away
from hcep_ui.views.data.building import choose_settings, offer_build
from hcep_ui.views.data.preview import draw_preview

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
            "Add images": partial(adding.draw, name),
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
        navigate({"file": path and put_on_shelf(path, 0)})

    st.file_uploader(label, DATASET_TYPES, key="dataset", on_change=attempt, args=(keep,))
    path = from_shelf("file")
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
    source = choice("Dataset", {name: entry.summary for name, entry in CATALOGUE.items()}, "dataset", menu=True)
    entry = CATALOGUE[source]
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
