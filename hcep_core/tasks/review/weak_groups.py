"""Finding and naming weak groups: classes, and subgroups of classes, on which a model fails unusually often."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import NamedTuple, Self, TypedDict

import numpy as np

from hcep_core.concepts.matching import f1_scores
from hcep_core.hierarchy.edits import class_above
from hcep_core.naming.groups import Group, name_groups
from hcep_core.review.weak_groups import FEWEST_ERRORS, WeakGroup, find_weak_classes, find_weak_groups
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.words import vocabulary_to_name
from hcep_core.tasks.labels.lookup import ClassLookup, class_name
from hcep_core.tasks.labels.predictions import predictions_of

_FEWEST_IN_CLASS = 20
_MOST_CLASSES = 100
_MOST_TO_NAME_BY = 5000
_SAME_CONCEPT_F1 = 0.75


class WeakGroupRecord(TypedDict):
    name: str
    label: str
    rows: list[int]
    wrong: list[int]
    """The rows among them whose answer is wrong."""
    accuracy: float
    interval: tuple[float, float]
    is_whole_class: bool
    n_others: int
    """The rest of its class, or for a whole class, the other classes' images."""
    others_accuracy: float


class Errors(NamedTuple):
    """The rows that have both a label and an answer, their labels, and whether each answer is wrong."""

    rows: np.ndarray
    labels: np.ndarray
    wrong: np.ndarray
    notes: list[str]

    @classmethod
    def none(cls, reason: str) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, object), np.zeros(0, bool), [reason])


class _Concepts(NamedTuple):
    names: list[str]
    members: np.ndarray
    """(concepts, images) booleans."""


def errors_of_predictions(workspace: Workspace) -> Errors:
    """A prediction is right if it lies on the label's path, or under it. Machine labels are not scored against."""
    lookup = ClassLookup(workspace)
    predictions = predictions_of(workspace)
    rows = np.flatnonzero((workspace.labelling.given != "") & (predictions != ""))
    if not len(rows):
        return Errors.none("No image has both a prediction and a label of yours.")
    labels = workspace.labelling.given[rows]
    nodes = {prediction: lookup.nearest_node(prediction) for prediction in set(predictions[rows])}

    @cache
    def is_wrong(label: str, prediction: str) -> bool:
        node = nodes[prediction]
        return node is None or not (lookup.lies_under(label, node) or node.startswith(f"{label}/"))

    wrong = np.array(list(map(is_wrong, labels, predictions[rows])))
    unknown = sorted(prediction for prediction, node in nodes.items() if node is None)
    notes = [f"The prediction {name_some(unknown)} names no one class here, and counts as wrong."] if unknown else []
    # Adopted subclasses count as their source's class. Alone, one that fails would have nothing to stand out from.
    source_classes = set(workspace.source_images.tree.classes)
    coarse = {label: class_above(label, source_classes) or label for label in set(labels)}
    return Errors(rows, np.array([coarse[label] for label in labels], object), wrong, notes)


def weak_groups_of(workspace: Workspace, errors: Errors, x: np.ndarray, progress: Progress) -> list[WeakGroupRecord]:
    """Strongest evidence first. ``x`` has the unit embeddings of ``errors.rows``.

    A whole class is weak only if it is so without its weak subgroups.
    """
    if not len(errors.rows):
        return []
    labels, y = np.unique(errors.labels.astype(str), return_inverse=True)
    found, n_tests = _weak_subgroups(workspace, errors, x, y, progress)
    in_subgroups = np.isin(errors.rows, [row for _, record in found for row in record["rows"]])
    for group in find_weak_classes(y, errors.wrong, ~in_subgroups, n_tests):
        label = str(labels[group.candidate])
        members = y == group.candidate
        whole = replace(group, members=members, n_wrong=int(errors.wrong[members].sum()))
        record = _record(class_name(workspace, label), label, whole, errors.rows, errors.wrong)
        found.append((group.evidence, {**record, "is_whole_class": True}))
    return [record for _, record in sorted(found, key=lambda pair: -pair[0])]


