"""Where concepts are seen: their heatmaps in one image, and their exemplars with the region outlined.

The maps are learnt from the workspace's stored patches or, without any, from directions among its embeddings.
"""

from typing import TYPE_CHECKING

import numpy as np

from hcep_core.backbones.patches import Patches, Window
from hcep_core.concepts.exemplars import ConceptMaps, Exemplars, PatchSpace
from hcep_core.figures.overlays import marked
from hcep_core.patches.codes import PatchCodes
from hcep_core.patches.heatmaps import hot_box
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import Heatmaps, known_patches, stored_codes
from hcep_core.tasks.parts import part_crop

if TYPE_CHECKING:
    from hcep_core.tasks.discover.model import Cut
    from hcep_core.tasks.discover.taught import Teaching


def concept_heatmaps(workspace: Workspace, exemplars: Exemplars, patches: Patches) -> np.ndarray:
    """One image's heatmaps (concepts, rows, columns): of a part, or of what sets another apart from its parent."""
    codes = stored_codes(workspace)
    if codes is None:
        return np.array(Heatmaps(workspace, patches).of_differences(exemplars.directions))
    tree = exemplars.tree
    points = codes.book.points_of(patches.vectors, patches.is_decoded)
    maps = np.zeros((len(tree), *points.shape[:2]), np.float32)
    maps[~tree.is_part] = _maps(workspace, codes, exemplars, whole_path=False).heat(points, ~tree.is_part)
    if parts := exemplars.parts:
        maps[tree.is_part] = parts.maps(codes.book.vectors_of(points))[parts.numbers_in(tree)]
    return patches.window.spread(maps, same_shape=True)


def heatmaps_by_id(
    workspace: Workspace, cut: "Cut | None", teaching: "Teaching", patches: Patches
) -> dict[str, np.ndarray]:
    """The same for the concepts of a cut, if there is one, and for the taught ones."""
    maps = dict(zip(cut.tree.ids, concept_heatmaps(workspace, cut.exemplars, patches), strict=True)) if cut else {}
    return maps | {concept.id: own.heatmap(patches) for concept, own in teaching.learners.items() if concept.taught}


def outlined_thumbnail(workspace: Workspace, exemplars: Exemplars, concept: int, row: int) -> bytes | None:
    """An image's thumbnail with the concept outlined. No backbone runs: without patches there is no outline."""
    if exemplars.parts and exemplars.tree.is_part[concept]:
        return part_crop(workspace, exemplars.parts, exemplars.parts.tree.index[exemplars.tree.ids[concept]], row)
    thumbnail = workspace.images.thumbnail(row)
    heat = _heat(workspace, exemplars, concept, row) if thumbnail else None
    box = None if heat is None else hot_box(heat)
    return marked(thumbnail, box) if thumbnail and box else thumbnail


def _heat(workspace: Workspace, exemplars: Exemplars, concept: int, row: int) -> np.ndarray | None:
    codes = stored_codes(workspace)
    if codes and (number := codes.number_of(row)) is not None:
        maps = _maps(workspace, codes, exemplars, whole_path=True)
        (heat,) = maps.heat(codes.book.points(codes.codes[number]), [concept])
        return Window(*codes.window_of(number)).spread(heat)
    patches = known_patches(workspace, workspace.images.embeddings[row])
    return Heatmaps(workspace, patches).of_differences(exemplars.looks[[concept]])[0] if patches else None


def _maps(workspace: Workspace, codes: PatchCodes, exemplars: Exemplars, whole_path: bool) -> ConceptMaps:
    space = workspace.remember("patch space", lambda: PatchSpace(codes))
    return workspace.remember((exemplars, whole_path), lambda: ConceptMaps(space, exemplars, whole_path))
