"""Embeddings of what a user brings to a workspace: photos, the examples, or an embeddings file."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.cache import content_key
from hcep_core.backbones.choosing import load_encoder
from hcep_core.backbones.images import ImageError, decode_image, read_image_file
from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS
from hcep_core.datasets.readers.embeddings_file import EmbeddingsFile, open_embeddings
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape
from hcep_core.store.examples import example_embeddings
from hcep_core.store.workspace import Workspace


def encoder_of(workspace: Workspace, precision: str | None, progress: Progress) -> Backbone:
    return load_encoder(workspace.require_backbone(), workspace.device, precision, progress)


def embed_one(
    workspace: Workspace,
    data: bytes,
    progress: Progress = silent,
    decoded: Image.Image | None = None,
    precision: str | None = None,
) -> np.ndarray:
    """The embedding (d,) of an image's bytes, ``decoded`` already or not. A bad one is refused before a model loads."""
    key = content_key(data)
    if workspace.backbone == DEFAULT_BACKBONE and key in example_embeddings():
        return example_embeddings()[key]
    image = decoded or decode_image(data, workspace.preprocessing)
    return encoder_of(workspace, precision, progress).embed_images([image], workspace.preprocessing.crop)[0]


def check_same_backbone(workspace: Workspace, backbone: str | None, source: str) -> None:
    if backbone in PRESETS and workspace.backbone and backbone != workspace.backbone:
        raise HcepError(
            f"'{source}' was embedded by {backbone}, but '{workspace.name}' uses {workspace.backbone}. Embed it again."
        )


def is_embeddings_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") and path.is_file()


def open_matching(workspace: Workspace, path: Path) -> EmbeddingsFile:
    found = open_embeddings(path)
    check_same_backbone(workspace, found.backbone, path.name)
    check_shape(found.embeddings, workspace.width)
    return found


def embedding_of(workspace: Workspace, image: Any, row: int, progress: Progress) -> np.ndarray:
    """Of an image file, a ``row`` of an ``.npz``, or a stored image by its name. An embedding is its own."""
    if not isinstance(image, str | Path):
        return np.asarray(image).ravel()
    path = Path(image).expanduser()
    if not path.is_file() and (stored := workspace.images.find(str(image))) >= 0:
        return workspace.images.embeddings[stored]
    if is_embeddings_file(path):
        embeddings = open_matching(workspace, path).embeddings
        if not 0 <= row < len(embeddings):
            raise HcepError(f"'{path.name}' has rows 0 to {len(embeddings) - 1}, and no row {row}. Choose one of them.")
        return embeddings[row]
    try:
        return embed_one(workspace, read_image_file(path), progress)
    except ImageError as error:
        raise HcepError(f"'{image}' cannot be used: {error}. Give an image, or an .npz.") from error
