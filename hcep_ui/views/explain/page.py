"""The Explain page, and the choice of its photo."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import plot_path
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.bundled import EXAMPLES, example_names
from hcep_core.store.results import scored_images
from hcep_core.tasks.embed.images import embed_one
from hcep_core.tasks.explain import ExplanationRecord, explain_embeddings, to_record
from hcep_core.tasks.heatmaps import Heatmaps
from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import By, ImageSet, Workspace
from hcep_ui.components.maps import Layer, fetch_patches, patches_for, photo_with_maps, where_seen
from hcep_ui.components.markup import Send, picture, tag, tile
from hcep_ui.components.uploads import photo_uploader, remove_photos
from hcep_ui.components.widgets import choice, download, inline_progress, navigate, number_in_url, panel, svg_download
from hcep_ui.views.explain.answer import Answer, describe_answer, draw_why_not, rival_in_url
from hcep_ui.views.explain.methods import chosen_beam, draw_comparison

# MERGED The Explain page: choosing the photo.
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


# MERGED The Explain page: the photo, with a map for each step and each rival.
def photo_of(answer: Answer, heatmaps: Heatmaps | None) -> Markup:
    if heatmaps is None or not answer.path:
        return photo_with_maps(answer.photo, {}, None)
    tree = answer.workspace.tree
    leaf = answer.path[-1]
    maps = zip(answer.path, heatmaps.of_nodes(answer.path), strict=True)
    layers = {str(node): where_seen(tree.names[node], heat) for node, heat in maps}
    first = str(leaf if answer.opened is None else answer.opened)

    rivals = [tree.index[other.leaf] for other in answer.explanation.alternatives]
    asked = rival_in_url(answer)
    if asked is not None and asked != leaf:
        rivals.append(asked)
        first = f"rival-{asked}"
    for rival in rivals:
        layers[f"rival-{rival}"] = Layer(
            heatmaps.between(leaf, rival),
            f"Yellow: more like {tree.names[leaf]}. Pink: more like {tree.names[rival]}.",
            f"No one place tells {tree.names[leaf]} from {tree.names[rival]}.",
        )
    return photo_with_maps(answer.photo, layers, first)


# MERGED The Explain page.
def draw(workspace: Workspace) -> None:
    left, right = st.columns([1, 1.7], gap="large")
    with left:
        top = st.container()
        uploads = upload_photos(workspace)
        photo = choose_photo(workspace, uploads)
        method = _choose_method(workspace)
    beam = chosen_beam(workspace)
    with top:
        with st.spinner("Preparing the method"):
            (explanation,) = explain_embeddings(workspace, photo.embedding[None], method, beam)
        answer = Answer(workspace, photo, explanation, method)
        patches = patches_for(workspace, photo)
        heatmaps = Heatmaps(workspace, patches) if patches else None
        panel("photo", photo_of(answer, heatmaps))
    with right:
        panel("path", describe_answer(answer))
        draw_why_not(answer)
        is_upload = any(upload is photo for upload in uploads)
        records = partial(_records, workspace, uploads if is_upload else [photo, *uploads], method, beam)
        with st.container(horizontal=True):
            download("JSON", "explanations.json", records)
            download("CSV", "explanations.csv", lambda: _step_rows(records()))
            svg_download("path", partial(plot_path, explanation))
    draw_comparison(workspace, photo)
    if heatmaps is None:
        with top:
            fetch_patches(workspace, photo)


def _choose_method(workspace: Workspace) -> str:
    methods = {method: method for method in workspace.method_comparison.methods}
    with st.expander("Settings", expanded="method" in st.query_params):
        method = choice("Method", methods, "method", menu=True, default=DEFAULT_METHOD)
        st.caption(f"The method chooses the steps. Their probabilities always come from {DEFAULT_METHOD}.")
    return method


def _records(workspace: Workspace, photos: list[Photo], method: str, beam: int) -> list[ExplanationRecord]:
    explanations = explain_embeddings(workspace, np.stack([photo.embedding for photo in photos]), method, beam)
    return [to_record(photo.name, explanation) for photo, explanation in zip(photos, explanations, strict=True)]


def _step_rows(records: list[ExplanationRecord]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for record in records:
        answer = {key: value for key, value in record.items() if key not in ("path", "alternatives")}
        rows += [{**answer, "step": number, **step} for number, step in enumerate(record["path"], 1)] or [answer]
    return rows
