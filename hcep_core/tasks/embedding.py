"""Embedding images that belong to no dataset."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.batches import FailedImage, embed_batches
from hcep_core.backbones.choosing import load_encoder
from hcep_core.backbones.images import ImageError, Preprocessing, read_image_file
from hcep_core.backbones.opened import encode_as_found
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.backbones.survey import survey_images
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.inputs import embed_one, encoder_of

Source = Callable[[], bytes]
_ONE_BY_ONE = 8


def _embed_many(
    backbone: Backbone, sources: Sequence[Source], preprocessing: Preprocessing, progress: Progress
) -> list[np.ndarray | str]:
    found: dict[int, np.ndarray | str] = {}
    for batch in embed_batches(backbone, lambda number: sources[number](), range(len(sources)), preprocessing):
        for item in batch:
            found[item.number] = item.reason if isinstance(item, FailedImage) else item.vector
        progress("Embedding images", len(found), len(sources))
    return [found[number] for number in range(len(sources))]


def embed_files(
    workspace: Workspace, sources: Sequence[Source], precision: str | None, progress: Progress
) -> list[np.ndarray | str]:
    """Each image's embedding, or why it has none. Few go one by one, as examples and bad files need no model."""
    if len(sources) > _ONE_BY_ONE:
        return _embed_many(encoder_of(workspace, precision, progress), sources, workspace.preprocessing, progress)
    found: list[np.ndarray | str] = []
    for read in sources:
        try:
            found.append(embed_one(workspace, read(), progress, precision=precision))
        except ImageError as error:
            found.append(str(error))
    return found


def _source_of(image: str | Path | Image.Image) -> Source:
    if isinstance(image, Image.Image):
        return partial(encode_as_found, image)
    if isinstance(image, str | Path):
        return partial(read_image_file, Path(image).expanduser())
    raise HcepError(f"An image must be a file's path or a PIL image, not {type(image).__name__}.")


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