def _weak_subgroups(
    workspace: Workspace, errors: Errors, x: np.ndarray, y: np.ndarray, progress: Progress
) -> tuple[list[tuple[float, WeakGroupRecord]], int]:
    """Each with its evidence; and the number of candidates tested, whole classes included.

    The candidates are discovered concepts and clusters, which are made without seeing the errors.
    """
    n_classes = int(y.max()) + 1
    classes = _classes_to_search(y, errors.wrong)
    if not classes:
        return [], n_classes
    from hcep_core.concepts.discovery.clustering.fit import sketch_groups  # imported late, as it loads PyTorch

    concepts = _discovered_concepts(workspace, errors.rows, progress)
    progress("Looking for weak groups", 0, 0)
    candidates = []
    for own, clusters in zip(classes, sketch_groups(x, classes, workspace.seed), strict=True):
        discovered = concepts.members[:, own]
        candidates.append(np.concatenate([discovered[discovered.sum(1) >= FEWEST_ERRORS], clusters]))
    n_tests = n_classes + sum(map(len, candidates))

    found = []
    for own, own_candidates in zip(classes, candidates, strict=True):
        if groups := find_weak_groups(own_candidates, errors.wrong[own], n_tests):
            label = errors.labels[own[0]]
            names = _names(workspace, label, groups, x[own], _Concepts(concepts.names, concepts.members[:, own]))
            for group, name in zip(groups, names, strict=True):
                found.append((group.evidence, _record(name, label, group, errors.rows[own], errors.wrong[own])))
    return found, n_tests


def _classes_to_search(y: np.ndarray, wrong: np.ndarray) -> list[np.ndarray]:
    """The positions of the images of each class that could hold a weak subgroup, most errors first."""
    sizes = np.bincount(y)
    n_wrong = np.bincount(y, wrong)
    could_hold = (sizes >= _FEWEST_IN_CLASS) & (n_wrong >= FEWEST_ERRORS) & (n_wrong < sizes)
    worst = [number for number in np.argsort(-n_wrong, kind="stable") if could_hold[number]]
    return [np.flatnonzero(y == number) for number in worst[:_MOST_CLASSES]]


def _discovered_concepts(workspace: Workspace, rows: np.ndarray, progress: Progress) -> _Concepts:
    """With the user's names and edits. There are none if the concept model is missing or cannot be read."""
    from hcep_core.tasks.discover.labels import concepts_of_images  # imported late, as it loads PyTorch

    if can_open_concepts(workspace):
        with suppress(HcepError):
            tree, present = concepts_of_images(workspace, None, progress)
            return _Concepts(list(compress(tree.names, tree.discovered)), present[np.ix_(rows, tree.discovered)].T)
    return _Concepts([], np.zeros((0, len(rows)), bool))


def _names(workspace: Workspace, label: str, groups: list[WeakGroup], x: np.ndarray, concepts: _Concepts) -> list[str]:
    """For each subgroup of a class: the discovered concept that matches it, else a word true of it, else a number."""
    title = class_name(workspace, label)
    names = [f"{title}, group {number}" for number in range(1, len(groups) + 1)]
    if vocabulary := vocabulary_to_name(workspace, x):
        sample = slice(None, None, len(x) // _MOST_TO_NAME_BY + 1)
        whole = Group(title, -1, np.ones(len(x), bool)[sample], needs_name=False)
        subgroups = [Group(name, 0, group.members[sample], True) for name, group in zip(names, groups, strict=True)]
        for number, naming in name_groups(x[sample], [whole, *subgroups], vocabulary).items():
            names[number - 1] = naming.name or names[number - 1]
    if concepts.names:
        for number, scores in enumerate(f1_scores(np.array([group.members for group in groups]), concepts.members)):
            if scores.max() >= _SAME_CONCEPT_F1:
                names[number] = concepts.names[scores.argmax()]
    return names


def _record(name: str, label: str, group: WeakGroup, rows: np.ndarray, wrong: np.ndarray) -> WeakGroupRecord:
    return WeakGroupRecord(
        name=name,
        label=label,
        rows=rows[group.members].tolist(),
        wrong=rows[group.members & wrong].tolist(),
        accuracy=float(1 - wrong[group.members].mean()),
        interval=group.interval,
        is_whole_class=False,
        n_others=group.n_others,
        others_accuracy=1 - group.n_others_wrong / group.n_others,
    )
