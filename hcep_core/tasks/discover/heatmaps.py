"""Where concepts are seen: their heatmaps in one image, and their exemplars with the region outlined.

The maps are learnt from the workspace's stored patches or, without any, from directions among its embeddings.
"""

import numpy as np

from hcep_core.backbones.patches import Patches, Window
from hcep_core.concepts.exemplars import ConceptMaps, Exemplars, PatchSpace
from hcep_core.figures.overlays import marked
from hcep_core.patches.codes import PatchCodes
from hcep_core.patches.heatmaps import hot_box
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import Heatmaps, known_patches, stored_codes


def concept_heatmaps(workspace: Workspace, exemplars: Exemplars, patches: Patches) -> list[np.ndarray]:
    """One image's heatmap (rows, columns) for each concept, of what sets it apart from its parent."""
    codes = stored_codes(workspace)
    if codes is None:
        return Heatmaps(workspace, patches).of_differences(exemplars.directions)
    points = codes.book.points(codes.book.encode(patches.vectors))  # as rough as the patches that set the scale
    maps = _maps(workspace, codes, exemplars, whole_path=False).heat(points, list(range(len(exemplars.tree))))
    return [patches.window.spread(heat) for heat in maps]


def outlined_thumbnail(workspace: Workspace, exemplars: Exemplars, concept: int, row: int) -> bytes | None:
    """An image's thumbnail with the concept outlined. No backbone runs: without patches there is no outline."""
    thumbnail = workspace.images.thumbnail(row)
    heat = _heat(workspace, exemplars, concept, row) if thumbnail else None
    box = None if heat is None else hot_box(heat)
    return marked(thumbnail, box) if thumbnail and box else thumbnail


def _heat(workspace: Workspace, exemplars: Exemplars, concept: int, row: int) -> np.ndarray | None:
    codes = stored_codes(workspace)
    if codes and (number := codes.number_of(row)) is not None:
        maps = _maps(workspace, codes, exemplars, whole_path=True)
        (heat,) = maps.heat(codes.book.points(codes.codes[number]), [concept])
        return Window(*codes.windows[number].tolist()).spread(heat)
    patches = known_patches(workspace, workspace.images.embeddings[row])
    return Heatmaps(workspace, patches).of_differences(exemplars.looks[[concept]])[0] if patches else None


def _maps(workspace: Workspace, codes: PatchCodes, exemplars: Exemplars, whole_path: bool) -> ConceptMaps:
    space = workspace.remember("patch space", lambda: PatchSpace(codes))
    return workspace.remember((exemplars, whole_path), lambda: ConceptMaps(space, exemplars, whole_path))
