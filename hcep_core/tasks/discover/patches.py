"""The patch vectors of a workspace's own pictures, and the regions that a discovery finds with them."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.patches import Patches
from hcep_core.concepts.data import ConceptData, Regions, are_scenes
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.discovery.regions import find_regions
from hcep_core.datasets.dataset import TEST
from hcep_core.patches.codes import Codebook, PatchCodes, encode_weights
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.results import read_patches, save_patches
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import has_pictures, sample_rows
from hcep_core.tasks.embed.images import encoder_of
from hcep_core.tasks.types import Outcome

MOST_IMAGES = 5000
_IMAGES_FOR_CODEBOOK = 300


def regions_for(
    workspace: Workspace, rows: np.ndarray, data: ConceptData, options: DiscoveryOptions, run: Run
) -> tuple[Regions | None, list[str]]:
    """The region of each label in each image, or None if whole images are to be split, with notes for the report.

    Regions that were asked for, and cannot be had, are an error.
    """
    splits_regions = recipe_named(options.recipe).splits_regions
    asked = options.regions
    if asked and not splits_regions:
        raise HcepError("Only the default recipe splits regions. Discover with that one.")
    if asked and len(data.top_concepts) < 2:
        raise HcepError("A label's region is found from the images without it, so this needs two labels or more.")
    is_wanted = are_scenes(data.columns(data.top_concepts)[data.train_and_val]) if asked is None else asked
    if not is_wanted or not splits_regions or not options.discovery:
        return None, []
    try:
        patches = _stored_or_new_codes(workspace, run.progress)
    except HcepError as error:
        if asked:
            raise
        return None, [f"Whole images were split, though they have several labels each. {error}"]

    is_in_data = np.isin(patches.rows, rows)
    positions = np.searchsorted(rows, patches.rows[is_in_data])
    regions = find_regions(data, positions, patches.codes[is_in_data], patches.book, run)
    note = "It looked at what lies where each label is, not at whole images."
    if len(positions) < len(workspace.images):
        note += f" That was seen in {len(positions):,} images, and is estimated for the rest."
    return regions, [note]


def _stored_or_new_codes(workspace: Workspace, progress: Progress) -> PatchCodes:
    """New ones are saved at once, so that a failure later on does not lose the wait."""
    latest = read_workspace(workspace.name, workspace.device)
    if latest.stamp("dataset") == workspace.stamp("dataset") and (stored := read_patches(latest)):
        return stored
    patches = compute_codes(workspace, progress)
    save_patches(workspace, patches)
    return patches


def store_patches(name: str, progress: Progress = silent) -> Outcome:
    """The job that a page starts so that it can outline concepts."""
    with exclusive(name):
        workspace = read_workspace(name)
        save_patches(workspace, compute_codes(workspace, progress))
    return {}


def compute_codes(workspace: Workspace, progress: Progress) -> PatchCodes:
    """The compressed patch vectors of a sample of the images. This takes about as long as embedding them did."""
    if not has_pictures(workspace):
        raise HcepError(f"'{workspace.name}' holds embeddings but no pictures to look inside. Build it from images.")
    rows = rows_to_patch(workspace)
    return compress(rows, _patches_of(workspace, rows, progress))


def rows_to_patch(workspace: Workspace) -> np.ndarray:
    """Images that a concept model learns from, shuffled, with the test images last."""
    rows = np.random.default_rng(0).permutation(sample_rows(workspace))
    return rows[np.argsort(workspace.images.split[rows] == TEST, kind="stable")][:MOST_IMAGES]


def _patches_of(workspace: Workspace, rows: np.ndarray, progress: Progress) -> Iterator[Patches]:
    backbone = encoder_of(workspace, None, progress)
    for done, row in enumerate(rows):
        progress("Looking inside the images", done, len(rows))
        image = decode_image(workspace.images.thumbnail(row) or b"")
        patches = backbone.embed_patches(image, workspace.preprocessing.crop)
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
