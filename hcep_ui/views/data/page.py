"""The Data page: making a workspace."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from hcep_core.backbones.registry import PRESETS, canonical_spec
from hcep_core.datasets.dataset import SPLITS, Dataset
from hcep_core.datasets.named.catalogue import CATALOGUE
from hcep_core.datasets.splits import complete_splits
from hcep_core.devices import resolve_device
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.manifest import suggest_name, workspace_names
from hcep_core.tasks.building import load_source
from hcep_core.tasks.hierarchies import from_file
from hcep_ui.components.job_status import duration, job_button
from hcep_ui.components.markup import markdown, table, tag
from hcep_ui.components.uploads import keep_upload
from hcep_ui.components.widgets import lead, panel, views
from hcep_ui.figures.trees import icicle
from hcep_ui.views.data import manage
from hcep_ui.views.hierarchy.editor import offered_sources


def draw(name: str) -> None:
    views(
        {
            "Upload": _upload,
            "Server folder": _server,
            "Class names": _class_names,
            "Public dataset": _public,
            "Manage workspaces": partial(manage.draw, name),
        }
    )


def _upload() -> None:
    lead("Upload a zip with one folder of images for each class. Nested folders become the tree.")
    if file := st.file_uploader(
        "A zip of class folders, a zip of images with a table of labels, or an .npz", ["zip", "npz"]
    ):
        _preview(str(keep_upload(file.name, file.getvalue(), file.file_id)))
    else:
        example = (
            "pets/\n  train/\n    cat/\n      siamese/  1.jpg  2.jpg\n      tabby/  …\n    dog/  …\n  test/  (optional)"
        )
        st.code(example, language=None)


def _server() -> None:
    lead("Read a folder, zip, table or .npz that is on the machine running this app.")
    if path := st.text_input("Path", placeholder="~/photos/pets").strip().strip("\"'"):
        _preview(check_readable(str(Path(path).expanduser().absolute())))
    else:
        _offer_preview()


def _class_names() -> None:
    lead("Type class names, and get a workspace from the text encoder, with no images.")
    text = st.text_area("One name a line. Indent lines to group them.", height=180, placeholder="cat\ndog\nbicycle")
    if text.strip():
        _preview(str(keep_upload("names.txt", text.encode())))
    else:
        _offer_preview()


def _offer_preview() -> None:
    """A box sends its text on losing the focus, so any click would do. This is the obvious one."""
    st.button("Preview", type="primary")


def _public() -> None:
    lead("Build one of the papers' datasets.")
    source = st.selectbox("Dataset", list(CATALOGUE), format_func=lambda name: CATALOGUE[name].summary)
    entry = CATALOGUE[source]
    if entry.downloads:
        st.info(
            f"The download is about {entry.megabytes:,} MB. Embedding then takes about "
            f"{PRESETS['siglip-base'].cpu_seconds} s an image on two cores."
        )
    copy = st.text_input("Your own copy on the server: its archive or folder").strip() if entry.read else ""
    per_class = st.number_input(
        "A quick subset: at most this many images a class in each split", 1, value=None, placeholder="All"
    )
    options = _settings(True, entry.hierarchy)
    _build(source, source, options | {"copy": check_readable(copy) if copy else None, "per_class": per_class})


def _settings(embeds: bool, hierarchy: str = "folders") -> dict[str, Any]:
    with st.expander("Backbone and hierarchy"):
        backbone = st.selectbox(
            "Backbone",
            list(PRESETS),
            0 if embeds else None,
            lambda name: f"{name}: {PRESETS[name].summary}" if name in PRESETS else name,
            placeholder="As the file says",
            accept_new_options=confinement() is None,
        )
        sources = offered_sources()
        source = st.selectbox("Hierarchy", list(sources), list(sources).index(hierarchy), sources.__getitem__)
        if file := st.file_uploader("Or a hierarchy file: an outline, a parent-child table or JSON"):
            source = str(keep_upload(file.name, file.getvalue()))
    return {"backbone": backbone and canonical_spec(backbone), "hierarchy": None if source == "folders" else source}


def _read(source: str) -> Dataset:
    """Kept for the session until the source changes, since every click draws the page again."""
    key = (source, Path(source).stat().st_mtime_ns if Path(source).exists() else 0)
    if st.session_state.get("preview", [None])[0] != key:
        with st.spinner("Reading the source"):
            st.session_state["preview"] = key, complete_splits(load_source(source, None, None, 0, confinement()))
    return st.session_state["preview"][1]


def _preview(source: str) -> None:
    dataset, top = _read(source), st.container()
    options = _settings(dataset.embeddings is None)
    tree = dataset.tree
    counts = np.bincount(dataset.labels * 3 + dataset.split, minlength=3 * len(tree.leaves)).reshape(-1, 3)
    rows = [
        {"class": tree.titles[leaf]} | dict(zip(SPLITS, row.tolist(), strict=True))
        for leaf, row in zip(tree.leaves[:500], counts, strict=False)
    ]
    if options["hierarchy"] and options["hierarchy"] not in offered_sources():
        tree = from_file(Path(options["hierarchy"]), tree)
    wait = "They are embedded already."
    if dataset.embeddings is None:
        seconds = PRESETS.get(options["backbone"], PRESETS["siglip-base"]).cpu_seconds * (
            len(dataset) or len(tree.leaves)
        )
        wait = f"Embedding takes about {duration(seconds + 10)} on two CPU cores" + (
            ", and less on this GPU." if resolve_device() != "cpu" else "."
        )
    concepts = f", with {len(dataset.concept_names)} concepts" * bool(dataset.concept_names)
    with top:
        lead(
            tag("b", f"{len(dataset):,} images in " * bool(len(dataset)), f"{len(tree.leaves):,} classes"),
            f"{concepts}. {wait}",
            key="understood",
        )
        for warning in dataset.warnings:
            st.warning(markdown(warning))
        if dataset.skipped:
            with st.expander(f"{len(dataset.skipped)} files will be skipped"):
                panel("skipped", table(dataset.skipped[:200]))
        left, right = st.columns([1.6, 1])
        with left:
            panel("preview-tree", tag(".small", icicle(tree, -1, preview=True)))
        with right:
            panel("preview-counts", len(dataset) > 0 and tag(".small", table(rows)))
    _build(source, Path(source).stem, options)


def _build(source: str, stem: str, options: dict[str, Any]) -> None:
    name = st.text_input("Name of the workspace", suggest_name(stem), key=f"name for {source}").strip()
    replace = name in workspace_names() and st.checkbox("Replace the data of the workspace that has this name")
    job_button("Build the workspace", name or suggest_name(stem), "build", source=source, replace=replace, **options)
