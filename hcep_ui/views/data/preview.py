"""The Data page: what was understood of a source, before anything is built."""

from pathlib import Path

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.backbones.registry import PRESETS
from hcep_core.datasets.dataset import SPLITS, Dataset
from hcep_core.datasets.reading import Choices, Reading, ReadingError
from hcep_core.decoding import Decoder
from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.access import confinement
from hcep_core.tasks.checkup import seconds_an_image
from hcep_core.tasks.hierarchies import from_file
from hcep_core.tasks.reading import as_previewed, load_source
from hcep_ui.components.job_status import duration
from hcep_ui.components.markup import counted, join, markdown, table, tag
from hcep_ui.components.widgets import lead, panel
from hcep_ui.figures.icicle import icicle
from hcep_ui.views.data.building import choose_settings, offer_build
from hcep_ui.views.data.reading import choices_in_url, draw_reading
from hcep_ui.views.hierarchy.editor import offered_sources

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
