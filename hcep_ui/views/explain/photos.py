"""The Explain page: choosing the photo."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import streamlit as st
from markupsafe import Markup

from hcep_core.store.examples import EXAMPLES, example_names
from hcep_core.store.images import ImageSet
from hcep_core.store.labelling import By
from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.browsing import sample_rows
from hcep_core.tasks.inputs import embed_one
from hcep_ui.components.markup import Send, picture, tag, tile
from hcep_ui.components.uploads import Photo, photo_uploader, remove_photos
from hcep_ui.components.widgets import inline_progress, navigate, number_in_url, panel

_NO_CHOICE = dict.fromkeys(("example", "row", "test", "upload", "node", "rival"))
_TILE = 76


@dataclass(frozen=True)
class _Option:
    """A photo that can be chosen, and the item of the URL that chooses it."""

    item: dict[str, int | str]
    name: str
    picture: bytes | None
    load: Callable[[], Photo]


def upload_photos(workspace: Workspace) -> list[Photo]:
    return photo_uploader(workspace, "Your own photos", list(_NO_CHOICE), several=True)


def choose_photo(workspace: Workspace, uploads: list[Photo]) -> Photo:
    """Draw the tiles, and return the photo that the URL names, or else the newest upload, or else the first."""
    uploaded = [_uploaded(photo, number) for number, photo in enumerate(uploads)]
    samples = _samples(workspace)
    default = uploaded[-1] if uploaded else samples[0]
    chosen = _option_in_url(workspace, uploaded) or default
    tiles = (_tile(option, chosen) for option in uploaded + samples)
    forget = tag("button.link", "Remove my photos", send={"remove": 1}) if uploads else None
    panel("examples", tag("p.quiet", "Or click an example. ", forget), tag(".gallery", tiles), on_click=_clicked)
    return chosen.load()


def _clicked(sent: Send) -> None:
    if "remove" in sent:
        remove_photos()
    navigate(_NO_CHOICE if "remove" in sent else sent)


def _tile(option: _Option, chosen: _Option) -> Markup:
    image = picture(option.picture, _TILE, option.name)
    return tile(image, _TILE, send=_NO_CHOICE | option.item, chosen=option.item == chosen.item)


def _samples(workspace: Workspace) -> list[_Option]:
    if not workspace.manifest["n_images"]:
        return [_bundled(workspace, name) for name in example_names()]
    rows = workspace.remember("examples", partial(sample_rows, workspace.images))
    return [_stored(workspace, workspace.images, "row", row) for row in rows]


def _option_in_url(workspace: Workspace, uploaded: list[_Option]) -> _Option | None:
    number = number_in_url("upload", len(uploaded))
    if number is not None:
        return uploaded[number]
    row = number_in_url("row", workspace.manifest["n_images"])
    if row is not None:
        return _stored(workspace, workspace.images, "row", row)
    if "test" in st.query_params:
        images, _ = scored_images(workspace)
        row = number_in_url("test", len(images))
        if row is not None:
            return _stored(workspace, images, "test", row)
    name = st.query_params.get("example", "")
    return _bundled(workspace, name) if name in example_names() else None


def _uploaded(photo: Photo, number: int) -> _Option:
    return _Option({"upload": number}, photo.name, photo.picture, lambda: photo)


def _bundled(workspace: Workspace, name: str) -> _Option:
    data = (EXAMPLES / name).read_bytes()

    def load() -> Photo:
        with inline_progress() as progress:
            embedding = workspace.remember(name, lambda: embed_one(workspace, data, progress))
        return Photo(name, data, embedding)

    return _Option({"example": name}, name, data, load)


def _stored(workspace: Workspace, images: ImageSet, key: str, row: int) -> _Option:
    name = images.file(row)
    thumbnail = images.thumbnail(row)

    def load() -> Photo:
        target = images.targets(workspace.tree)[row]
        label = f"labelled {workspace.tree.names[workspace.tree.leaves[target]]}" if target >= 0 else "no label"
        if images is workspace.images and workspace.labelling.by[row] == By.MACHINE:
            label += " by the machine"
        return Photo(f"{name} ({label})", thumbnail, images.embeddings[row])

    return _Option({key: row}, name, thumbnail, load)
