"""Finding a workspace's images by a phrase or by an example."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.backbones.embedding import embed_texts
from hcep_core.datasets.listings import has_image_suffix
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape, unit_rows
from hcep_core.store.images import blocks_of
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tables import clean
from hcep_core.tasks.inputs import embedding_of

_LONGEST_PATH = 255


class Match(TypedDict):
    row: int
    file: str
    score: float
    """The cosine with the query. A phrase's are far lower than an image's, so compare them only with each other."""


def find_images(
    workspace: str,
    query: str | Path | np.ndarray,
    *,
    top: int = 20,
    device: str | None = None,
    progress: Progress = silent,
) -> list[Match]:
    """The images most like a phrase, an image file, a stored image's name or an embedding, as ``hcep find`` gives."""
    if top < 1:
        raise HcepError("The number of images to find must be at least 1.")
    opened = read_workspace(workspace, device)
    opened.require_images()
    if isinstance(query, str) and not _names_an_image(opened, query):
        return most_like(opened, phrase_embedding(opened, query, progress), top)
    return most_like(opened, embedding_of(opened, query, 0, progress), top)


def _names_an_image(workspace: Workspace, text: str) -> bool:
    if has_image_suffix(text) or workspace.images.find(text) >= 0:
        return True
    return len(text.encode()) <= _LONGEST_PATH and Path(text).is_file()


def phrase_embedding(workspace: Workspace, phrase: str, progress: Progress = silent) -> np.ndarray:
    phrase = clean(phrase)
    if not phrase:
        raise HcepError("The phrase is blank. Type what to look for.")
    backbone = workspace.require_text("look for a phrase")
    return embed_texts(backbone, [phrase, f"a photo of {phrase}."], workspace.device, progress).mean(0)


def most_like(workspace: Workspace, embedding: np.ndarray, top: int, among: np.ndarray | None = None) -> list[Match]:
    """``among`` (n,) marks the images to look at. Dropped ones never are."""
    images = workspace.images
    query = unit_rows(check_shape(embedding[None], workspace.width))[0]
    is_offered = ~workspace.labelling.dropped
    rows = np.flatnonzero(is_offered if among is None else is_offered & among)
    if not len(rows):
        return []
    scores = np.concatenate([unit_rows(block) @ query for block, _ in blocks_of(images.embeddings, rows)])
    best = np.argsort(-scores, kind="stable")[:top]
    return [Match(row=int(rows[n]), file=images.file(rows[n]), score=float(scores[n])) for n in best]
