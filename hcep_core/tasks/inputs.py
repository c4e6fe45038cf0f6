"""Embeddings of what a user brings to a workspace: photos, the examples, or an embeddings file."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.cache import content_key
from hcep_core.backbones.embedding import embed_batches
from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, load_backbone
from hcep_core.datasets.readers.embeddings_file import EmbeddingsFile, open_embeddings
from hcep_core.errors import HcepError
from hcep_core.locations import ASSETS
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape
from hcep_core.store.workspace import Workspace

EXAMPLES = ASSETS / "examples"


@cache
def example_names() -> list[str]:
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        return stored["files"].tolist()


@cache
def _example_embeddings() -> dict[str, np.ndarray]:
    """By content, so that the example photos need no model, however they are given."""
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        keys = [content_key((EXAMPLES / file).read_bytes()) for file in example_names()]
        return dict(zip(keys, stored["embeddings"], strict=True))


def embed_one(
    workspace: Workspace, data: bytes, progress: Progress = silent, decoded: Image.Image | None = None
) -> np.ndarray:
    """The embedding (d,) of an image's bytes, ``decoded`` already or not. A bad one is refused before a model loads."""
    if workspace.backbone == DEFAULT_BACKBONE and (key := content_key(data)) in _example_embeddings():
        return _example_embeddings()[key]
    image = decoded or decode_image(data)
    return load_backbone(workspace.require_backbone(), workspace.device, progress).embed_images([image])[0]


def check_same_backbone(workspace: Workspace, backbone: str | None, source: str) -> None:
    if backbone in PRESETS and workspace.backbone and backbone != workspace.backbone:
        raise HcepError(
            f"'{source}' was embedded by {backbone}, but '{workspace.name}' uses {workspace.backbone}. Embed it again."
        )


def open_matching(workspace: Workspace, path: Path) -> EmbeddingsFile:
    found = open_embeddings(path)
    check_same_backbone(workspace, found.backbone, path.name)
    check_shape(found.embeddings, workspace.pursuit.width)
    return found


def embed_files(workspace: Workspace, readers: Sequence[Any], progress: Progress) -> Iterator[np.ndarray | str]:
    """Each image's embedding, or why it has none. Few go one by one, as examples and bad files need no model."""
    if len(readers) > 8:
        backbone = load_backbone(workspace.require_backbone(), workspace.device, progress)
        for batch in embed_batches(backbone, lambda n: readers[n](), range(len(readers))):
            progress("Embedding images", max(item[0] for item in batch) + 1, len(readers))
            yield from (item[2] if item[1] is None else item[1] for item in sorted(batch, key=lambda item: item[0]))
        return
    for read in readers:
        try:
            yield embed_one(workspace, read(), progress)
        except ImageError as error:
            yield str(error)
