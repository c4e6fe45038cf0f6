"""Scoring the heatmaps and the parts against the boxes and masks that came with the images."""

from collections import Counter
from typing import NamedTuple, TypedDict

import numpy as np

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.patches import Patches
from hcep_core.datasets.dataset import SHAPES, TEST, TRAIN
from hcep_core.datasets.shapes import Shape, read_shapes
from hcep_core.linalg.sampling import sample_of
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import Heatmaps, compute_patches, patches_of_row, stored_codes
from hcep_core.tasks.parts import edited_parts, part_maps

_SIDE = 56
_MOST_IMAGES = 300
_MOST_CLASSES = 30


class PartScore(TypedDict):
    object: str
    part: str
    """The one that fits it best in training images."""
    auc: float
    """Over the patches of test images."""
    by_position: float
    """The AUC of the mean training mask, which sees no picture."""


class Localisation(TypedDict):
    n_images: int
    pointing: float | None
    """How often the peak of the map of an image's class lies on an object of that class."""
    centre: float | None
    """The same for the picture's centre."""
    chance: float | None
    parts: list[PartScore]


class _Marked(NamedTuple):
    row: int
    shapes: list[Shape]
    patches: Patches

    def cover(self, label: str) -> np.ndarray:
        return np.any([np.zeros((_SIDE, _SIDE)), *(own.cover(_SIDE) for own in self.shapes if own.label == label)], 0)


def has_shapes(workspace: Workspace) -> bool:
    return SHAPES in workspace.images.column_names(own_too=True)


def score_localisation(workspace: Workspace, progress: Progress = silent) -> Localisation:
    """On up to 300 test images. No box or mask takes any part in making a map."""
    if not has_shapes(workspace):
        raise HcepError(f"The images of '{workspace.name}' came with no boxes or masks to score the maps against.")
    test = _marked(workspace, TEST, progress)
    hits = []
    for image in test:
        cover = image.cover(workspace.labelling.texts[image.row].rpartition("/")[2])
        if cover.any() and len(workspace.tree.leaves) > 1:
            (heat,) = Heatmaps(workspace, image.patches).of_nodes([int(workspace.leaves[image.row])])
            peak = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape * _SIDE
            hits.append([heat.max() > 0 and cover[*peak.astype(int)], cover[_SIDE // 2, _SIDE // 2], cover.mean()])
    pointing, centre, chance = np.mean(hits, 0).tolist() if hits else [None] * 3
    parts = _part_scores(workspace, test, progress)
    return Localisation(n_images=len(hits), pointing=pointing, centre=centre, chance=chance, parts=parts)


def _marked(workspace: Workspace, split: int, progress: Progress) -> list[_Marked]:
    images, codes = workspace.images, stored_codes(workspace)
    texts = images.fact(SHAPES)
    rows = sample_of(np.flatnonzero((images.split == split) & (texts != "")), _MOST_IMAGES).tolist()
    found = []
    for done, row in enumerate(rows):
        progress("Looking inside the images", done, len(rows))
        patches = codes and patches_of_row(workspace, codes, row)
        if not patches and (thumbnail := images.thumbnail(row)):
            patches = compute_patches(workspace, decode_image(thumbnail), progress=progress)
        if patches:
            found.append(_Marked(row, read_shapes(texts[row]), patches))
    return found


def _part_scores(workspace: Workspace, test: list[_Marked], progress: Progress) -> list[PartScore]:
    edited = edited_parts(workspace)
    training = _marked(workspace, TRAIN, progress) if edited and test else []
    if not edited or not training:
        return []
    names = edited.edits.rename(edited.parts.tree).names
    maps = [np.array([part_maps(workspace, edited.parts, own.patches) for own in split]) for split in (training, test)]
    cells = np.ix_(*(((np.arange(side) + 0.5) / side * _SIDE).astype(int) for side in maps[0].shape[2:]))
    ranks = [_ranks(np.moveaxis(own, 1, 0).reshape(len(names), -1)) for own in maps]
    scores = []
    for label, _ in Counter(shape.label for own in training for shape in own.shapes).most_common(_MOST_CLASSES):
        known, held_out = (np.array([own.cover(label)[cells] for own in split]) for split in (training, test))
        if known.any() and held_out.any() and not known.all() and not held_out.all():
            best = int(_auc(ranks[0], known).argmax())
            usual = _ranks(np.broadcast_to(known.mean(0), held_out.shape).reshape(1, -1))
            auc, by_position = float(_auc(ranks[1], held_out)[best]), float(_auc(usual, held_out)[0])
            scores.append(PartScore(object=label, part=names[best], auc=auc, by_position=by_position))
    return scores


def _ranks(values: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    return rankdata(values, axis=1)


def _auc(ranks: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(maps,), from each one's ranks of all the patches."""
    count = inside.sum()
    return (ranks[:, inside.ravel()].mean(1) - (count + 1) / 2) / (inside.size - count)
