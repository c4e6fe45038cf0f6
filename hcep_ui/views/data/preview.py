"""The Data page's preview of a source: how it was read, pickers to read it otherwise, and the button to build it."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st
from markupsafe import Markup

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.build.sources import BACKBONE_SUMMARIES, Source, find_source
from hcep_core.tasks.doctor import resolve_device, seconds_an_image
from hcep_core.tasks.hierarchy.edit import offered_sources
from hcep_core.tasks.types import NONE, SHAPES, SPLITS, Choices, Dataset, Hierarchy, Reading, ReadingError, describe
from hcep_core.tasks.workspaces import confinement, salvage_workspace, suggest_name
from hcep_ui.components.icicle import icicle
from hcep_ui.components.job_status import duration, job_button
from hcep_ui.components.markup import counted, join, markdown, table, tag
from hcep_ui.components.uploads import keep_file
from hcep_ui.components.widgets import lead, navigate, panel, skipped_files

_MOST_CLASSES = 500
_MODEL_LOADING_SECONDS = 10
_ENCODINGS = (
    "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp850", "cp852", "cp866", "mac_roman", "cp932", "gb18030",
    "big5", "cp949",
)  # fmt: skip


def draw_preview(path: str) -> None:
    source = _with_choices_in_url(path)
    try:
        dataset = _read(source)
    except HcepError as error:
        st.error(markdown(error))
        if isinstance(error, ReadingError) or source.choices or "encoding" in str(error):
            _draw_pickers(source, getattr(error, "reading", Reading()), expanded=True)
        return
    top = st.container()
    backbone, hierarchy = choose_settings(embeds=dataset.embeddings is None)
    dataset, tree = source.read_hierarchy(hierarchy, dataset)
    with top:
        _draw_contents(source, dataset, tree or dataset.tree, backbone)
    offer_build(path, source.choices, backbone=backbone, hierarchy=hierarchy)


def _with_choices_in_url(path: str) -> Source:
    """Choices that were made for another source do not count."""
    with suppress(ValueError, TypeError, LookupError):
        by_source = json.loads(st.query_params.get("reading", ""))
        return find_source(path, reading=by_source[Path(path).resolve().name])
    return find_source(path)


def _read(source: Source) -> Dataset:
    """Kept for the session until the source or the choices change, since every click draws the page again."""
    path = Path(source.origin)
    version = (source, path.stat().st_mtime_ns if path.exists() else 0)
    kept_version, dataset = st.session_state.get("preview", (None, None))
    if kept_version != version:
        with st.spinner("Reading the source"):
            dataset = source.preview()
        st.session_state["preview"] = (version, dataset)
    return dataset


def _draw_contents(source: Source, dataset: Dataset, tree: Hierarchy, backbone: str | None) -> None:
    images = f"{counted(len(dataset), 'image')} in " if len(dataset) else ""
    classes = f"{len(tree.leaves):,} classes" if len(tree.leaves) > 1 else "one class"
    n_concepts = len(dataset.concept_names) + len(dataset.attributes)
    concepts = f", with {counted(n_concepts, 'concept')}" if n_concepts else ""
    lead(tag("b", images, classes), concepts, ". ", _embedding_time(dataset, backbone), key="understood")

    parts = [join(tag("span.quiet", f"{title}: "), text, ". ") for title, text in describe(dataset.reading)]
    panel("reading", tag("p", parts))
    if SHAPES in dataset.facts or source.choices.get("objects"):
        _offer_objects(source)
    _draw_pickers(source, dataset.reading, expanded=bool(source.choices))
    for warning in dataset.warnings:
        st.warning(markdown(warning))
    skipped_files("skipped", dataset.skipped)

    left, right = st.columns([1.6, 1])
    with left:
        panel("preview-tree", tag(".small", icicle(tree, -1, preview=True)))
    with right:
        panel("preview-counts", _counts(dataset) if len(dataset) else None)


def _offer_objects(source: Source) -> None:
    is_on = st.session_state["objects"] = bool(source.choices.get("objects"))
    other = {"reading": json.dumps({Path(source.origin).name: {**source.choices, "objects": not is_on}})}
    st.toggle("Make each box an image of its own", key="objects", on_change=navigate, args=(other,))


def _embedding_time(dataset: Dataset, backbone: str | None) -> str:
    if dataset.embeddings is not None:
        return "They are embedded already."
    n_inputs = len(dataset) or len(dataset.tree.leaves)
    seconds = _MODEL_LOADING_SECONDS + n_inputs * seconds_an_image(backbone)
    ending = ", and less on this GPU." if resolve_device() != "cpu" else "."
    return f"Embedding takes about {duration(seconds)} on two CPU cores{ending}"


def _counts(dataset: Dataset) -> Markup:
    """A table of each class's images in each split."""
    counts = Counter(zip(dataset.labels.tolist(), dataset.split.tolist(), strict=True))
    rows = [
        {"class": dataset.tree.titles[leaf]} | {name: counts[label, split] for split, name in enumerate(SPLITS)}
        for label, leaf in enumerate(dataset.tree.leaves[:_MOST_CLASSES])
    ]
    return tag(".small", table(rows))


