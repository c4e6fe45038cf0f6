"""Where answers fail: the candidates for weak groups, and their names."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np

from hcep_core.concepts.discovery.matching import f1_scores
from hcep_core.hierarchy.edits import class_above
from hcep_core.naming.groups import Group, name_groups
from hcep_core.review.weak_groups import FEWEST_ERRORS, WeakGroup, find_weak_classes, find_weak_groups
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.words import vocabulary_for
from hcep_core.tasks.labels.lookup import ClassLookup
from hcep_core.tasks.labels.relabel import predictions_of

_FEWEST_IN_CLASS = 20
_MOST_CLASSES = 100
_MOST_TO_NAME_BY = 5000
_SAME_CONCEPT = 0.75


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
    """For the images that have both a label and an answer."""

    rows: np.ndarray
    labels: np.ndarray
    wrong: np.ndarray
    notes: list[str]


def errors_of_predictions(workspace: Workspace) -> Errors:
    """Never against the machine's labels. An answer is right if it lies on the label's path, or under it."""
    now = workspace.labelling
    lookup = ClassLookup(workspace)
    answers = predictions_of(workspace)
    rows = np.flatnonzero((now.given != "") & (answers != ""))
    if not len(rows):
        return Errors(rows, rows, rows.astype(bool), ["No image has both a prediction and a label of yours."])
    meant = {answer: lookup.nearest_node(answer) for answer in set(answers[rows])}

    @cache
    def is_wrong(label: str, answer: str) -> bool:
        node = meant[answer]
        return node is None or not (lookup.lies_under(label, node) or node.startswith(f"{label}/"))

    wrong = np.array([is_wrong(*pair) for pair in zip(now.given[rows], answers[rows], strict=True)])
    unknown = sorted(answer for answer, node in meant.items() if node is None)
    notes = [f"The prediction {name_some(unknown)} names no one class here, and counts as wrong."] if unknown else []
    # Were a class's adopted parts searched one by one, a part that fails would have nothing to stand out from.
    given = set(workspace.source_images.tree.classes)
    whole = {label: class_above(label, given) or label for label in set(now.given[rows])}
    return Errors(rows, np.array([whole[label] for label in now.given[rows]], object), wrong, notes)


class _Concepts(NamedTuple):
    names: list[str]
    members: np.ndarray
    """(concepts, images)."""


def _discovered(workspace: Workspace, rows: np.ndarray, progress: Progress) -> _Concepts:
    """With the user's names and edits. A model that cannot be read leaves the sketched groups to do alone."""
    from hcep_core.tasks.discover.labels import labelled_blocks

    nothing = _Concepts([], np.zeros((0, len(rows)), bool))
    if not can_open_concepts(workspace):
        return nothing
    members = []
    try:
        for block in labelled_blocks(workspace, None, progress):
            tree = block.found.tree
            members.append((block.found.labels == 1)[np.isin(block.rows, rows)][:, tree.discovered])
    except HcepError:
        return nothing
    return _Concepts([tree.names[concept] for concept in np.flatnonzero(tree.discovered)], np.concatenate(members).T)


def _classes_to_search(errors: Errors) -> list[np.ndarray]:
    """The positions of the images of each class that could hold a weak group. Those with most errors come first."""
    y = np.unique(errors.labels.astype(str), return_inverse=True)[1]
    sizes = np.bincount(y)
    counts = np.bincount(y, errors.wrong)
    could = (sizes >= _FEWEST_IN_CLASS) & (counts >= FEWEST_ERRORS) & (counts < sizes)
    worst = [number for number in np.argsort(-counts, kind="stable") if could[number]]
    return [np.flatnonzero(y == number) for number in worst[:_MOST_CLASSES]]


