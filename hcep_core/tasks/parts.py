"""The parts in one photo: where each lies, and which of them carry a step of its explanation. It loads no PyTorch."""

from contextlib import suppress
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from hcep_core.backbones.patches import Patches
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.parts.model import Parts
from hcep_core.datasets.dataset import TEST
from hcep_core.figures.overlays import outlined_crop
from hcep_core.linalg.sampling import sample_of
from hcep_core.runtime.errors import HcepError
from hcep_core.store.images import digests_of
from hcep_core.store.parts import read_parts
from hcep_core.store.results import can_open_concepts, saved_or_applied_edits
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import patches_of_row, stored_codes

_MOST_CARRIERS = 3
_LARGEST_CARRIER = 0.25
_MOST_OVERLAP = 0.3
_LEAST_OF_BEST = 0.4
_EXEMPLARS = 3
_MOST_COMPARED = 1000
_LEAST_VARIANCE = 0.05


def has_parts(workspace: Workspace) -> bool:
    """Whether its concept model has any, even one that is out of date."""
    model = workspace.manifest["parts"].get("concepts")
    return model is not None and "parts.json" in model["files"]


class EditedParts(NamedTuple):
    parts: Parts
    edits: Edits


def edited_parts(workspace: Workspace) -> EditedParts | None:
    """The parts of the concept model, with the user's edits. None if there are none that can be shown."""

    def load() -> EditedParts | None:
        with suppress(HcepError), workspace.reading("concepts") as folder:
            if parts := read_parts(folder):
                return EditedParts(parts, saved_or_applied_edits(workspace))
        return None

    return workspace.remember("parts", load) if has_parts(workspace) and can_open_concepts(workspace) else None


def part_maps(workspace: Workspace, parts: Parts, patches: Patches) -> np.ndarray:
    """(parts, rows, columns) over the whole upright image."""
    vectors = patches.vectors
    if codes := stored_codes(workspace):
        vectors = codes.book.vectors_of(codes.book.points_of(vectors, patches.is_decoded))
    return patches.window.spread(parts.maps(vectors), same_shape=True)


@cached(LRUCache(4096), lambda workspace, parts, part, row: (parts, part, row), Lock())
def part_crop(workspace: Workspace, parts: Parts, part: int, row: int) -> bytes | None:
    """The piece of a stored image in which a part is strongest, with the part outlined."""
    thumbnail = workspace.images.thumbnail(row)
    codes = stored_codes(workspace)
    patches = patches_of_row(workspace, codes, row) if codes else None
    return outlined_crop(thumbnail, part_maps(workspace, parts, patches)[part]) if thumbnail and patches else thumbnail


class Carrier(NamedTuple):
    """A part that carries a step."""

    id: str
    name: str
    heat: np.ndarray
    """(rows, columns): its map within its outline, and 0 outside."""
    exemplars: dict[int, bytes | None]
    """By row, its crops in the training images of the step's node that show it most."""


class PhotoParts:
    """The parts that one photo shows, but for those that the user has hidden or merged away."""

    def __init__(self, workspace: Workspace, edited: EditedParts, patches: Patches) -> None:
        self._workspace = workspace
        self._parts = edited.parts
        self._edits = edited.edits
        self._patches = patches
        self._tree = edited.edits.rename(edited.parts.tree)
        maps = part_maps(workspace, edited.parts, patches)
        is_shown = np.array([not edited.edits.is_gone(id) for id in self._tree.ids])
        self._inside = (maps >= np.maximum(maps.max((1, 2), keepdims=True) / 2, 0.5)) & is_shown[:, None, None]
        self._maps = maps

    @cached_property
    def paths(self) -> np.ndarray:
        """(levels, rows, columns): each patch's part at each level, or the finest that it has above that, or -1."""
        ids = self._tree.ids
        hidden = self._edits.hidden
        edited = [-1 if id in hidden else self._tree.index.get(self._edits.target_of(id), -1) for id in ids]
        paths = np.array([*edited, -1])[self._parts.paths(self._maps)]
        for depth in range(1, len(paths)):
            paths[depth] = np.where(paths[depth] < 0, paths[depth - 1], paths[depth])
        return paths

    def most_telling_patch(self) -> int:
        """In reading order: the one that most strongly shows a salient part."""
        return int((self._maps * self._parts.salience[:, None, None]).sum(0).argmax())

    def carriers(self, node: int, rival: int) -> list[Carrier]:
        """The few parts, in different places, that speak most for a node against its rival.

        A part's evidence is how far this photo's score exceeds the rival's mean, times how far the node's mean does,
        over their variance: its term in a diagonal linear discriminant between their training images.
        """
        own, others = (self._parts.scores[self._training_rows(each)].astype(np.float32) for each in (node, rival))
        if not len(own) or not len(others):
            return []
        weights = (own.mean(0) - others.mean(0)).clip(0) / (own.var(0) + others.var(0) + _LEAST_VARIANCE)
        evidence = weights * (self._parts.score(self._maps) - others.mean(0))
        areas = self._inside.sum((1, 2))
        evidence[(areas == 0) | (areas > _LARGEST_CARRIER * self._inside[0].size)] = 0

        chosen: list[int] = []
        for part in np.argsort(-evidence).tolist():
            is_elsewhere = (self._inside[part] & self._inside[chosen].any(0)).sum() <= _MOST_OVERLAP * areas[part]
            if is_elsewhere and len(chosen) < _MOST_CARRIERS and evidence[part] > _LEAST_OF_BEST * evidence.max() > 0:
                chosen.append(part)
        tree = self._tree
        heats = self._maps * self._inside
        return [Carrier(tree.ids[n], tree.names[n], heats[n], self._exemplars(n, node)) for n in chosen]

    def _training_rows(self, node: int) -> np.ndarray:
        """A sample of those under a node that have scores, but for this photo itself."""
        images = self._workspace.images
        is_own = self._workspace.images_in(self._workspace.tree.subtree(node)) & (images.split != TEST)
        is_own &= images.digests != digests_of(self._patches.embedding[None])
        rows = np.sort(sample_of(np.flatnonzero(is_own[: len(self._parts.scores)]), _MOST_COMPARED))
        return rows[~np.isnan(self._parts.scores[rows, 0])]

    def _exemplars(self, part: int, node: int) -> dict[int, bytes | None]:
        rows = self._training_rows(node)
        strongest = rows[np.argsort(-self._parts.scores[rows, part])[:_EXEMPLARS]].tolist()
        return {row: part_crop(self._workspace, self._parts, part, row) for row in strongest}
