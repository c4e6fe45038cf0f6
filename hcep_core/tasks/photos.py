"""One photo on a page, uploaded or stored: its embedding, and the patch vectors that its heatmaps need."""

from dataclasses import dataclass

import numpy as np

from hcep_core.backbones.images import ImageError as ImageError
from hcep_core.backbones.images import decode_image, thumbnail
from hcep_core.backbones.registry import is_available_offline as is_available_offline
from hcep_core.patches.heatmaps import FAINT as FAINT
from hcep_core.runtime.progress import Progress
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import compute_patches, embed_with_patches


@dataclass(frozen=True)
class Photo:
    name: str
    picture: bytes | None
    """A thumbnail. A workspace built from embeddings has none."""
    embedding: np.ndarray
    row: int | None = None
    """If it is one of the workspace's own images."""


def stored_photo(workspace: Workspace, row: int) -> Photo:
    images = workspace.images
    return Photo(images.file(row), images.thumbnail(row), images.embeddings[row], row)


def embed_photo(workspace: Workspace, name: str, data: bytes, progress: Progress) -> Photo:
    """From an image file's bytes. Its patch vectors come from the same forward pass, and are cached."""
    image = decode_image(data, workspace.preprocessing)
    embedding, _ = embed_with_patches(workspace, data, image, progress)
    return Photo(name, thumbnail(image, 480), embedding)


def cache_patches(workspace: Workspace, photo: Photo, progress: Progress) -> bool:
    """Compute a photo's patch vectors from its thumbnail. False if the backbone gives none."""
    return compute_patches(workspace, decode_image(photo.picture or b""), photo.embedding, progress) is not None
