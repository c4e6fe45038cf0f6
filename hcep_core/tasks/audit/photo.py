"""The user's own model on one photo: its answer, the parts that the answer rests on, and its path."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from hcep_core.audit.edits import move_region, region_of
from hcep_core.audit.experiments import overlap
from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.patches import Patches
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.linalg.sampling import sample_of
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.progress import Progress
from hcep_core.store.audit import read_model_fit
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.audit.findings import shrunk
from hcep_core.tasks.audit.model import ModelRequest, OwnModel
from hcep_core.tasks.parts import edited_parts, part_maps
from hcep_core.tasks.photos import Photo

_PARTS_TRIED = 10
_PARTS_SHOWN = 3
_PARTNERS = 2
_MOST_OVERLAP = 0.3
_LARGEST_PART = 0.5
_LEAST_FALL = 0.05


class Support(NamedTuple):
    """A part that an answer rests on."""

    id: str
    name: str
    heat: np.ndarray
    covered: float
    """The answer's probability with the part covered."""
    control: float
    """The same with that shape covered elsewhere."""


class OwnExplanation(NamedTuple):
    answer: str
    probability: float
    supports: list[Support]
    path: list[str]
    """The names of the nodes that Hierarchical OMP chooses in the model's own features, if its last layer is linear."""


def explain_own_answer(
    workspace: Workspace, photo: Photo, patches: Patches | None, progress: Progress
) -> OwnExplanation:
    model = OwnModel.remembered(workspace, ModelRequest(), progress)
    picture = decode_image(photo.picture or b"")
    if photo.row is not None:
        with suppress(ImageError):
            picture = model.picture(photo.row)
    (probabilities,), features = model.classifier([picture])
    output = int(probabilities.argmax())
    node = int(model.nodes[output])

    path = []
    if features.any() and (fit := read_model_fit(workspace)):
        tree = keep_classes(workspace.tree, set(fit.classes))
        (reached,) = Pursuit(tree, fit, Backend(workspace.device)).solve(features, "hierarchical-omp").answers
        path = [tree.names[step] for step in tree.path(reached)]
    return OwnExplanation(
        answer=workspace.tree.names[node] if node >= 0 else model.texts[output],
        probability=float(probabilities[output]),
        supports=_supports(model, shrunk(picture), patches, output) if patches else [],
        path=path,
    )


def _supports(model: OwnModel, picture: Image.Image, patches: Patches, output: int) -> list[Support]:
    """Each part is covered by the pixels of pictures of other classes, as in the audit."""
    edited = edited_parts(model.workspace)
    others = np.flatnonzero((model.truth >= 0) & (model.truth != model.nodes[output]))
    partners = [own for _, own in model.each(model.picture, sample_of(others, _PARTNERS).tolist())]
    if edited is None or not partners:
        return []
    parts, edits = edited
    tree = edits.rename(parts.tree)
    maps = part_maps(model.workspace, parts, patches)
    regions = region_of(maps)
    is_shown = (parts.score(maps) >= 0.5) & (regions.mean((1, 2)) <= _LARGEST_PART)
    chosen: list[int] = []
    for part in np.argsort(-parts.salience * maps.max((1, 2))).tolist():
        if is_shown[part] and not edits.is_gone(tree.ids[part]):
            chosen += [part] if all(overlap(regions[part], regions[own]) <= _MOST_OVERLAP for own in chosen) else []

    def cover(part: int) -> Support:
        swaps = [
            move_region(picture, partner, maps[part], np.random.default_rng(n)) for n, partner in enumerate(partners)
        ]
        outcomes = [model.classifier([own.removed, own.removed_control]).probabilities[:, output] for own in swaps]
        return Support(tree.ids[part], tree.names[part], maps[part], *np.mean(outcomes, axis=0).tolist())

    tried = sorted(
        (own for _, own in model.each(cover, chosen[:_PARTS_TRIED])), key=lambda own: own.covered - own.control
    )
    return [own for own in tried[:_PARTS_SHOWN] if own.control - own.covered >= _LEAST_FALL]
