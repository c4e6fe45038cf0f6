"""The Data page: what was understood of a source, and the settings of its build."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.backbones.registry import PRESETS, canonical_spec
from hcep_core.datasets.reading import NONE, ReadingError, check_choices, describe
from hcep_core.files.text import Decoder
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.store.access import confinement
from hcep_core.tasks.build.sources import as_previewed, load_source, origin_of
from hcep_core.tasks.doctor import seconds_an_image
from hcep_core.tasks.hierarchy.edit import from_file, offered_sources
from hcep_core.tasks.types import SPLITS, Choices, Dataset, Hierarchy, Reading
from hcep_core.tasks.workspaces import salvage_workspace, suggest_name, workspace_names
from hcep_ui.components.icicle import icicle
from hcep_ui.components.job_status import duration, job_button
from hcep_ui.components.markup import counted, join, markdown, table, tag
from hcep_ui.components.uploads import keep_file
from hcep_ui.components.widgets import lead, navigate, panel


# MERGED The Data page: the settings of a build, and the button that starts it.
@dataclass(frozen=True)
class BuildSettings:
    """None leaves a choice to the source."""

    backbone: str | None
    hierarchy: str | None
    """The name of a way to make the tree, or the path of an uploaded file."""


def choose_settings(embeds: bool, hierarchy: str = "folders") -> BuildSettings:
    """``embeds`` is false for a source that holds embeddings already."""
    with st.expander("Backbone and hierarchy"):
        backbone = st.selectbox(
            "Backbone",
            list(PRESETS),
            index=0 if embeds else None,
            format_func=lambda name: f"{name}: {PRESETS[name].summary}" if name in PRESETS else name,
            placeholder="As the file says",
            accept_new_options=confinement() is None,
        )
        sources = offered_sources()
        source = st.selectbox("Hierarchy", list(sources), list(sources).index(hierarchy), sources.__getitem__)
        if file := st.file_uploader("Or a hierarchy file: an outline, a parent-child table or JSON"):
            source = str(keep_file(file))
    return BuildSettings(
        backbone=canonical_spec(backbone) if backbone else None,
        hierarchy=None if source == "folders" else source,
    )


def offer_build(
    source: str,
    stem: str,
    settings: BuildSettings,
    copy: str | None = None,
    per_class: int | None = None,
    choices: Choices | None = None,
) -> None:
    """``stem`` suggests the workspace's name. The other arguments are ``build_workspace``'s."""
    suggested = suggest_name(stem)
    name = st.text_input("Name of the workspace", suggested, key=f"name for {source}", persist_state="session").strip()
    replace = False
    if earlier := salvage_workspace(name) if name in workspace_names() else None:
        replace = earlier.manifest.get("source") != origin_of(source, copy)
        if replace:
            label = f"Replace the data of '{name}', which is from another source. Your edits stay, as far as they fit."
            if earlier.manifest.get("added_from"):
                label += (
                    " The images that you added are deleted, unless this is mostly the same set and they still fit."
                )
        else:
            label = f"Build '{name}' again. Your edits stay, and so do the images that you added."
        if not st.checkbox(markdown(label), key=f"replace {name}"):
            st.button(
                "Build the workspace", type="primary", disabled=True, help="Choose another name, or tick the box."
            )
            return
    job_button(
        "Build the workspace",
        name or suggested,
        "build",
        source=source,
        replace=replace,
        backbone=settings.backbone,
        hierarchy=settings.hierarchy,
        copy=copy,
        per_class=per_class,
        # What was previewed is what is built, whatever an earlier build chose.
        reading={**dict.fromkeys(Choices.__annotations__), **(choices or {})},
    )


# MERGED The Data page: how a source was read, with a picker for each part.
_ENCODINGS = (
    "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp850", "cp852", "cp866", "mac_roman", "cp932", "gb18030",
    "big5", "cp949",
)  # fmt: skip


def choices_in_url(source: str) -> Choices:
    """Those made for another source do not count."""
    with suppress(ValueError, TypeError, LookupError):
        made = json.loads(st.query_params.get("reading", ""))
        return check_choices(made[Path(source).name])
    return {}


def draw_reading(source: str, reading: Reading, is_refused: bool) -> None:
    choices = choices_in_url(source)
    if not is_refused:
        parts = [tag("span", tag("span.quiet", f"{title}: "), text, ". ") for title, text in describe(reading)]
        panel("reading", tag("p", parts))
    with st.expander("Read it another way", expanded=is_refused or bool(choices)):
        pickers = _Pickers(source, choices)
        tables = sorted({*reading.tables, *reading.unused_tables})
        if tables:
            pickers.several("Tables", "tables", tables, reading.tables, "None: the folders are the classes")
        if reading.columns:
            _pick_columns(pickers, reading)
        pickers.encoding()
        if choices:
            st.button("Forget these choices", on_click=navigate, args=({"reading": None},))


def _pick_columns(pickers: "_Pickers", reading: Reading) -> None:
    columns = reading.columns
    left, middle, right = st.columns(3)
    with left:
        if reading.tables or reading.unused_tables:
            pickers.one("File column", "file", columns, reading.file, may_be_none=False)
        pickers.one("Label column", "label", columns, reading.label)
        pickers.several("Levels above the label, from the top", "levels", columns, reading.levels, "None")
    with middle:
        pickers.one("Split column", "split", columns, reading.split)
        pickers.one("Group that a made split never divides", "group", columns, reading.group)
    with right:
        pickers.one("Your own model's predictions", "prediction", columns, reading.prediction)
        pickers.several("Concepts", "concepts", columns, reading.concepts, "None")


class _Pickers:
    """Each shows what is in force, guessed or chosen, and puts a change in the URL."""

    def __init__(self, source: str, choices: Choices) -> None:
        self._source = source
        self._choices: dict[str, Any] = dict(choices)

    def _widget(self, part: str, value: Any, cleared: str | None = None) -> dict[str, Any]:
        key = f"read {part}"
        st.session_state[key] = value

        def changed() -> None:
            picked = st.session_state[key]
            choices = self._choices | {part: cleared if picked is None else picked}
            if part == "tables":  # other tables have other columns
                choices = {name: choices.get(name) for name in ("tables", "encoding")}
            navigate({"reading": json.dumps({Path(self._source).name: choices})})

        return {"key": key, "on_change": changed}

    def one(self, label: str, part: str, columns: Sequence[str], used: str | None, may_be_none: bool = True) -> None:
        options = [*columns, NONE] if may_be_none else list(columns)
        value = self._choices.get(part) or used
        st.selectbox(
            label,
            options,
            None,
            placeholder="None found",
            **self._widget(part, value if value in options else None, NONE if may_be_none else None),
        )

    def several(self, label: str, part: str, options: Sequence[str], used: Sequence[str], empty: str) -> None:
        chosen = self._choices.get(part)
        value = [name for name in (used if chosen is None else chosen) if name in options]
        st.multiselect(label, options, placeholder=empty, **self._widget(part, value))

    def encoding(self) -> None:
        value = self._choices.get("encoding")
        st.selectbox(
            "Encoding of text that is not Unicode",
            list(dict.fromkeys(filter(None, [*_ENCODINGS, value]))),
            None,
            placeholder="Guess it",
            accept_new_options=True,
            **self._widget("encoding", value),
        )


# MERGED The Data page: what was understood of a source, before anything is built.
_MOST_CLASSES = 500
_MOST_SKIPPED = 200
_LOADING_SECONDS = 10


def draw_preview(source: str) -> None:
    choices = choices_in_url(source)
    dataset = _read(source, choices)
    if isinstance(dataset, HcepError):
        st.error(markdown(dataset))
        if isinstance(dataset, ReadingError) or choices or "encoding" in str(dataset):
            draw_reading(source, getattr(dataset, "reading", Reading()), is_refused=True)
        return
    top = st.container()
    settings = choose_settings(embeds=dataset.embeddings is None)
    tree = dataset.tree
    if settings.hierarchy and settings.hierarchy not in offered_sources():
        decoder = Decoder(choices.get("encoding"))
        tree = from_file(Path(settings.hierarchy), tree, decoder)
        dataset = dataset.warn(*decoder.warnings)
    with top:
        lead(_contents(dataset, tree), ". ", _wait(dataset, tree, settings.backbone), key="understood")
        draw_reading(source, dataset.reading, is_refused=False)
        _draw_problems(dataset)
        left, right = st.columns([1.6, 1])
        with left:
            panel("preview-tree", tag(".small", icicle(tree, -1, preview=True)))
        with right:
            panel("preview-counts", _counts(dataset) if len(dataset) else None)
    offer_build(source, Path(source).stem, settings, choices=choices)


def _read(source: str, choices: Choices) -> Dataset | HcepError:
    """Kept for the session until the source or the choices change, since every click draws the page again."""
    path = Path(source)
    version = (source, choices, path.stat().st_mtime_ns if path.exists() else 0)
    kept_version, dataset = st.session_state.get("preview", (None, None))
    if kept_version != version:
        try:
            with st.spinner("Reading the source"):
                dataset = as_previewed(load_source(source, None, None, 0, confinement(), choices=choices))
        except HcepError as error:
            return error
        st.session_state["preview"] = (version, dataset)
    return dataset


def _contents(dataset: Dataset, tree: Hierarchy) -> Markup:
    images = f"{counted(len(dataset), 'image')} in " if len(dataset) else ""
    concepts = f", with {counted(len(dataset.concept_names), 'concept')}" if dataset.concept_names else ""
    classes = f"{len(tree.leaves):,} classes" if len(tree.leaves) > 1 else "one class"
    return join(tag("b", images, classes), concepts)


def _wait(dataset: Dataset, tree: Hierarchy, backbone: str | None) -> str:
    if dataset.embeddings is not None:
        return "They are embedded already."
    preset = PRESETS.get(backbone or "", PRESETS["siglip-base"])
    n_inputs = len(dataset) or len(tree.leaves)
    estimate = (
        f"Embedding takes about {duration(seconds_an_image(preset) * n_inputs + _LOADING_SECONDS)} on two CPU cores"
    )
    return f"{estimate}." if resolve_device() == "cpu" else f"{estimate}, and less on this GPU."


def _draw_problems(dataset: Dataset) -> None:
    for warning in dataset.warnings:
        st.warning(markdown(warning))
    if dataset.skipped:
        with st.expander(f"{counted(len(dataset.skipped), 'file')} will be skipped"):
            panel("skipped", table(dataset.skipped[:_MOST_SKIPPED]))


def _counts(dataset: Dataset) -> Markup:
    """Each class's images in each split."""
    tree = dataset.tree
    counts = np.zeros((len(tree.leaves), len(SPLITS)), int)
    has_label = dataset.labels >= 0
    np.add.at(counts, (dataset.labels[has_label], dataset.split[has_label]), 1)
    rows = []
    for leaf, by_split in zip(tree.leaves[:_MOST_CLASSES], counts.tolist(), strict=False):
        rows.append({"class": tree.titles[leaf]} | dict(zip(SPLITS, by_split, strict=True)))
    return tag(".small", table(rows))
