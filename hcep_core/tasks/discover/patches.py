"""The patch vectors of a workspace's own pictures, and the regions that a discovery finds with them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from threading import Lock

import numpy as np

from hcep_core.backbones.batches import embed_batches
from hcep_core.backbones.coding import PatchCoder, sample_first
from hcep_core.backbones.images import ImageError
from hcep_core.backbones.patches import Patches
from hcep_core.concepts.data import ConceptData, Regions, are_scenes
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.discovery.regions import find_regions
from hcep_core.patches.codes import PatchCodes
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.results import read_patches, write_patches
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.sources import Originals
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.embed.images import encoder_of
from hcep_core.tasks.types import Outcome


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
        patches = complete_codes(workspace, run.progress)
    except HcepError as error:
        if asked:
            raise
        return None, [f"Whole images were split, though they have several labels each. {error}"]

    is_in_data = np.isin(patches.rows, rows)
    positions = np.searchsorted(rows, patches.rows[is_in_data])
    regions = find_regions(data, positions, patches.codes[is_in_data], patches.book, run)
    note = "It looked at what lies where each label is, not at whole images."
    if len(positions) < len(rows):
        note += f" That was seen in {len(positions):,} images, and is estimated for the rest."
    return regions, [note]


def store_patches(name: str, progress: Progress = silent) -> Outcome:
    """The job that a page starts so that it can outline concepts."""
    with exclusive(name):
        complete_codes(read_workspace(name), progress)
    return {}


def complete_codes(workspace: Workspace, progress: Progress) -> PatchCodes:
    """The compressed patch vectors of every image that has a picture.

    Those that the build did not keep are computed, which takes about as long as embedding them did. They are saved at
    once, so that a failure later on does not lose the wait.
    """
    if not has_pictures(workspace):
        raise HcepError(f"'{workspace.name}' holds embeddings but no pictures to look inside. Build it from images.")
    latest = read_workspace(workspace.name, workspace.device)
    stored = read_patches(latest) if latest.stamp("dataset") == workspace.stamp("dataset") else None
    known = stored.rows if stored else np.zeros(0, np.int64)
    others = np.setdiff1d(np.arange(len(workspace.images)), known).tolist()
    missing = [row for row in others if workspace.images.thumbnail(row)]
    if stored and not missing:
        return stored

    coder = PatchCoder(stored.book if stored else None)
    for row, patches in _patches_of(workspace, sample_first(missing), progress):
        coder.add(row, patches)
    rows = np.union1d(known, [row for row in missing if row in coder]).astype(np.int64)
    if not len(rows):
        raise HcepError(f"No picture of '{workspace.name}' can be read. Build it again.")

    def record_of(row: int) -> np.ndarray:
        return stored.records[stored.number_of(row)] if stored and row not in coder else coder.record(row)

    with workspace.updating() as draft:
        write_patches(draft.add("patches", workspace.stamp("dataset")), coder.finish(), rows, record_of)
    if saved := read_patches(read_workspace(workspace.name, workspace.device)):
        return saved
    raise HcepError(f"'{workspace.name}' was built again meanwhile. Try again.")


def _patches_of(workspace: Workspace, rows: list[int], progress: Progress) -> Iterator[tuple[int, Patches]]:
    """From the images' own files, or where those are gone from their thumbnails. Unreadable ones are left out."""
    backbone = encoder_of(workspace, None, progress)
    originals = Originals(workspace, progress)
    lock = Lock()  # so that the source is opened once

    def read(row: int) -> bytes:
        with lock, suppress(ImageError):
            return originals.fetch(row).data
        return workspace.images.thumbnail(row) or b""

    batches = embed_batches(backbone, read, rows, workspace.preprocessing, with_patches=True)
    for done, (row, image) in enumerate(chain.from_iterable(batch.items() for batch in batches)):
        progress("Looking inside the images", done, len(rows))
        if isinstance(image, ImageError):
            continue
        if image.patches is None:
            raise HcepError(f"The backbone '{workspace.backbone}' gives no patch vectors.")
        yield row, image.patches
