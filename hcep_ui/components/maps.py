"""A photo with heatmaps over it. Pointing at anything with a ``data-map`` shows the layer of that name."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import streamlit as st
from markupsafe import Markup
from PIL import Image

from hcep_core.figures.overlays import heat_layer, parts_layer
from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.heatmaps import NO_PATCHES, NO_PICTURE, known_patches
from hcep_core.tasks.photos import FAINT, Photo, cache_patches, is_available_offline
from hcep_core.tasks.types import Patches, Workspace
from hcep_ui.components import markup
from hcep_ui.components.markup import markdown, tag, with_classes
from hcep_ui.components.widgets import inline_progress

_HEIGHT = 320


class Layer(NamedTuple):
    """A heatmap with its caption, and the one to show if nothing in it stands out."""

    heat: np.ndarray
    caption: str
    if_empty: str


def where_seen(name: str, heat: np.ndarray) -> Layer:
    return Layer(heat, f"In the yellow outline: where it sees {name}.", f"No single region shows {name} clearly.")


def patches_for(workspace: Workspace, photo: Photo) -> Patches | None:
    """A photo's patches, if they need no model. Otherwise ``fetch_patches`` gets them after the page is drawn."""
    return known_patches(workspace, photo.embedding) if photo.picture else None


def fetch_patches(workspace: Workspace, photo: Photo) -> None:
    """Compute a photo's patches and draw the page again, or say why not. A download waits for a click."""
    if not photo.picture or not workspace.backbone:
        st.caption(NO_PICTURE)
        return
    hint = "The model is downloaded once, as for your first upload."
    if not is_available_offline(workspace.backbone) and not st.button("Download the model, and show where", help=hint):
        return
    compute_and_redraw(workspace, [photo])


def compute_and_redraw(workspace: Workspace, photos: Sequence[Photo]) -> None:
    """Compute some photos' patches and draw the page again. On a failure it says why."""
    try:
        with inline_progress() as progress:
            for done, photo in enumerate(photos):
                progress("Looking inside the images", done, len(photos))
                if not cache_patches(workspace, photo, progress):
                    st.caption(NO_PATCHES)
                    return
    except HcepError as error:
        st.caption(markdown(f"There is no map. {error}"))
        return
    st.rerun()


def photo_with_maps(photo: Photo, layers: Mapping[str, Layer], first: str | None, hint: str = "") -> Markup:
    """The layer named ``first`` shows while no other is pointed at; without one, the ``hint`` does."""
    if not photo.picture or not layers:
        return markup.photo(photo.picture, photo.name)
    width, height = Image.open(io.BytesIO(photo.picture)).size
    images = [tag("img", src=markup.source(photo.picture, 400), alt=photo.name)]
    captions = [tag("p", hint, data_layer="")]
    for name, layer in layers.items():
        images.append(tag("img", src=_source(heat_layer(layer.heat, (width, height))), alt="", data_layer=name))
        is_empty = np.abs(layer.heat).max() < FAINT
        captions.append(tag("p", layer.if_empty if is_empty else layer.caption, data_layer=name))
    size = f"aspect-ratio:{width}/{height};max-width:{_HEIGHT * width / height:.0f}px"
    legend = tag(".legend", captions, tag("p.quiet", photo.name))
    return tag(".maps", tag(".stack", images, style=size), legend, data_first=first or "")


def painted_photo(photo: Photo, parts: np.ndarray, colours: Mapping[int, str], names: list[str], chosen: int) -> Markup:
    """A photo with the ``parts`` (rows, columns) of its patches tinted. A click puts a patch's number in the URL."""
    width, height = Image.open(io.BytesIO(photo.picture or b"")).size
    sources = (markup.source(photo.picture or b"", 400), _source(parts_layer(parts, colours, (width, height))))
    cells = (
        tag(with_classes("button", chosen=cell == chosen), send={"at": cell}, title=name, tabindex=-1)
        for cell, name in enumerate(names)
    )
    grid = tag(".cells", cells, style=f"grid-template-columns:repeat({parts.shape[1]},1fr)")
    size = f"aspect-ratio:{width}/{height};max-width:{_HEIGHT * width / height:.0f}px"
    return tag(".stack", (tag("img", src=source, alt=photo.name) for source in sources), grid, style=size)


def _source(layer: Image.Image) -> str:
    buffer = io.BytesIO()
    layer.save(buffer, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
