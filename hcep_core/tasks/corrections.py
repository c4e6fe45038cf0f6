"""Keeping the concepts that a person set for one image, so that retraining learns from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape, unit_rows
from hcep_core.store.parts.concepts import save_edits
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.concept_model import current_model, load_edits, named_tree
from hcep_core.tasks.inputs import embedding_of
from hcep_core.tasks.intervening import Settings, numbered_settings

_SAME_IMAGE = 0.9995


def save_corrections(
    workspace: str,
    image: str | Path | np.ndarray,
    settings: Settings,
    *,
    row: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> None:
    """Keep concepts as present or absent in one of the workspace's images, as ``hcep intervene --save`` does.

    The arguments are those of ``intervene``. ``retrain_concepts`` then learns from the image, and tests on it no more.
    """
    opened = read_workspace(workspace, device)
    numbered = numbered_settings(named_tree(opened), settings)
    stored = opened.images.find(image) if isinstance(image, str) else -1
    if stored < 0:
        stored = _row_of(opened, embedding_of(opened, image, row, progress))
    keep_settings(opened, stored, numbered)


def _row_of(workspace: Workspace, embedding: np.ndarray) -> int:
    model = current_model(workspace)
    likeness = model.data.x @ unit_rows(check_shape(embedding[None], workspace.width))[0]
    return int(model.rows[likeness.argmax()]) if likeness.max() >= _SAME_IMAGE else -1


def _position(workspace: Workspace, row: int) -> int:
    return int(current_model(workspace).findings.positions(np.array([row]))[0])


def keep_settings(workspace: Workspace, row: int, settings: Sequence[tuple[int, float]]) -> None:
    """They join those saved for the image before, and overrule any that they contradict."""
    if not settings or any(value not in (0, 1) for _, value in settings):
        raise HcepError("Only concepts that are set on or off can be saved. Set at least one, and none in between.")
    if _position(workspace, row) < 0:
        raise HcepError(
            "A correction can be saved only for a labelled image that the concept model was given. "
            "Add this one to the workspace, label it, and retrain."
        )
    _, standing = named_tree(workspace).resolve([*saved_settings(workspace, row), *settings])
    _store(workspace, row, standing)


def forget_settings(workspace: Workspace, row: int) -> None:
    _store(workspace, row, [])


def saved_settings(workspace: Workspace, row: int) -> list[tuple[int, float]]:
    tree = named_tree(workspace)
    position = str(_position(workspace, row))
    marks = load_edits(workspace).marks
    return [(tree.index[id], float(own[position])) for id, own in marks.items() if position in own and id in tree.index]


def _store(workspace: Workspace, row: int, settings: Sequence[tuple[int, float]]) -> None:
    tree = named_tree(workspace)
    position = str(_position(workspace, row))
    edits = load_edits(workspace)
    marks = {id: dict(own) for id, own in edits.marks.items()}
    for concept, _ in saved_settings(workspace, row):
        del marks[tree.ids[concept]][position]
    for concept, value in settings:
        marks.setdefault(tree.ids[concept], {})[position] = bool(value)
    save_edits(workspace, replace(edits, marks=marks))
