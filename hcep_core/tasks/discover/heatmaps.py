"""Where concepts are seen: their heatmaps in one image, and their exemplars with the region outlined."""

from functools import cached_property, lru_cache

import numpy as np

from hcep_core.backbones.patches import Patches, Window
from hcep_core.concepts.exemplars import ConceptMaps, Exemplars, PatchSpace
from hcep_core.figures.overlays import marked
from hcep_core.patches.heatmaps import hot_box
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import Heatmaps, known_patches, stored_codes


class ConceptHeatmaps:
    """Heatmaps learnt from the workspace's stored patches or, without any, from directions among its embeddings."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._codes = stored_codes(workspace)
        self._maps = lru_cache(16)(self._learn)

    @cached_property
    def _space(self) -> PatchSpace:
        assert self._codes is not None
        return PatchSpace(self._codes)

    def _learn(self, exemplars: Exemplars, whole_path: bool) -> ConceptMaps:
        return ConceptMaps(self._space, exemplars, whole_path)

    def in_image(self, exemplars: Exemplars, patches: Patches) -> list[np.ndarray]:
        """A heatmap (rows, columns) for each concept, of what sets it apart from its parent."""
        if self._codes is None:
            return Heatmaps(self._workspace, patches).of_differences(exemplars.directions)
        book = self._codes.book
        points = book.points(book.encode(patches.vectors))  # as rough as the patches that set the scale
        maps = self._maps(exemplars, False).heat(points, list(range(len(exemplars.tree))))
        return [patches.window.spread(heat) for heat in maps]

    def picture(self, exemplars: Exemplars, concept: int, row: int) -> bytes | None:
        """An image's thumbnail with the concept outlined. No backbone runs: without patches there is no outline."""
        thumbnail = self._workspace.images.thumbnail(row)
        heat = self._heat(exemplars, concept, row) if thumbnail else None
        box = None if heat is None else hot_box(heat)
        return marked(thumbnail, box) if thumbnail and box else thumbnail

    def _heat(self, exemplars: Exemplars, concept: int, row: int) -> np.ndarray | None:
        codes = self._codes
        if codes and (number := codes.number_of(row)) is not None:
            (heat,) = self._maps(exemplars, True).heat(codes.book.points(codes.codes[number]), [concept])
            return Window(*codes.windows[number].tolist()).spread(heat)
        patches = known_patches(self._workspace, self._workspace.images.embeddings[row])
        return Heatmaps(self._workspace, patches).of_differences(exemplars.looks[[concept]])[0] if patches else None


def concept_heatmaps(workspace: Workspace) -> ConceptHeatmaps:
    return workspace.remember("concept heatmaps", lambda: ConceptHeatmaps(workspace))