def weak_groups_of(workspace: Workspace, errors: Errors, x: np.ndarray, progress: Progress) -> list[WeakGroupRecord]:
    """``x`` has the unit embeddings of ``errors.rows``. A whole class is weak only beyond its weak parts."""
    if not len(errors.rows):
        return []
    labels, y = np.unique(errors.labels.astype(str), return_inverse=True)
    found, n_tried = _weak_parts(workspace, errors, x, len(labels), progress)
    in_parts = np.isin(errors.rows, [row for _, record in found for row in record["rows"]])
    for group in find_weak_classes(y, errors.wrong, ~in_parts, n_tried):
        label = str(labels[group.candidate])
        whole = replace(group, members=y == group.candidate, n_wrong=int(errors.wrong[y == group.candidate].sum()))
        found.append((group.evidence, _record(_title(workspace, label), label, whole, errors.rows, errors.wrong, True)))
    return [record for _, record in sorted(found, key=lambda pair: -pair[0])]


def _weak_parts(
    workspace: Workspace, errors: Errors, x: np.ndarray, n_classes: int, progress: Progress
) -> tuple[list[tuple[float, WeakGroupRecord]], int]:
    """Each with its evidence; and the number of candidates, classes included. They are made blind to the errors."""
    classes = _classes_to_search(errors)
    if not classes:
        return [], n_classes
    from hcep_core.concepts.discovery.clustering.fit import sketch_groups  # only now, as it loads PyTorch

    concepts = _discovered(workspace, errors.rows, progress)
    progress("Looking for weak groups", 0, 0)
    candidates = []
    for own, sketched in zip(classes, sketch_groups(x, classes, workspace.manifest.get("seed", 0)), strict=True):
        discovered = concepts.members[:, own]
        candidates.append(np.concatenate([discovered[discovered.sum(1) >= FEWEST_ERRORS], sketched]))
    n_tried = n_classes + sum(map(len, candidates))

    found = []
    for own, offered in zip(classes, candidates, strict=True):
        groups = find_weak_groups(offered, errors.wrong[own], n_tried)
        label = errors.labels[own[0]]
        own_concepts = _Concepts(concepts.names, concepts.members[:, own])
        for group, name in zip(groups, _names(workspace, label, groups, x, own, own_concepts), strict=True):
            found.append((group.evidence, _record(name, label, group, errors.rows[own], errors.wrong[own])))
    return found, n_tried


def _record(
    name: str, label: str, group: WeakGroup, rows: np.ndarray, wrong: np.ndarray, is_whole_class: bool = False
) -> WeakGroupRecord:
    return WeakGroupRecord(
        name=name,
        label=label,
        rows=rows[group.members].tolist(),
        wrong=rows[group.members & wrong].tolist(),
        accuracy=float(1 - wrong[group.members].mean()),
        interval=group.interval,
        is_whole_class=is_whole_class,
        n_others=group.n_others,
        others_accuracy=1 - group.n_others_wrong / group.n_others,
    )


def _title(workspace: Workspace, label: str) -> str:
    tree = workspace.tree
    titles = dict(zip((node.label or node.id for node in tree.nodes), tree.names, strict=True))
    return titles.get(label, label.rpartition("/")[2])


def _names(
    workspace: Workspace, label: str, groups: list[WeakGroup], x: np.ndarray, own: np.ndarray, concepts: _Concepts
) -> list[str]:
    """That of the discovered concept that a group amounts to; else a word that is true of it; else a number."""
    if not groups:
        return []
    title = _title(workspace, label)
    names = [f"{title}, group {number}" for number in range(1, len(groups) + 1)]

    if vocabulary := vocabulary_for(workspace):
        sample = slice(None, None, len(own) // _MOST_TO_NAME_BY + 1)
        whole = Group(title, -1, np.ones(len(own), bool)[sample], needs_name=False)
        parts = [Group(name, 0, group.members[sample], True) for name, group in zip(names, groups, strict=True)]
        for number, naming in name_groups(x[own[sample]], [whole, *parts], vocabulary).items():
            names[number - 1] = naming.name or names[number - 1]
    if concepts.names:
        for number, scores in enumerate(f1_scores(np.array([group.members for group in groups]), concepts.members)):
            if scores.max() >= _SAME_CONCEPT:
                names[number] = concepts.names[scores.argmax()]
    return names
