"""Interventions: setting concepts in one image or in the whole test set, and saving corrections for retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from hcep_core.concepts.interventions import ORDERS as ORDERS
from hcep_core.concepts.interventions import SCOPES as SCOPES
from hcep_core.concepts.interventions import (
    Intervener,
    Prediction,
    correctable,
    intervention_curve,
    preview_interventions,
    single_gains,
)
from hcep_core.concepts.interventions import InterventionPreview as InterventionPreview
from hcep_core.pursuit.metrics import leak_note, mean_scores
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.results import save_edits
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.model import (
    ConceptModel,
    current_model,
    load_edits,
    load_model,
    named_tree,
    output_titles,
)
from hcep_core.tasks.discover.taught import find_taught
from hcep_core.tasks.embed.images import embedding_of, unit_query
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.teach import being_taught, teach_concept

Setting = bool | float | str
Settings = Mapping[str, Setting] | Sequence[tuple[str, Setting]]
"""Concepts, by path or name, and what to set each to. A later setting undoes an earlier one that it contradicts."""
Values = Sequence[tuple[int, float]]
"""The same for concepts by number, with values from 0 to 1."""
Curve = dict[int, float]
"""Accuracy by the number of concepts corrected."""

_WORDS = {"on": 1.0, "off": 0.0, "present": 1.0, "absent": 0.0, "true": 1.0, "false": 0.0}
_SAME_IMAGE = 0.9995  # a cosine
_MOST_GAINS = 300
_RANDOM_ORDERS = 5


# One image


class PredictionRecord(TypedDict):
    label: str
    probabilities: dict[str, float]
    concepts: dict[str, float]


class InterventionRecord(TypedDict):
    before: PredictionRecord
    after: PredictionRecord
    settings: dict[str, float]
    """Those that no later one undid."""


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
    current_model(opened)
    tree = named_tree(opened)
    values = _values(opened, settings)
    tree.resolve(values)  # before the slow step, so that a bad value is refused at once
    return preview_record(opened, preview_for(opened, embedding_of(opened, image, row, progress), values))


def _numbered(workspace: Workspace, settings: Settings) -> list[tuple[int, Setting]]:
    tree = named_tree(workspace)
    pairs = list(settings.items() if isinstance(settings, Mapping) else settings)
    for text, _ in pairs:
        if (taught := find_taught(workspace, text)) and taught.id not in tree.index:
            raise HcepError(f"'{text}' was taught after the concept model was trained. Run `hcep retrain` first.")
    return [(tree.find(concept), setting) for concept, setting in pairs]


def _values(workspace: Workspace, settings: Settings) -> Values:
    tree = named_tree(workspace)
    values = []
    for concept, setting in _numbered(workspace, settings):
        try:
            values.append((concept, float(_WORDS.get(str(setting).lower(), setting))))
        except ValueError as error:
            raise HcepError(f"'{tree.titles[concept]}' cannot be set to '{setting}'. Use on or off.") from error
    return values


def preview_for(workspace: Workspace, embedding: np.ndarray, values: Values) -> InterventionPreview:
    """One image's prediction before and after, and what setting each further concept would do."""
    return preview_interventions(load_model(workspace).network, unit_query(workspace, embedding), values)


def preview_record(workspace: Workspace, preview: InterventionPreview) -> InterventionRecord:
    classes = output_titles(workspace)
    concepts = named_tree(workspace).titles

    def describe(prediction: Prediction) -> PredictionRecord:
        return {
            "label": classes[prediction.labels[0]],
            "probabilities": dict(zip(classes, prediction.classes[0].tolist(), strict=True)),
            "concepts": dict(zip(concepts, prediction.concepts[0].tolist(), strict=True)),
        }

    standing = {concepts[concept]: value for concept, value in preview.standing}
    return {"before": describe(preview.before), "after": describe(preview.after), "settings": standing}


