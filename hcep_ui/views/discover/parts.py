"""The Discover page's view of parts: a picture painted by them, and their tree with a strip of crops for each."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.style import PALETTE
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.discover.model import Cut
from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.parts import EditedParts, PhotoParts
from hcep_core.tasks.photos import Photo, stored_photo
from hcep_core.tasks.types import Controls, Parts, rows_of_controls
from hcep_ui.components.job_status import job_button
from hcep_ui.components.maps import fetch_patches, painted_photo, patches_for
from hcep_ui.components.markup import bars, counted, join, percent, picture, tag, with_classes
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import (
    data_table,
    first_few,
    image_tile,
    lead,
    number_in_url,
    panel,
    slider,
    ways_on,
)
from hcep_ui.views.discover.cards import concept_link

DEMO = "shelves"
_CROPS = 5
_CROP_PIXELS = 72
_ROWS_AT_ONCE = 12
_CHILDREN_SHOWN = 3
_MEASURES = {"class_precision": "precision for your classes", "stability": "stability"}
_SAME_RATE = 0.1
_CLEAR_LEAD = 0.02


def offer_parts(cut: Cut, is_preview: bool) -> None:
    """For a model without parts."""
    workspace = cut.workspace
    if not has_pictures(workspace):
        lead("Parts are found in pictures, and this workspace has only embeddings. Build it from the images.")
    elif not is_preview:
        lead("Parts are the things that lie in the images, such as a wheel or a nucleus. This model has none.")
        if workspace.status("patches") != "ready":
            st.caption("The images are looked inside first, which takes as long as embedding them did.")
        job_button("Find the parts", workspace.name, "discover", recipe="parts")
    ways_on({f"See the parts of the {DEMO} demo": {"page": "Discover", "ws": DEMO, "view": "parts"}})


def draw_parts(cut: Cut, parts: Parts) -> None:
    tree = cut.tree
    n_parts = sum(not cut.is_gone(concept) for concept in np.flatnonzero(tree.is_part).tolist())
    found = tag("b", f"{counted(n_parts, 'part')} on {counted(len(parts.tree.levels), 'level')}")
    lead(found, ", found with no labels. Click on the picture to see which lie there.", key="parts-lead")
    _draw_picture(cut, parts)

    roots = [tree.index[parts.tree.ids[root]] for root in parts.tree.children(-1)]
    background = [root for root in roots if tree.ids[root] in parts.background]
    leading = [root for root in roots if root not in background]
    heading = tag("h4", "The tree of parts, with those that best tell images apart first")
    key = tag("p.quiet", "Each strip runs from a part's strongest image to its weakest. Click a name to go deeper.")
    panel("parts", heading, key, first_few("", leading, partial(_branch, cut), "branches", _ROWS_AT_ONCE // 2))
    if background and st.toggle("Show the background, which hardly tells images apart"):
        panel("background", part_rows(cut, background, "background"))
    if parts.controls:
        _draw_controls(parts.controls)


def part_rows(cut: Cut, concepts: list[int], key: str = "parts") -> Markup:
    return first_few("", concepts, partial(_row, cut), key, _ROWS_AT_ONCE)


def _branch(cut: Cut, root: int) -> Markup:
    children = cut.tree.children(root)[:_CHILDREN_SHOWN]
    return join(_row(cut, root), tag(".branch", (_row(cut, child) for child in children)))


def _row(cut: Cut, concept: int, with_rates: bool = True) -> Markup:
    """A part's name, its strip of crops, and the classes that have it most often."""
    facts = [f"in {percent(cut.sizes[concept] / len(cut.model.rows))} of the images"]
    if n_finer := len(cut.tree.subtree(concept)) - 1:
        facts.append(counted(n_finer, "finer part"))
    if cut.is_gone(concept):
        facts.append(f"merged into {cut.merged_into(concept)}" if cut.merged_into(concept) else "hidden")
    return tag(
        with_classes(".part", gone=cut.is_gone(concept)),
        tag(".label", concept_link(cut, concept), tag("p.quiet", ", ".join(facts))),
        tag(".strip", (crop_tile(cut, concept, row) for row in cut.exemplars.spread(concept, _CROPS))),
        tag(".grow.quiet", class_rates(cut, concept, 3)) if with_rates else None,
    )


def crop_tile(cut: Cut, concept: int, row: int) -> Markup:
    crop = picture(cut.picture(concept, row), _CROP_PIXELS, cut.workspace.images.file(row))
    return tag("button.tile", crop, send={"row": row, "at": None, "concept": None, "view": "parts"})


