"""The Intervene page: choosing the image."""

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from hcep_core.store.images import ImageSet
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_data import class_titles
from hcep_core.tasks.concept_model import load_model
from hcep_core.tasks.intervening import fixable_mistake
from hcep_ui.components.markup import tag
from hcep_ui.components.uploads import Photo, photo_uploader
from hcep_ui.components.widgets import choice, image_tile, navigate, number_in_url, panel

_PAGE = 8


def choose_photo(workspace: Workspace, notice: DeltaGenerator) -> tuple[Photo, int | None]:
    """The image, and its position among the test images unless it was uploaded. ``notice`` says why it is shown."""
    model = load_model(workspace)
    images = workspace.images
    test_rows = model.rows[model.data.test]
    offered = test_rows[_choose_filter(workspace)]
    asked = np.flatnonzero(test_rows == number_in_url("row", len(images)))
    fixable = None if len(asked) else workspace.remember("fixable", lambda: fixable_mistake(workspace))
    if len(asked):
        position = int(asked[0])
    elif fixable is not None:
        position = fixable
    else:
        position = int(_mistakes(workspace).argmax())
    row = int(test_rows[position])
    is_stored = len(asked) or "photos" not in st.query_params
    if fixable is not None and is_stored:
        notice.caption(
            "This image was picked with the test labels, as a mistake that the first suggestion puts right. "
            "Not every correction works so well: Test set and Curves show how often they do."
        )
    _draw_tiles(images, offered.tolist(), row if is_stored else -1)

    uploads = photo_uploader(workspace, "Or upload one", ("row", "set"))
    if "row" in st.query_params and not len(asked):
        st.info("That image is not among the model's test images, so another is shown.")
        navigate({"row": None, "set": None})
    if uploads and len(asked):
        panel("upload", tag("button.link", "Back to your photo", send={"row": None, "set": None}))
    if uploads and "row" not in st.query_params:
        return uploads[0], None
    return Photo(images.file(row), images.thumbnail(row), images.embeddings[row]), position


def _mistakes(workspace: Workspace) -> np.ndarray:
    model = load_model(workspace)
    return model.testers["deep-hicem"].unaided.labels != model.test_classes


def _choose_filter(workspace: Workspace) -> np.ndarray:
    """(test images,): which of them to offer."""
    model = load_model(workspace)
    wrong = _mistakes(workspace)
    filters = {"mistakes": f"Mistakes ({wrong.sum()})", "all": "All test images"}
    filters |= {str(number): title for number, title in enumerate(class_titles(workspace))}
    chosen = choice(
        "Choose a test image",
        filters,
        "show",
        menu=True,
        default="mistakes" if wrong.any() else "all",
        resets=("from",),
    )
    if chosen == "mistakes":
        return wrong
    if chosen == "all":
        return model.test_classes >= 0
    return model.test_classes == int(chosen)


def _draw_tiles(images: ImageSet, rows: list[int], chosen: int) -> None:
    start = number_in_url("from", len(rows)) or 0
    end = start + _PAGE
    tiles = [
        image_tile(images, row, 70, send={"row": row, "set": None}, chosen=row == chosen) for row in rows[start:end]
    ]
    more = tag("button.link", "More →", send={"from": end if end < len(rows) else None})
    panel("images", tag(".gallery", tiles), more if len(rows) > _PAGE else None)
