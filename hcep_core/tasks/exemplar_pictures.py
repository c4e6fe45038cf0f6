"""Exemplars with the region that makes each one marked."""

from functools import cached_property

import numpy as np

from hcep_core.heat import hot_box
from hcep_core.overlays import marked
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import Heatmaps, SubspaceMaps, known_patches, stored_codes


class ExemplarPictures:
    """It loads no model: an image whose patch vectors are not at hand comes unmarked."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._codes = stored_codes(workspace)

    @cached_property
    def _maps(self) -> SubspaceMaps | None:
        return SubspaceMaps(self._workspace.pursuit, self._codes) if self._codes else None

    def can_mark(self, row: int) -> bool:
        return known_patches(self._workspace, self._workspace.images.embeddings[row]) is not None

    def heat(self, row: int, difference: np.ndarray) -> np.ndarray | None:
        if self._maps and (heat := self._maps.of_difference(row, difference)) is not None:
            return heat
        patches = known_patches(self._workspace, self._workspace.images.embeddings[row])
        return Heatmaps(self._workspace.pursuit, patches).of_differences(difference[None])[0] if patches else None

    def picture(self, row: int, difference: np.ndarray) -> bytes | None:
        """``difference`` (d,) is the concept's row of ``Exemplars.looks``."""
        thumbnail = self._workspace.images.thumbnail(row)
        heat = self.heat(row, difference) if thumbnail else None
        box = None if heat is None else hot_box(heat)
        return marked(thumbnail, box) if thumbnail and box else thumbnail


def exemplar_pictures(workspace: Workspace) -> ExemplarPictures:
    return workspace.remember("exemplar pictures", lambda: ExemplarPictures(workspace))