def mistakes(workspace: Workspace) -> np.ndarray:
    """(test images,): whether the model is wrong without help."""
    model = load_model(workspace)
    return model.intervener.unaided.labels != model.test_classes


def fixable_mistake(workspace: Workspace) -> int | None:
    """The index of a test image that the model gets wrong and its first suggestion puts right, if there is one."""
    model = load_model(workspace)
    for index in np.flatnonzero(mistakes(workspace))[:40].tolist():
        preview = preview_interventions(model.network, model.data.x[model.data.test[index]], [])
        concept = int(preview.expected_changes.argmax())
        value = model.test_truth[index, concept]
        if not np.isnan(value) and preview.flips[concept, int(value), model.test_classes[index]] > 0.6:
            return index
    return None


# The test set


class Accuracy(TypedDict):
    accuracy: float
    accuracy_without_leaks: NotRequired[float | None]


class AccuracyChange(TypedDict):
    n_test: int
    measure: str
    before: Accuracy
    after: Accuracy
    fixed: list[str]
    broken: list[str]


class Effect(NamedTuple):
    """What some actions do to the test set. ``fixed`` and ``broken`` are rows of the workspace."""

    before: Accuracy
    after: Accuracy
    fixed: list[int]
    broken: list[int]
    leak_note: str | None


def intervene_on_test_set(
    workspace: str, settings: Mapping[str, str] | Sequence[tuple[str, str]] = (), *, device: str | None = None
) -> AccuracyChange:
    """Test accuracy before and after concepts are set to ``correct``, ``on`` or ``off`` in every test image."""
    opened = read_workspace(workspace, device)
    current_model(opened)
    actions = [(concept, str(action)) for concept, action in _numbered(opened, settings)]
    return effect_record(opened, apply_to_test_set(opened, actions))


def apply_to_test_set(workspace: Workspace, actions: Sequence[tuple[int, str]]) -> Effect:
    model = load_model(workspace)
    intervener = model.intervener
    settings = [(concept, values_on_test_set(workspace, concept, action)) for concept, action in actions]
    before = ~mistakes(workspace)
    after = intervener.predict(intervener.set_everywhere(settings)).labels == model.test_classes
    leaked = model.data.leaked
    return Effect(
        before=mean_scores(leaked, accuracy=before),
        after=mean_scores(leaked, accuracy=after),
        fixed=model.test_rows[after & ~before].tolist(),
        broken=model.test_rows[before & ~after].tolist(),
        leak_note=leak_note(int(leaked.sum()), len(leaked)) if leaked.any() else None,
    )


def values_on_test_set(workspace: Workspace, concept: int, action: str) -> np.ndarray:
    """(test images,): what ``correct``, ``on`` or ``off`` sets a concept to in each. NaN sets nothing."""
    truth = load_model(workspace).test_truth[:, concept]
    title = named_tree(workspace).titles[concept]
    if action in ("on", "off"):
        return np.full(len(truth), _WORDS[action])
    if action != "correct":
        raise HcepError(f"'{title}' cannot be set to '{action}' on the test set. Use correct, on or off.")
    if np.isnan(truth).all():
        raise HcepError(f"'{title}' has no true labels, so it cannot be corrected. Force it on or off.")
    return truth


def effect_record(workspace: Workspace, effect: Effect) -> AccuracyChange:
    return AccuracyChange(
        n_test=len(load_model(workspace).test_rows),
        measure=concept_measure(workspace),
        before=effect.before,
        after=effect.after,
        fixed=[workspace.images.file(row) for row in effect.fixed],
        broken=[workspace.images.file(row) for row in effect.broken],
    )


def correction_gains(workspace: Workspace) -> dict[int, float | None]:
    """For each concept with true labels, the change in accuracy from correcting it alone; None in a large tree."""
    return _gains(load_model(workspace))


