"""Names for discovered concepts: a word that is true of the images, or else a number."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.overlap import f1_scores
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.tree import ConceptTree
from hcep_core.naming.groups import Group, Naming, name_groups
from hcep_core.naming.vocabulary import Vocabulary

_MOST_IMAGES = 12_000
_SAME_AS_CLASS = 0.9
_MOST_CLASSES = 3


class Names(NamedTuple):
    """By id."""

    chosen: dict[str, str]
    runners_up: dict[str, list[str]]


def name_concepts(found: Labelled, data: ConceptData, vocabulary: Vocabulary | None, settled: Collection[str]) -> Names:
    """For the discovered concepts whose ids are not ``settled``. It reads the training and validation images alone."""
    tree = found.tree
    wanted = [number for number in np.flatnonzero(tree.discovered).tolist() if tree.ids[number] not in settled]
    namings = words_for(found, data, vocabulary, wanted)
    names = list(tree.names)
    for concept in wanted:
        word = namings[concept].name if concept in namings else None
        taken = {names[sibling] for sibling in tree.children(tree.parents[concept])}
        options = [word, *_numbered_after_parent(tree, names, concept)]
        names[concept] = next((option for option in options if option and option not in taken), names[concept])
    runners_up = {tree.ids[concept]: naming.runners_up for concept, naming in namings.items()}
    return Names({tree.ids[concept]: names[concept] for concept in wanted}, runners_up)


def words_for(
    found: Labelled, data: ConceptData, vocabulary: Vocabulary | None, concepts: Collection[int]
) -> dict[int, Naming]:
    if vocabulary is None or not concepts:
        return {}
    tree = found.tree
    rows = np.sort(data.seen)[:: len(data.seen) // _MOST_IMAGES + 1]
    members = found.labels[rows].T == 1
    groups = [Group(tree.names[n], int(tree.parents[n]), members[n], n in concepts) for n in range(len(tree))]
    return name_groups(data.x[rows], groups, vocabulary)


def _numbered_after_parent(tree: ConceptTree, names: list[str], concept: int) -> list[str]:
    """Under a group that has a word, "apple 2" says more than "Fruit 31"."""
    parent = tree.parents[concept]
    if not tree.discovered[parent] or names[parent][-1].isdigit():
        return []
    return [f"{names[parent]} {number}" for number in range(1, len(tree.children(parent)) + 1)]


def class_names(found: Labelled, data: ConceptData, titles: list[str]) -> dict[str, str]:
    """By id, for each discovered concept that amounts to a few of the user's classes: their names."""
    y = data.y[data.train]
    sizes = np.bincount(y, minlength=len(titles))
    names: dict[str, str] = {}
    for concept in np.flatnonzero(found.tree.discovered):
        members = found.labels[data.train, concept] == 1
        classes = np.flatnonzero(2 * np.bincount(y[members], minlength=len(titles)) > sizes)
        is_alike = f1_scores(members[None], np.isin(y, classes)[None]).item() >= _SAME_AS_CLASS
        name = " or ".join(titles[number] for number in classes)
        if is_alike and len(classes) <= _MOST_CLASSES and name not in names.values():
            names[found.tree.ids[concept]] = name
    return names
