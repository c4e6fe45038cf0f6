"""A workspace's images and labels as concept models take them. Importing this loads no PyTorch."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from hcep_core.concepts.data import (
    ConceptData,
    TrainingLabels,
    complete_labels,
    labels_from_hierarchy,
    node_paths,
    provided_tree,
    with_ancestors,
)
from hcep_core.concepts.discovery.options import GRANULARITIES
from hcep_core.concepts.tree import ConceptTree, find_concept
from hcep_core.datasets.dataset import STAND_IN_CLASS, TEST, TRAIN, VAL, positions
from hcep_core.hierarchy.edits import class_above
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.leakage import leaked_among

MOST_ROWS = {TRAIN: 30_000, VAL: 3_000, TEST: 10_000}
_MOST_CONCEPTS = 3000


def sample_rows(workspace: Workspace) -> np.ndarray:
    """All images, or for a large dataset a seeded sample of each split."""
    rng = np.random.default_rng(0)
    splits = workspace.images.split
    samples = [sample_of(np.flatnonzero(splits == split), most, rng) for split, most in MOST_ROWS.items()]
    return np.sort(np.concatenate(samples))


def concept_data(
    workspace: Workspace,
    rows: np.ndarray,
    tree: Hierarchy,
    also_provided: Collection[str] = (),
    training_labels: TrainingLabels | None = None,
) -> ConceptData:
    """Some images, labelled with the dataset's concept columns or else with the nodes of ``tree``.

    The top concepts are provided. So are those in ``also_provided``, with their ancestors; the rest are the bank.
    The attributes and their values are provided beside either.
    The classes and splits are the current ones, unless ``training_labels`` gives those of a stored model.
    """
    images = workspace.images
    training_labels = training_labels or current_training_labels(workspace, rows)
    if TEST not in training_labels.split or TRAIN not in training_labels.split:
        raise HcepError(
            f"Discovery needs labelled training and test images, and '{workspace.name}' lacks them. "
            "Label more of its images, or build one from images."
        )
    if images.concepts is None and len(tree) > _MOST_CONCEPTS:
        raise HcepError(
            f"A tree of over {_MOST_CONCEPTS:,} nodes is too large to use as concepts. Give concept columns."
        )
    targets = positions(tree, training_labels.classes)[training_labels.y]
    labels = _column_labels(workspace, rows) or labels_from_hierarchy(tree, targets)
    labels |= _attribute_labels(workspace, rows)
    labels |= labels_from_hierarchy(tree, targets, with_ancestors(set(also_provided) - labels.keys()) - labels.keys())
    provided = with_ancestors([*also_provided, *images.attributes])
    train, val, test = (np.flatnonzero(training_labels.split == split) for split in (TRAIN, VAL, TEST))
    return ConceptData(
        x=unit_rows(images.embeddings[rows]),
        y=training_labels.y.astype(np.int64),
        n_classes=len(tree.leaves),
        train=train,
        val=val,
        test=test,
        labels=labels,
        also_provided=tuple(name for name in labels if name in provided),
        find_leaked=partial(leaked_among, workspace, rows[test]),
        attributes=tuple(images.attributes),
    )


def current_training_labels(workspace: Workspace, rows: np.ndarray) -> TrainingLabels:
    images = workspace.images
    return TrainingLabels(images.tree.classes, images.labels[rows], images.split[rows])


def _column_labels(workspace: Workspace, rows: np.ndarray) -> dict[str, np.ndarray]:
    images = workspace.images
    if images.concepts is None:
        return {}
    return complete_labels(images.facts["concept_names"], np.asarray(images.concepts[rows], np.float32))


def _attribute_labels(workspace: Workspace, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {path: labels[rows] for path, labels in workspace.images.attributes.items()}


def column_labels(workspace: Workspace, rows: np.ndarray) -> dict[str, np.ndarray]:
    """By path, the labels that the source's columns give some images. NaN is a blank cell."""
    return _column_labels(workspace, rows) | _attribute_labels(workspace, rows)


def provided_labels(workspace: Workspace, rows: np.ndarray, tree: Hierarchy, provided: Sequence[str]) -> np.ndarray:
    """(rows, provided): the present labels for concept columns, or for nodes of an earlier ``tree``. NaN is unknown."""
    images = workspace.images
    y = np.append(_targets_in(tree, images.tree.classes), -1)[images.labels[rows]]
    by_node = labels_from_hierarchy(tree, y, set(provided))
    labels = {name: np.where(y < 0, np.float32(np.nan), column) for name, column in by_node.items()}
    labels |= column_labels(workspace, rows)
    columns = np.column_stack([labels[name] for name in provided])
    columns[workspace.labelling.dropped[rows]] = np.nan
    return columns


def _targets_in(tree: Hierarchy, classes: Sequence[str]) -> np.ndarray:
    """Each class's position among those of an earlier tree, or that of the class that it was split from, or -1."""
    if tree.classes == [STAND_IN_CLASS]:
        return np.zeros(len(classes), np.int64)
    known = set(tree.classes)
    return positions(tree, [class_above(label, known) or "" for label in classes])


def own_concepts(workspace: Workspace) -> list[str]:
    """Every concept that the user has labels for: the yes/no columns or else the tree's nodes, and the attributes."""
    columns = list(_column_labels(workspace, np.zeros(0, np.int64)))
    return list(dict.fromkeys([*(columns or node_paths(workspace.tree)), *workspace.images.attributes]))


def provided_concepts(workspace: Workspace) -> ConceptTree:
    """Those of a workspace that has no concept model."""
    attributes = workspace.images.attributes
    return provided_tree(
        [path for path in own_concepts(workspace) if "/" not in path or path in attributes], attributes
    )


def splittable(workspace: Workspace) -> list[str]:
    """The paths of all that discovery can look under: the concept columns and the tree's nodes."""
    return list(dict.fromkeys([*own_concepts(workspace), *node_paths(workspace.tree)]))


def find_splittable(workspace: Workspace, texts: Sequence[str]) -> tuple[str, ...]:
    """Some of those paths, each given in full or by a name that only one has. A lone text will do."""
    if not texts:
        return ()
    paths = splittable(workspace)
    names = [path.rpartition("/")[2] for path in paths]
    wanted = [texts] if isinstance(texts, str) else texts
    return tuple(dict.fromkeys(paths[find_concept(text, paths, paths, names)] for text in wanted))


def check_granularity(granularity: int, is_offered: bool) -> None:
    if granularity not in GRANULARITIES:
        raise HcepError(f"The granularity must be from {GRANULARITIES[0]} to {GRANULARITIES[-1]}, not {granularity}.")
    if granularity and not is_offered:
        raise HcepError("Only the default recipe keeps concepts of every granularity. Discover with that one.")


def has_pictures(workspace: Workspace) -> bool:
    """Whether it has thumbnails, and a backbone to compute their patch vectors with."""
    return bool(workspace.backbone) and workspace.has_thumbnails


def class_titles(workspace: Workspace) -> list[str]:
    """The present names of the classes, in the order of a concept model's outputs."""
    tree = workspace.tree
    return [tree.titles[leaf] for leaf in tree.leaves[positions(tree, workspace.images.tree.classes)]]
