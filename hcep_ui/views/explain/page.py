"""The Explain page: the choice of a photo, its heatmaps, and the same photo by the paper's methods."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import plot_path
from hcep_core.tasks.embed.images import embed_one
from hcep_core.tasks.explain import (
    Answer,
    ExplanationRecord,
    example_photos,
    explain_embeddings,
    papers_answers,
    to_record,
)
from hcep_core.tasks.heatmaps import Heatmaps
from hcep_core.tasks.held_out import scored_images
from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import DEFAULT_METHOD, LabelledBy, Workspace
from hcep_ui.components.maps import Layer, fetch_patches, patches_for, photo_with_maps, where_seen
from hcep_ui.components.markup import Send, join, picture, table, tag, tile
from hcep_ui.components.uploads import photo_uploader, remove_photos
from hcep_ui.components.widgets import (
    choice,
    download,
    in_its_photo,
    inline_progress,
    navigate,
    number_in_url,
    panel,
    slider,
    svg_download,
    value_in_url,
)
from hcep_ui.views.explain.answer import atom_tree, describe_answer, draw_why_not, rival_in_url, step_in_url
from hcep_ui.views.explain.own_model import draw_own_model
from hcep_ui.views.explain.parts import ALL_CARRIERS, tell_by_parts

_NO_CHOICE = dict.fromkeys(("example", "row", "test", "upload", "node", "rival"))
"""Clears the items of the URL that belong to one photo."""
_TILE_PIXELS = 76
_BEAMS = (1, 2, 4, 8, 16, 32, 64)
_MOST_NAMED = 2

_Item = tuple[str, int | str]
"""The item of the URL that chooses a photo, as ``("row", 7)``."""


def draw(workspace: Workspace) -> None:
    left, right = st.columns([1, 1.7], gap="large")
    with left:
        top = st.container()
        uploads = photo_uploader(workspace, "Your own photos", list(_NO_CHOICE), several=True)
        photo = _choose_photo(workspace, uploads)
        method = _choose_method(workspace)
    # The beam's slider is drawn further down, so its value is read from the URL.
    beam = value_in_url("beam", _BEAMS) or workspace.pursuit.default_beam
    with top:
        with st.spinner("Preparing the method"):
            answer = Answer(workspace, photo.embedding, method, beam)
        patches = patches_for(workspace, photo)
        layers, first = _heatmap_layers(answer, Heatmaps(workspace, patches)) if patches and answer.path else ({}, None)
        told = tell_by_parts(answer, photo, patches) if patches else None
        if told and told.layers:
            layers |= told.layers
            first = ALL_CARRIERS
        panel(
            "photo",
            photo_with_maps(photo, layers, first),
            None if photo.row is None else in_its_photo(workspace, photo.row),
        )
    with right:
        panel("path", describe_answer(answer))
        own_model = st.container()
        if told:
            panel("told", told.text)
        draw_why_not(answer)
        is_upload = any(upload is photo for upload in uploads)
        records = partial(_records, workspace, uploads if is_upload else [photo, *uploads], method, beam)
        with st.container(horizontal=True):
            download("JSON", "explanations.json", records)
            download("CSV", "explanations.csv", lambda: _step_rows(records()))
            svg_download("path", partial(plot_path, answer.explanation))
    _draw_papers_methods(workspace, photo)
    if patches is None:  # last, as it may have to load the model
        with top:
            fetch_patches(workspace, photo)
    with own_model:
        draw_own_model(workspace, photo, patches)


def _choose_photo(workspace: Workspace, uploads: list[Photo]) -> Photo:
    """Draw the tiles, and return the photo that the URL names, or else the newest upload, or else the first."""
    tiles: dict[_Item, Markup] = {}
    for number, upload in enumerate(uploads):
        tiles["upload", number] = picture(upload.picture, _TILE_PIXELS, upload.name)
    if workspace.manifest["n_images"]:
        for row in workspace.remember("examples", partial(sample_rows, workspace.images)):
            tiles["row", row] = picture(workspace.images.thumbnail(row), _TILE_PIXELS, workspace.images.file(row))
    else:
        for name, data in example_photos().items():
            tiles["example", name] = picture(data, _TILE_PIXELS, name)
    default = ("upload", len(uploads) - 1) if uploads else next(iter(tiles))
    chosen = _item_in_url(workspace, len(uploads)) or default

    def clicked(sent: Send) -> None:
        if "remove" in sent:
            remove_photos()
        navigate(_NO_CHOICE if "remove" in sent else sent)

    buttons = (
        tile(image, _TILE_PIXELS, send=_NO_CHOICE | dict([item]), chosen=item == chosen)
        for item, image in tiles.items()
    )
    remove = tag("button.link", "Remove my photos", send={"remove": 1}) if uploads else None
    panel("examples", tag("p.quiet", "Or click an example. ", remove), tag(".gallery", buttons), on_click=clicked)
    return _load_photo(workspace, uploads, *chosen)


def _item_in_url(workspace: Workspace, n_uploads: int) -> _Item | None:
    counts = {"upload": n_uploads, "row": workspace.manifest["n_images"]}
    if "test" in st.query_params:
        counts["test"] = len(scored_images(workspace)[0])
    for key, count in counts.items():
        if (number := number_in_url(key, count)) is not None:
            return key, number
    name = value_in_url("example", example_photos())
    return ("example", name) if name else None


def _load_photo(workspace: Workspace, uploads: list[Photo], key: str, value: Any) -> Photo:
    if key == "upload":
        return uploads[value]
    if key == "example":
        data = example_photos()[value]
        with inline_progress() as progress:
            return Photo(value, data, workspace.remember(value, lambda: embed_one(workspace, data, progress)))
    images = workspace.images if key == "row" else scored_images(workspace)[0]
    target = images.targets(workspace.tree)[value]
    label = f"labelled {workspace.tree.names[workspace.tree.leaves[target]]}" if target >= 0 else "no label"
    if images is workspace.images and workspace.labelling.by[value] == LabelledBy.MACHINE:
        label += " by the machine"
    row = value if images is workspace.images else None
    return Photo(f"{images.file(value)} ({label})", images.thumbnail(value), images.embeddings[value], row)


def _choose_method(workspace: Workspace) -> str:
    methods = {method: method for method in workspace.method_comparison.methods}
    with st.expander("Settings", expanded="method" in st.query_params):
        method = choice("Method", methods, "method", menu=True, default=DEFAULT_METHOD)
        st.caption(f"The method chooses the steps. Their probabilities always come from '{DEFAULT_METHOD}'.")
    return method


def _heatmap_layers(answer: Answer, heatmaps: Heatmaps) -> tuple[dict[str, Layer], str]:
    """A layer for each step and each rival class, and the name of the one to show first."""
    names = answer.tree.names
    leaf = answer.path[-1]
    maps = zip(answer.path, heatmaps.of_nodes(answer.path), strict=True)
    layers = {str(node): where_seen(names[node], heat) for node, heat in maps}
    opened = step_in_url(answer)
    first = str(leaf if opened is None else opened)

    rivals = [answer.tree.index[other.leaf] for other in answer.explanation.alternatives]
    asked = rival_in_url(answer)
    if asked is not None and asked != leaf:
        rivals.append(asked)
        first = f"rival-{asked}"
    for rival in rivals:
        layers[f"rival-{rival}"] = Layer(
            heatmaps.between(leaf, rival),
            f"Yellow: more like {names[leaf]}. Pink: more like {names[rival]}.",
            f"No one place tells {names[leaf]} from {names[rival]}.",
        )
    return layers, first


def _records(workspace: Workspace, photos: list[Photo], method: str, beam: int) -> list[ExplanationRecord]:
    """As ``hcep explain --json`` prints them."""
    explanations = explain_embeddings(workspace, np.stack([photo.embedding for photo in photos]), method, beam)
    return [to_record(photo.name, explanation) for photo, explanation in zip(photos, explanations, strict=True)]


def _step_rows(records: list[ExplanationRecord]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for record in records:
        answer = {key: value for key, value in record.items() if key not in ("path", "alternatives")}
        rows += [{**answer, "step": number, **step} for number, step in enumerate(record["path"], 1)] or [answer]
    return rows


def _draw_papers_methods(workspace: Workspace, photo: Photo) -> None:
    """The paper's Figure 1."""
    st.subheader("The same photo by the paper's methods", anchor=False, divider="gray")
    st.caption(
        "Each node has a vector, its atom. Orthogonal matching pursuit (OMP) picks atoms that fit the embedding."
    )
    if workspace.pursuit.fit.whitening is None:
        st.caption("The paper's methods are made for prototypes from images, and do badly on these, from class names.")
    beam = slider("Beam width of Hierarchical OMP", _BEAMS, "beam", workspace.pursuit.default_beam, width=260)
    default, hierarchical, flat = papers_answers(workspace, photo.embedding, beam)

    first, second, third = st.columns([1, 1.6, 1.2], gap="medium")
    with first:
        panel("exact", tag("h4", "Default: every path scored"), atom_tree(default, default.path))
    with second:
        search = join(tag("h4", "Its search, best first"), tag(".quiet", _search_table(default, beam)))
        panel("beam", tag("h4", "Hierarchical OMP"), _against_default(hierarchical, default), search)
    with third:
        panel("omp", tag("h4", "Flat OMP"), _against_default(flat, default))


def _against_default(answer: Answer, default: Answer) -> Markup:
    atoms = set(answer.atoms)
    said = join("It says ", tag("b", answer.explanation.label), ".") if answer.path else "It has no answer."
    agreement = f"{len(atoms.intersection(default.path))} of its {len(atoms)} atoms are on the default's path (●)."
    return join(tag("p", said), tag("p.quiet", agreement), atom_tree(answer, default.path))


def _search_table(default: Answer, beam: int) -> Markup:
    """A pruned node on the default's path comes first, and is marked."""
    names = default.tree.names
    rows = []
    for number, step in enumerate(default.beam_search(beam), 1):
        kept = [names[node] for node in step.kept]
        pruned = [f"● {names[node]}" for node in step.pruned if node in default.path]
        pruned += [names[node] for node in step.pruned if node not in default.path]
        rows.append({"step": number, "kept": _shorten(kept), "pruned": _shorten(pruned), "residual": step.residual})
    return table(rows)


def _shorten(names: list[str]) -> str:
    more = f" +{len(names) - _MOST_NAMED}" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more or "–"
