"""The Explain page."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.datasets.dataset import TEST
from hcep_core.figures.path import plot_path
from hcep_core.pursuit.explanation import Explanation
from hcep_core.store.examples import EXAMPLES, example_names
from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.explaining import ExplanationRecord, explain_embeddings, to_record
from hcep_core.tasks.inputs import embed_one
from hcep_core.tasks.phrases import step_words
from hcep_ui.components import markup
from hcep_ui.components.markup import bars, join, percent, picture, tag, tile
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.uploads import Photo, embed_uploads
from hcep_ui.components.widgets import download, image_tile, inline_progress, navigate, number_in_url, panel
from hcep_ui.figures.trees import path_tree
from hcep_ui.views.explain.rivals import draw_comparison

_NO_CHOICE = dict.fromkeys(("example", "row", "test", "upload", "node"))
_TILE = 76


def draw(workspace: Workspace) -> None:
    left, right = st.columns([1, 2.2], gap="large")
    with left:
        top = st.container()
        files = st.file_uploader(
            "Your own photos", accept_multiple_files=True, max_upload_size=1024, on_change=lambda: navigate(_NO_CHOICE)
        )
        uploads = embed_uploads(workspace, files)
        photo = _choose_photo(workspace, uploads)
    explanation = explain_embeddings(workspace, photo.embedding[None])[0]
    with top:
        panel("photo", markup.photo(photo.picture, photo.name))
    with right:
        panel("path", _verdict(explanation), _path(workspace, photo, explanation), _runners_up(explanation))
        with st.container(horizontal=True):
            download("JSON", "explanations.json", partial(_records, workspace, uploads or [photo]))
            download("CSV", "explanations.csv", lambda: _step_rows(_records(workspace, uploads or [photo])))
            svg_download("path", partial(plot_path, explanation))
    draw_comparison(workspace, photo, explanation)


def _sample_rows(workspace: Workspace) -> list[int]:
    rows = np.flatnonzero(workspace.images.split == TEST)
    return np.random.default_rng(0).permutation(rows if len(rows) else len(workspace.images))[:6].tolist()


def _choose_photo(workspace: Workspace, uploads: list[Photo]) -> Photo:
    """Draw the tiles, and return the photo that the URL names, or else the newest upload, or else the first."""
    count = workspace.manifest["n_images"]
    offered: list[tuple[str, Any]] = [("upload", n) for n in range(len(uploads))]
    if count:
        offered += [("row", row) for row in workspace.remember("examples", partial(_sample_rows, workspace))]
    else:
        offered += [("example", name) for name in example_names()]
    asked: dict[str, Any] = {
        "upload": number_in_url("upload", len(uploads)),
        "row": number_in_url("row", count),
        "test": number_in_url("test", len(scored_images(workspace)[0])) if "test" in st.query_params else None,
        "example": next((name for name in example_names() if name == st.query_params.get("example")), None),
    }
    chosen = next(((k, v) for k, v in asked.items() if v is not None), offered[max(len(uploads) - 1, 0)])

    def button(kind: str, value: Any) -> Markup:
        options: dict[str, Any] = {"send": _NO_CHOICE | {kind: value}, "chosen": (kind, value) == chosen}
        if kind == "row":
            return image_tile(workspace.images, value, _TILE, **options)
        data, name = (
            (uploads[value].picture, uploads[value].name)
            if kind == "upload"
            else ((EXAMPLES / value).read_bytes(), value)
        )
        return tile(picture(data, _TILE, name), _TILE, **options)

    panel("examples", tag("p.quiet", "Or click an example"), tag(".gallery", (button(*option) for option in offered)))
    kind, value = chosen
    if kind == "upload":
        return uploads[value]
    if kind == "example":
        with inline_progress() as progress:
            data = (EXAMPLES / value).read_bytes()
            return Photo(value, data, workspace.remember(value, lambda: embed_one(workspace, data, progress)))
    images = workspace.images if kind == "row" else scored_images(workspace)[0]
    truth = workspace.tree.names[workspace.tree.leaves_of([images.tree.classes[images.labels[value]]])[0]]
    return Photo(f"{images.file(value)} (labelled {truth})", images.thumbnail(value), images.embeddings[value])


def _verdict(explanation: Explanation) -> Markup:
    steps, sure, guess = (
        explanation.steps,
        explanation.sure_steps,
        (tag("b", explanation.label), f" ({percent(explanation.confidence)})"),
    )
    if explanation.unfamiliar:
        return tag(
            "p.lead",
            tag("b.bad", "This resembles nothing in the tree. "),
            "The nearest path, to ",
            guess[0],
            ", means little.",
        )
    if sure == len(steps):
        return tag("p.lead", "This is ", guess, ".")
    if sure:
        known = steps[sure - 1]
        return tag(
            "p.lead",
            "This is ",
            tag("b", known.name),
            f" ({percent(known.probability)}); which kind is unclear. ",
            "The best guess is ",
            guess,
            ".",
        )
    return tag("p.lead", "Even the top level is unclear. The best guess is ", guess, ".")


def _path(workspace: Workspace, photo: Photo, explanation: Explanation) -> Markup:
    tree = workspace.tree
    chances = tree.sum_up(workspace.pursuit.leaf_probabilities(photo.embedding[None])[0])
    opened = {}
    if (node := tree.index.get(st.query_params.get("node", ""))) is not None:
        family = sorted(tree.children(tree.parents[node]), key=lambda n: -chances[n])
        total = max(chances[family].sum(), 1e-300)
        opened[node] = tag(
            ".card",
            tag("p", tree.nodes[node].definition),
            markup.words(step_words(workspace, node)),
            tag("h4", "Against its rivals"),
            bars((tree.names[n], min(chances[n] / total, 1.0)) for n in family[:6]),
            tag("button.link", "Open in the hierarchy", send={"page": "Hierarchy", "node": tree.ids[node]}),
        )
    return path_tree(tree, explanation, chances.clip(max=1), partial(step_words, workspace), opened)


def _runners_up(explanation: Explanation) -> Markup:
    def line(label: str, shared: int) -> Markup:
        return join(
            label,
            tag(
                "span.quiet",
                f" · parts after {explanation.steps[shared - 1].name}" if shared else " · parts at the top",
            ),
        )

    others = ((line(other.label, other.shared_steps), other.probability) for other in explanation.alternatives)
    return tag("", tag("h4", "Runner-up paths"), bars(others, muted=True), style="margin-top:10px")


def _records(workspace: Workspace, photos: list[Photo]) -> list[ExplanationRecord]:
    explanations = explain_embeddings(workspace, np.stack([photo.embedding for photo in photos]))
    return [to_record(photo.name, explanation) for photo, explanation in zip(photos, explanations, strict=True)]


def _step_rows(records: list[ExplanationRecord]) -> list[dict[str, Any]]:
    return [
        {key: record[key] for key in ("file", "label", "confidence")} | {"step": number, **step}
        for record in records
        for number, step in enumerate(record["path"], 1)
    ]