def _draw_pickers(source: Source, reading: Reading, expanded: bool) -> None:
    tables = sorted({*reading.tables, *reading.unused_tables})
    columns = reading.columns
    optional = [*columns, NONE]
    with st.expander("Read it another way", expanded=expanded):
        if tables:
            _pick(source, "tables", "Tables", tables, reading.tables, placeholder="None: the folders are the classes")
        if columns:
            left, middle, right = st.columns(3)
            with left:
                if tables:
                    _pick(source, "file", "File column", columns, reading.file)
                _pick(source, "label", "Label column", optional, reading.label)
                _pick(source, "levels", "Levels above the label, from the top", columns, reading.levels)
            with middle:
                _pick(source, "split", "Split column", optional, reading.split)
                _pick(source, "group", "Group column, such as a patient, to keep in one split", optional, reading.group)
            with right:
                _pick(source, "prediction", "Your own model's predictions", optional, reading.prediction)
                _pick(source, "concepts", "Concepts", columns, reading.concepts)
        encodings = list(dict.fromkeys(filter(None, [*_ENCODINGS, source.choices.get("encoding")])))
        label = "Encoding of text that is not Unicode"
        _pick(source, "encoding", label, encodings, None, placeholder="Guess it", accept_new_options=True)
        if source.choices:
            st.button("Forget these choices", on_click=navigate, args=({"reading": None},))


def _pick(
    source: Source, part: str, label: str, options: Sequence[str], guessed: Sequence[str] | str | None, **style: Any
) -> None:
    """A picker of one option, or of several if ``guessed`` is a list. A change goes into the URL."""
    choices: dict[str, Any] = dict(source.choices)
    key = f"read {part}"

    def changed() -> None:
        picked = st.session_state[key]
        if picked is None and NONE in options:
            picked = NONE
        kept = {"encoding": choices.get("encoding")} if part == "tables" else choices  # other tables, other columns
        navigate({"reading": json.dumps({Path(source.origin).name: kept | {part: picked}})})

    value: Any = choices.get(part, guessed)
    style.setdefault("placeholder", "None")
    if isinstance(guessed, str | None):
        st.session_state[key] = value if value in options else None
        st.selectbox(label, options, None, key=key, on_change=changed, **style)
    else:
        st.session_state[key] = [name for name in value if name in options]
        st.multiselect(label, options, key=key, on_change=changed, **style)


def choose_settings(embeds: bool, hierarchy: str = "folders") -> tuple[str | None, str | None]:
    """The backbone, and a way to make the tree or the path of a tree's file. None leaves either to the source.

    ``embeds`` is false for a source that holds embeddings already.
    """
    with st.expander("Backbone and hierarchy"):
        backbone = st.selectbox(
            "Backbone",
            list(BACKBONE_SUMMARIES),
            index=0 if embeds else None,
            format_func=lambda name: f"{name}: {BACKBONE_SUMMARIES[name]}" if name in BACKBONE_SUMMARIES else name,
            placeholder="As the file says",
            accept_new_options=confinement() is None,
        )
        methods = offered_sources()
        hierarchy = st.selectbox("Hierarchy", list(methods), list(methods).index(hierarchy), methods.__getitem__)
        if file := st.file_uploader("Or a hierarchy file: an outline, a parent-child table or JSON"):
            hierarchy = str(keep_file(file))
    return backbone, None if hierarchy == "folders" else hierarchy


def offer_build(source: str, choices: Choices, copy: str | None = None, **options: Any) -> None:
    """Ask for the workspace's name, and for consent if it is taken. The arguments are ``build_workspace``'s."""
    suggested = suggest_name(Path(source).stem)
    name = st.text_input("Name of the workspace", suggested, key=f"name for {source}", persist_state="session").strip()
    previous = salvage_workspace(name)
    replace = previous is not None and previous.manifest.get("source") != find_source(source, copy=copy).origin
    if previous:
        label = f"Build '{name}' again. Your edits stay, and so do the images that you added."
        if replace:
            label = f"Replace the data of '{name}', which is from another source. Your edits stay, as far as they fit."
        if replace and previous.manifest.get("added_from"):
            label += " The images that you added are deleted, unless this is mostly the same set and they still fit."
        if not st.checkbox(markdown(label), key=f"replace {name}"):
            hint = "Choose another name, or tick the box."
            st.button("Build the workspace", type="primary", disabled=True, help=hint)
            return
    # What was previewed is what is built, whatever an earlier build chose.
    options["reading"] = {**dict.fromkeys(Choices.__annotations__), **choices}
    job_button("Build the workspace", name or suggested, "build", source=source, copy=copy, replace=replace, **options)
