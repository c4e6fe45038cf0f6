"""Interventions on one image or on the test set, for the page, the command and Python alike."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.concepts.interventions.intervener import Prediction
from hcep_core.concepts.interventions.outlook import Outlook, look_ahead
from hcep_core.concepts.tree import ConceptTree
from hcep_core.errors import HcepError
from hcep_core.leaks import mean_scores
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape, unit_rows
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.agreement import concept_measure
from hcep_core.tasks.concept_data import class_titles
from hcep_core.tasks.concept_model import current_model, named_tree
from hcep_core.tasks.inputs import embedding_of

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


def outlook_for(workspace: Workspace, embedding: np.ndarray, settings: Sequence[tuple[int, float]]) -> Outlook:
    x = unit_rows(check_shape(embedding[None], workspace.width))[0]
    return look_ahead(current_model(workspace).network, x, settings)


def outlook_record(workspace: Workspace, outlook: Outlook) -> InterventionRecord:
    classes = class_titles(workspace)
    concepts = named_tree(workspace).titles

    def describe(prediction: Prediction) -> PredictionRecord:
        return {
            "label": classes[prediction.labels[0]],
            "probabilities": dict(zip(classes, prediction.classes[0].tolist(), strict=True)),
            "concepts": dict(zip(concepts, prediction.concepts[0].tolist(), strict=True)),
        }

    standing = {concepts[concept]: value for concept, value in outlook.standing}
    return {"before": describe(outlook.before), "after": describe(outlook.after), "settings": standing}


def fixable_mistake(workspace: Workspace) -> int | None:
    """The position of a test image that the model gets wrong and its first suggestion puts right, if there is one."""
    model = current_model(workspace)
    y = model.test_classes
    wrong = np.flatnonzero(model.testers["deep-hicem"].unaided.labels != y)
    for position in wrong[:40].tolist():
        outlook = look_ahead(model.network, model.data.x[model.data.test[position]], [])
        concept = int(outlook.expected_changes.argmax())
        value = model.test_truth[position, concept]
        if not np.isnan(value) and outlook.flips[concept, int(value), y[position]] > 0.6:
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
    return outlook_record(opened, outlook_for(opened, embedding_of(opened, image, row, progress), numbered))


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
