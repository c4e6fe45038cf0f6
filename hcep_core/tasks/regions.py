"""Whether a discovery splits whole images or regions, and getting the regions if so."""

import numpy as np

from hcep_core.concepts.discovery.recipes.base import Recipe, Request
from hcep_core.concepts.discovery.regions import Regions, find_regions, top_concepts
from hcep_core.concepts.labelled import are_scenes
from hcep_core.errors import HcepError
from hcep_core.patch_codes import PatchCodes
from hcep_core.progress import Progress
from hcep_core.store.parts.patches import read_patches, save_patches
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.patches import compute_codes


def regions_for(
    workspace: Workspace, rows: np.ndarray, recipe: Recipe, request: Request
) -> tuple[Regions | None, list[str]]:
    """With notes for the report. Regions that were asked for, and cannot be had, are an error."""
    data = request.data
    asked = request.how.regions
    if asked and not recipe.splits_regions:
        raise HcepError("Only the default recipe splits regions. Discover with that one.")
    if asked and len(top_concepts(data)) < 2:
        raise HcepError("A label's region is found from the images without it, so this needs two labels or more.")
    is_wanted = are_scenes(data.columns(top_concepts(data))[data.seen]) if asked is None else asked
    if not is_wanted or not recipe.splits_regions or request.how.under == ():
        return None, []
    try:
        patches = _patches(workspace, request.run.progress)
    except HcepError as error:
        if asked:
            raise
        return None, [f"Whole images were split, though they have several labels each. {error}"]

    is_in_data = np.isin(patches.rows, rows)
    positions = np.searchsorted(rows, patches.rows[is_in_data])
    regions = find_regions(data, positions, patches.codes[is_in_data], patches.book, request.run)
    note = "It looked at what lies where each label is, not at whole images."
    if len(positions) < len(workspace.images):
        note += f" That was seen in {len(positions):,} images, and is estimated for the rest."
    return regions, [note]


def _patches(workspace: Workspace, progress: Progress) -> PatchCodes:
    """They are saved at once, so that a failure later on does not lose the wait."""
    latest = read_workspace(workspace.name, workspace.device)
    if latest.stamp("dataset") == workspace.stamp("dataset") and (stored := read_patches(latest)):
        return stored
    patches = compute_codes(workspace, progress)
    save_patches(workspace, patches)
    return patches
