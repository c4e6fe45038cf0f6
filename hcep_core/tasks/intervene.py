"""Setting concepts on one image or on the test set, and keeping those corrections for retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.concepts.interventions import InterventionPreview, Prediction, preview_interventions
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.vectors import check_shape, unit_rows
from hcep_core.pursuit.metrics import mean_scores
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.concepts import save_edits
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import class_titles
from hcep_core.tasks.discover.model import current_model, load_edits, named_tree
from hcep_core.tasks.embed.images import embedding_of
from hcep_core.tasks.held_out import concept_measure

# MERGED Interventions on one image or on the test set, for the page, the command and Python alike.
Setting = bool | float | str
Settings = Mapping[str, Setting] | Sequence[tuple[str, Setting]]
_WORDS = {"on": 1.0, "off": 0.0, "present": 1.0, "absent": 0.0, "true": 1.0, "false": 0.0}


class PredictionRecord(TypedDict):
    label: str
    probabilities: dict[str, float]
    concepts: dict[str, float]


class InterventionRecord(TypedDict):
    before: PredictionRecord
    after: PredictionRecord
    settings: dict[str, float]
    """Those that stand: a later setting undoes an earlier one that it contradicts."""


class Accuracy(TypedDict):
    accuracy: float
    accuracy_without_leaks: NotRequired[float | None]


class AccuracyChange(TypedDict):
    n_test: int
    before: Accuracy
    after: Accuracy


class ChangedRows(AccuracyChange):
    fixed: list[int]
    broken: list[int]


class ChangedFiles(AccuracyChange):
    measure: str
    fixed: list[str]
    broken: list[str]


def _value(concept: str, setting: Setting) -> float:
    try:
        return _WORDS[setting.lower()] if isinstance(setting, str) and setting.lower() in _WORDS else float(setting)
    except ValueError as error:
        raise HcepError(f"'{concept}' cannot be set to '{setting}'. Use on or off.") from error


def preview_for(
    workspace: Workspace, embedding: np.ndarray, settings: Sequence[tuple[int, float]]
) -> InterventionPreview:
    x = unit_rows(check_shape(embedding[None], workspace.width))[0]
    return preview_interventions(current_model(workspace).network, x, settings)


def preview_record(workspace: Workspace, preview: InterventionPreview) -> InterventionRecord:
    classes = class_titles(workspace)
    concepts = named_tree(workspace).titles

    def describe(prediction: Prediction) -> PredictionRecord:
        return {
            "label": classes[prediction.labels[0]],
            "probabilities": dict(zip(classes, prediction.classes[0].tolist(), strict=True)),
            "concepts": dict(zip(concepts, prediction.concepts[0].tolist(), strict=True)),
        }

    standing = {concepts[concept]: value for concept, value in preview.standing}
    return {"before": describe(preview.before), "after": describe(preview.after), "settings": standing}


def fixable_mistake(workspace: Workspace) -> int | None:
    """The position of a test image that the model gets wrong and its first suggestion puts right, if there is one."""
    model = current_model(workspace)
    y = model.test_classes
    wrong = np.flatnonzero(model.testers["deep-hicem"].unaided.labels != y)
    for position in wrong[:40].tolist():
        preview = preview_interventions(model.network, model.data.x[model.data.test[position]], [])
        concept = int(preview.expected_changes.argmax())
        value = model.test_truth[position, concept]
        if not np.isnan(value) and preview.flips[concept, int(value), y[position]] > 0.6:
            return position
    return None


def _pairs(settings: Settings) -> list[tuple[str, Setting]]:
    return list(settings.items() if isinstance(settings, Mapping) else settings)


def numbered_settings(tree: ConceptTree, settings: Settings) -> list[tuple[int, float]]:
    return [(tree.find(concept), _value(concept, setting)) for concept, setting in _pairs(settings)]


def intervene(
    workspace: str,
    image: str | Path | np.ndarray,
    settings: Settings = (),
    *,
    row: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> InterventionRecord:
    """The prediction before and after setting concepts, in order, as ``hcep intervene`` gives it.

    ``image`` is an image file, an ``.npz`` with its ``row``, the name of one of the workspace's images, or an
    embedding. A setting is True or False, ``on`` or ``off``, or a probability.
    """
    opened = read_workspace(workspace, device)
    tree = named_tree(opened)
    numbered = numbered_settings(tree, settings)
    tree.resolve(numbered)  # before the slow step, so that a bad value is refused at once
    return preview_record(opened, preview_for(opened, embedding_of(opened, image, row, progress), numbered))


def apply_to_test_set(workspace: Workspace, actions: Sequence[tuple[int, str]]) -> ChangedRows:
    """Each action is ``correct``, ``on`` or ``off``. ``fixed`` and ``broken`` are the workspace's image rows."""
    model = current_model(workspace)
    tester = model.testers["deep-hicem"]
    truth = model.test_truth
    y = model.test_classes
    settings = []
    for concept, action in actions:
        title = named_tree(workspace).titles[concept]
        if action not in ("correct", "on", "off"):
            raise HcepError(f"'{title}' cannot be set to '{action}' on the test set. Use correct, on or off.")
        if action == "correct" and np.isnan(truth[:, concept]).all():
            raise HcepError(f"'{title}' has no true labels, so it cannot be corrected. Force it on or off.")
        settings.append((concept, truth[:, concept] if action == "correct" else np.full(len(y), _WORDS[action])))
    before = tester.unaided.labels == y
    after = tester.predict(tester.set_everywhere(settings)).labels == y
    rows = model.rows[model.data.test]
    return {
        "n_test": len(y),
        "before": mean_scores(model.data.leaked, accuracy=before),
        "after": mean_scores(model.data.leaked, accuracy=after),
        "fixed": rows[after & ~before].tolist(),
        "broken": rows[before & ~after].tolist(),
    }


def intervene_on_test_set(
    workspace: str, settings: Mapping[str, str] | Sequence[tuple[str, str]] = (), *, device: str | None = None
) -> ChangedFiles:
    """Test accuracy before and after concepts are set to ``correct``, ``on`` or ``off`` in every test image."""
    opened = read_workspace(workspace, device)
    result = apply_to_test_set(opened, [(named_tree(opened).find(c), str(action)) for c, action in _pairs(settings)])
    return ChangedFiles(
        n_test=result["n_test"],
        measure=concept_measure(opened),
        before=result["before"],
        after=result["after"],
        fixed=[opened.images.file(row) for row in result["fixed"]],
        broken=[opened.images.file(row) for row in result["broken"]],
    )


# MERGED Keeping the concepts that a person set for one image, so that retraining learns from them.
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