def class_rates(cut: Cut, concept: int, count: int) -> Markup | None:
    """The share of each class's images that have a part: for the classes that have it most, and the one with least."""
    titles = cut.model.class_titles
    rates = [(titles[number], rate) for number, rate in cut.exemplars.rates(concept)]
    if len(rates) < 2:
        return None
    if rates[0][1] - rates[-1][1] < _SAME_RATE:
        return tag("p.quiet", "Every class has it about as often.")
    return bars([*rates[:-1][: count - 1], rates[-1]])


def _draw_picture(cut: Cut, parts: Parts) -> None:
    workspace = cut.workspace
    left, right = st.columns([1, 1.55], gap="medium")
    with left:
        top = st.container()
        photo = _choose_photo(cut)
    patches = patches_for(workspace, photo)
    if patches is None:
        with top:
            fetch_patches(workspace, photo)
        return
    seen = PhotoParts(workspace, EditedParts(parts, cut.edits), patches)
    concepts = np.array([*(cut.tree.index[id] for id in parts.tree.ids), -1])[seen.paths]
    cell = number_in_url("at", concepts[0].size)
    cell = seen.most_telling_patch() if cell is None else cell
    with top:
        place = st.container()
        levels = range(1, len(concepts) + 1)
        level = slider("Level of the parts", levels, "depth", min(2, len(levels))) if len(levels) > 1 else 1
        with place:
            panel("painted", _painted(cut, photo, concepts[level - 1], cell, parts.background))
    with right:
        path = dict.fromkeys(
            concept for concept in concepts.reshape(len(concepts), -1)[:, cell].tolist() if concept >= 0
        )
        rows = [_row(cut, concept, with_rates=False) for concept in path]
        heading = tag("h4", "Under the pointer, coarse to fine, and the same in other images")
        panel("pointed", heading, rows or tag("p", "No stable part lies there. Click elsewhere."))


def _choose_photo(cut: Cut) -> Photo:
    """The stored image that the URL names, or else an upload, or else the first example."""
    workspace = cut.workspace
    examples = workspace.remember("examples", partial(sample_rows, workspace.images))
    tiles = (image_tile(workspace.images, row, 48, send={"row": row, "at": None}) for row in examples)
    panel("examples", tag(".gallery", tiles))
    uploads = photo_uploader(workspace, "Or paint a photo of your own", ("row", "at"))
    row = number_in_url("row", len(workspace.images))
    return uploads[0] if uploads and row is None else stored_photo(workspace, examples[0] if row is None else row)


def _painted(cut: Cut, photo: Photo, concepts: np.ndarray, cell: int, background: set[str]) -> Markup:
    """``concepts`` (rows, columns) are the patches' parts, or -1. Colours go to the largest, the background last."""
    shown, areas = np.unique(concepts[concepts >= 0], return_counts=True)
    ranked = sorted(shown[np.argsort(-areas)].tolist(), key=lambda concept: cut.tree.ids[concept] in background)
    coloured = dict(zip(ranked, PALETTE, strict=False))
    names = [cut.tree.names[concept] if concept >= 0 else "" for concept in concepts.ravel().tolist()]
    legend = (
        tag("span.chip", tag("span", "■ ", style=f"color:{colour}"), concept_link(cut, concept))
        for concept, colour in coloured.items()
    )
    painted = painted_photo(photo, concepts, coloured, names, cell)
    return join(painted, tag(".wrap.controls", legend))


def _draw_controls(controls: Controls) -> None:
    rows = rows_of_controls(controls)
    key, measure = next((key, name) for key, name in _MEASURES.items() if key.replace("_", " ") in rows[0])
    values = {row["method"]: row[key.replace("_", " ")] for row in rows}
    ours, *others = values
    best = max(others, key=values.__getitem__)
    verdict = "The best control is" if values[ours] > values[best] + _CLEAR_LEAD else "A control does as well:"
    st.caption(
        f"These parts come from a hierarchical sparse autoencoder (HiSAE), and their {measure} is {values[ours]:.2f}. "
        f"{verdict} {best}, with {values[best]:.2f}."
    )
    with st.expander("The controls"):
        st.caption(
            "Each has as many units. Stability is a unit's correlation with the closest that another seed finds. "
            "Class precision is the average precision of the best unit for each class, on other training images."
        )
        data_table("controls", rows)
