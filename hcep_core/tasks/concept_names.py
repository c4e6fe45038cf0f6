"""Names for discovered concepts, from the user's classes and from the phrase bank."""

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery import pipeline
from hcep_core.concepts.discovery.candidates import f1_scores
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.store.parts.concepts import class_titles
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.phrases import bank_for

_SAME_AS_CLASS, _MOST_CLASSES = 0.9, 3


def suggest_names(workspace: Workspace, discovery: pipeline.Discovery, data: ConceptData) -> dict[str, list[str]]:
    """For each discovered concept, phrases that suit its images and set them apart from its parent's others."""
    bank = bank_for(workspace)
    tree, labels, x = discovery.found.tree, discovery.found.labels[data.train], data.x[data.train]
    suggestions = {}
    for concept in np.flatnonzero(tree.discovered):
        own = labels[:, concept] == 1
        others = (labels[:, tree.parents[concept]] == tree.positive[concept]) & ~own
        if bank and bank.vectors.shape[1] == x.shape[1] and own.any() and others.any():
            mean = x[own].mean(0)
            suggestions[tree.ids[concept]] = bank.nearest(mean - x[others].mean(0), like=mean)
    return suggestions


def _as_classes(labels: np.ndarray, y: np.ndarray, titles: list[str]) -> list[str]:
    """The name of the few classes that a concept's labels (n,) amount to, if they do."""
    classes = np.flatnonzero(2 * np.bincount(y[labels], minlength=len(titles)) > np.bincount(y, minlength=len(titles)))
    alike = f1_scores(labels[None], np.isin(y, classes)[None]).item() >= _SAME_AS_CLASS
    return [" or ".join(titles[number] for number in classes)] * bool(alike and len(classes) <= _MOST_CLASSES)


def first_names(workspace: Workspace, discovery: pipeline.Discovery, data: ConceptData) -> Edits:
    """Without a bank, a concept that is just a few of the user's classes takes their names; others, a phrase."""
    tree, titles, labels = discovery.found.tree, class_titles(workspace), discovery.found.labels[data.train] == 1
    phrases, names = suggest_names(workspace, discovery, data), dict[str, str]()
    for concept in np.flatnonzero(tree.discovered):
        options = _as_classes(labels[:, concept], data.y[data.train], titles)
        options += [*phrases.get(tree.ids[concept], []), tree.names[concept]]
        names[tree.ids[concept]] = next(name for name in options if name not in names.values())
    return Edits(names)
