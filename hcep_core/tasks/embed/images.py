"""Embedding what a user brings to a workspace: photos, the examples, or an embeddings file."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.batches import embed_batches, survey_images
from hcep_core.backbones.images import (
    ImageError,
    Preprocessing,
    content_key,
    decode_image,
    encode_as_found,
    read_image_file,
)
from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, load_encoder
from hcep_core.datasets.readers.embeddings_file import EmbeddingsFile, open_embeddings
from hcep_core.linalg.vectors import check_shape, unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.bundled import example_embeddings
from hcep_core.store.workspace import Workspace, read_workspace

Source = Callable[[], bytes]
"""Gives an image's bytes, or raises ``ImageError``."""
_ONE_BY_ONE = 8


def embed_images(
    images: Iterable[str | Path | Image.Image],
    *,
    backbone: str = DEFAULT_BACKBONE,
    workspace: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress = silent,
) -> np.ndarray:
    """Embeddings (n, d) of image files or PIL images, in order, as a workspace stores them: not normalised.

    With a ``workspace``, its backbone and preprocessing are used. Without, deep images share a window of their own.
    """
    given = [images] if isinstance(images, str | Path | Image.Image) else list(images)
    if not given:
        raise HcepError("There are no images to embed. Give at least one.")
    sources = [_source_of(image) for image in given]
    if workspace is None:
        preprocessing = Preprocessing(survey_images(lambda number: sources[number](), len(sources)).windows())
    else:
        opened = read_workspace(workspace, device)
        backbone = opened.require_backbone()
        preprocessing = opened.preprocessing
    found = _embed_many(load_encoder(backbone, device, precision, progress), sources, preprocessing, progress)
    for number, (image, value) in enumerate(zip(given, found, strict=True)):
        if isinstance(value, str):
            name = f"Image {number}" if isinstance(image, Image.Image) else f"'{image}'"
            raise HcepError(f"{name} cannot be embedded: {value}. Leave it out.")
    return np.stack(found)


def embed_files(
    workspace: Workspace, sources: Sequence[Source], precision: str | None, progress: Progress
) -> list[np.ndarray | str]:
    """Each image's embedding, or why it has none. Few go one by one, as examples and bad files need no model."""
    if len(sources) > _ONE_BY_ONE:
        return _embed_many(encoder_of(workspace, precision, progress), sources, workspace.preprocessing, progress)
    found: list[np.ndarray | str] = []
    for read in sources:
        try:
            found.append(embed_one(workspace, read(), progress, precision))
        except ImageError as error:
            found.append(str(error))
    return found


def encoder_of(workspace: Workspace, precision: str | None, progress: Progress) -> Backbone:
    return load_encoder(workspace.require_backbone(), workspace.device, precision, progress)


def embed_one(
    workspace: Workspace, data: bytes, progress: Progress = silent, precision: str | None = None
) -> np.ndarray:
    """The embedding (d,) of an image's bytes. A bad one is refused before a model loads."""
    key = content_key(data)
    if workspace.backbone == DEFAULT_BACKBONE and key in example_embeddings():
        return example_embeddings()[key]
    image = decode_image(data, workspace.preprocessing)
    return encoder_of(workspace, precision, progress).embed_images([image], workspace.preprocessing.crop)[0]


def check_matching(workspace: Workspace, embeddings: np.ndarray, backbone: str | None, source: str) -> None:
    """Refuse ready embeddings whose backbone or width is not the workspace's."""
    if backbone in PRESETS and workspace.backbone and backbone != workspace.backbone:
        raise HcepError(
            f"'{source}' was embedded by {backbone}, but '{workspace.name}' uses {workspace.backbone}. Embed it again."
        )
    check_shape(embeddings, workspace.width)


def is_embeddings_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") and path.is_file()


def open_matching(workspace: Workspace, path: Path) -> EmbeddingsFile:
    """An embeddings file, provided that its backbone and width are the workspace's."""
    found = open_embeddings(path)
    check_matching(workspace, found.embeddings, found.backbone, path.name)
    return found


def embedding_of(workspace: Workspace, image: Any, row: int, progress: Progress) -> np.ndarray:
    """The embedding of an image file, a ``row`` of an ``.npz`` or a stored image by name. An array is returned flat."""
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


def unit_query(workspace: Workspace, embedding: np.ndarray) -> np.ndarray:
    """One embedding (d,) at unit length, provided that it is as wide as the workspace's."""
    return unit_rows(check_shape(embedding[None], workspace.width))[0]


def _source_of(image: str | Path | Image.Image) -> Source:
    if isinstance(image, Image.Image):
        return partial(encode_as_found, image)
    if isinstance(image, str | Path):
        return partial(read_image_file, Path(image).expanduser())
    raise HcepError(f"An image must be a file's path or a PIL image, not {type(image).__name__}.")


def _embed_many(
    backbone: Backbone, sources: Sequence[Source], preprocessing: Preprocessing, progress: Progress
) -> list[np.ndarray | str]:
    found: list[np.ndarray | str] = []
    for batch in embed_batches(backbone, lambda number: sources[number](), range(len(sources)), preprocessing):
        found += [str(item) if isinstance(item, ImageError) else item.vector for item in batch.values()]
        progress("Embedding images", len(found), len(sources))
    return found
