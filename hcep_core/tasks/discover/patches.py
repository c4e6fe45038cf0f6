"""Computing and storing the patch vectors of a workspace's own pictures."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.patches import Patches
from hcep_core.datasets.dataset import TEST
from hcep_core.patches.codes import Codebook, PatchCodes, encode_weights
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.results import save_patches
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import has_pictures, sample_rows
from hcep_core.tasks.embed.images import encoder_of
from hcep_core.tasks.types import Outcome

MOST_IMAGES = 5000
_IMAGES_FOR_CODEBOOK = 300


def rows_to_patch(workspace: Workspace) -> np.ndarray:
    """Among those that a concept model learns from, shuffled, with the test images last."""
    rows = np.random.default_rng(0).permutation(sample_rows(workspace))
    return rows[np.argsort(workspace.images.split[rows] == TEST, kind="stable")][:MOST_IMAGES]


def _patches_of(workspace: Workspace, rows: np.ndarray, progress: Progress) -> Iterator[Patches]:
    if not has_pictures(workspace):
        raise HcepError(f"'{workspace.name}' holds embeddings but no pictures to look inside. Build it from images.")
    backbone = encoder_of(workspace, None, progress)
    for done, row in enumerate(rows):
        progress("Looking inside the images", done, len(rows))
        patches = backbone.embed_patches(
            decode_image(workspace.images.thumbnail(row) or b""), workspace.preprocessing.crop
        )
        if patches is None:
            raise HcepError(f"The backbone '{workspace.backbone}' gives no patch vectors.")
        yield patches


def compress(rows: np.ndarray, images: Iterator[Patches]) -> PatchCodes:
    """The codebook is learnt from the first images, so that the rest need not be held."""
    first = list(islice(images, _IMAGES_FOR_CODEBOOK))
    book = Codebook.learn(np.concatenate([row for patches in first for row in patches.vectors]))
    codes = []
    weights = []
    windows = []
    for patches in chain(first, images):
        codes.append(book.encode(patches.vectors))
        weights.append(encode_weights(patches.weights))
        windows.append(np.array(patches.window, np.float32))
    order = np.argsort(rows)
    return PatchCodes(book, rows[order], np.stack(codes)[order], np.stack(weights)[order], np.stack(windows)[order])


def compute_codes(workspace: Workspace, progress: Progress) -> PatchCodes:
    """This takes about as long as embedding the images did."""
    rows = rows_to_patch(workspace)
    return compress(rows, _patches_of(workspace, rows, progress))


def store_patches(name: str, progress: Progress = silent) -> Outcome:
    with exclusive(name):
        workspace = read_workspace(name)
        save_patches(workspace, compute_codes(workspace, progress))
    return {}