@lru_cache(4)
def _gains(model: ConceptModel) -> dict[int, float | None]:
    if len(model.network.tree) > _MOST_GAINS:
        return dict.fromkeys(correctable(model.network.tree, model.test_truth))
    return dict(single_gains(model.intervener, model.test_truth, model.test_classes))


def accuracy_curve(
    workspace: Workspace,
    network: str,
    scope: str,
    order: str,
    error_rate: float,
    without_leaks: bool = False,
    seed: int = 0,
) -> Curve:
    """``network`` is ``deep-hicem``, ``hicem`` or ``cem``. The corrector is wrong ``error_rate`` of the time."""

    def measure() -> Curve:
        model = load_model(workspace)
        data = model.data
        test = data.test[~data.leaked] if without_leaks else data.test
        intervener = Intervener(model.networks[network], data.x[test])
        truth = data.truth(intervener.tree)[test]
        return intervention_curve(intervener, truth, data.y[test], scope, order, error_rate, seed)

    return workspace.remember(("curve", network, scope, order, error_rate, without_leaks, seed), measure)


def random_curves(workspace: Workspace, scope: str, error_rate: float) -> list[Curve]:
    """The Deep-HiCEM's curve in random order, for each of a few seeds."""
    seeds = range(_RANDOM_ORDERS)
    return [accuracy_curve(workspace, "deep-hicem", scope, "random", error_rate, seed=seed) for seed in seeds]


def own_curve(workspace: Workspace, concepts: Sequence[int], error_rate: float) -> Curve:
    """The Deep-HiCEM's curve as these concepts are corrected in every test image, in this order."""
    model = load_model(workspace)
    test = model.intervener, model.test_truth, model.test_classes
    return intervention_curve(*test, error_rate=error_rate, only=concepts)


# Saved corrections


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
    values = _values(opened, settings)
    stored = opened.images.find(image) if isinstance(image, str) else -1
    if stored < 0:
        model = current_model(opened)
        cosines = model.data.x @ unit_query(opened, embedding_of(opened, image, row, progress))
        stored = int(model.rows[cosines.argmax()]) if cosines.max() >= _SAME_IMAGE else -1
    add_corrections(opened, stored, values)


def add_corrections(workspace: Workspace, row: int, values: Values) -> None:
    """They join those saved for the image before, and overrule any that they contradict.

    One about a concept that is being taught is an answer too.
    """
    if not values or any(value not in (0, 1) for _, value in values):
        raise HcepError("Only concepts that are set on or off can be saved. Set at least one, and none in between.")
    if load_model(workspace).position_of(row) < 0:
        raise HcepError(
            "A correction can be saved only for a labelled image that the concept model was given. "
            "Add this one to the workspace, label it, and retrain."
        )
    _, standing = named_tree(workspace).resolve([*saved_corrections(workspace, row), *values])
    replace_corrections(workspace, row, standing)
    for concept, value in values:
        if (id := named_tree(workspace).ids[concept]) in being_taught(workspace):
            teach_concept(workspace.name, id, yes=[row] if value else [], no=[] if value else [row])


def saved_corrections(workspace: Workspace, row: int) -> Values:
    tree = named_tree(workspace)
    position = str(load_model(workspace).position_of(row))
    marks = load_edits(workspace).marks
    return [(tree.index[id], float(own[position])) for id, own in marks.items() if position in own and id in tree.index]


def replace_corrections(workspace: Workspace, row: int, values: Values) -> None:
    """Corrections are stored among the edits, as the image's marks."""
    tree = named_tree(workspace)
    position = str(load_model(workspace).position_of(row))
    edits = load_edits(workspace)
    marks = {id: dict(own) for id, own in edits.marks.items()}
    for concept, _ in saved_corrections(workspace, row):
        del marks[tree.ids[concept]][position]
    for concept, value in values:
        marks.setdefault(tree.ids[concept], {})[position] = bool(value)
    save_edits(workspace, replace(edits, marks=marks))
