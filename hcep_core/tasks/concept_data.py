"""A workspace's images and labels as concept models take them."""

from collections.abc import Collection, Sequence

import numpy as np

from hcep_core.concepts.data import ConceptData, complete_labels, labels_from_hierarchy, node_paths, with_ancestors
from hcep_core.concepts.tree import find_concept
from hcep_core.datasets.dataset import TEST, TRAIN, VAL, positions
from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.store.workspace import Workspace

MOST_ROWS = {TRAIN: 30_000, VAL: 3_000, TEST: 10_000}
_MOST_CONCEPTS = 3000


def sample_rows(workspace: Workspace) -> np.ndarray:
    """All images, or for a large dataset a seeded sample of each split."""
    rng = np.random.default_rng(0)
    splits = workspace.images.split
    samples = [rng.permutation(np.flatnonzero(splits == split))[:most] for split, most in MOST_ROWS.items()]
    return np.sort(np.concatenate(samples))


def _column_labels(workspace: Workspace, rows: np.ndarray) -> dict[str, np.ndarray]:
    images = workspace.images
    if images.concepts is None:
        return {}
    return complete_labels(images.facts["concept_names"], np.asarray(images.concepts[rows], np.float32))


def _node_labels(
    workspace: Workspace, rows: np.ndarray, tree: Hierarchy, only: Collection[str] | None = None
) -> dict[str, np.ndarray]:
    images = workspace.images
    return labels_from_hierarchy(tree, positions(tree, images.tree.classes)[images.labels[rows]], only)


def provided_labels(workspace: Workspace, rows: np.ndarray, tree: Hierarchy, provided: Sequence[str]) -> np.ndarray:
    """(rows, provided)."""
    labels = _node_labels(workspace, rows, tree, set(provided)) | _column_labels(workspace, rows)
    return np.column_stack([labels[name] for name in provided])


def concept_data(workspace: Workspace, rows: np.ndarray, tree: Hierarchy, given: Collection[str] = ()) -> ConceptData:
    """The dataset's concept columns, or else the nodes of ``tree``. Classes are numbered as the dataset stores them.

    The top concepts are provided. So are the ``given`` columns and nodes, with those above them.
    """
    images = workspace.images
    if not (images.split == TEST).any():
        raise HcepError(
            f"Discovery needs training and test images, and '{workspace.name}' lacks them. Build one from images."
        )
    if images.concepts is None and len(tree) > _MOST_CONCEPTS:
        raise HcepError(
            f"A tree of over {_MOST_CONCEPTS:,} nodes is too large to use as concepts. Give concept columns."
        )
    labels = _column_labels(workspace, rows) or _node_labels(workspace, rows, tree)
    labels |= _node_labels(workspace, rows, tree, with_ancestors(set(given) - labels.keys()) - labels.keys())
    provided = with_ancestors(given)
    train, val, test = (np.flatnonzero(images.split[rows] == split) for split in (TRAIN, VAL, TEST))
    return ConceptData(
        x=unit_rows(images.embeddings[rows]),
        y=images.labels[rows].astype(np.int64),
        n_classes=len(tree.leaves),
        train=train,
        val=val,
        test=test,
        labels=labels,
        given=tuple(name for name in labels if name in provided),
    )


def own_concepts(workspace: Workspace) -> list[str]:
    """Every concept that the user has labels for: the concept columns, or else the tree's nodes."""
    return list(_column_labels(workspace, np.zeros(0, np.int64))) or node_paths(workspace.tree)


def splittable(workspace: Workspace) -> list[str]:
    """All that discovery can look under."""
    return list(dict.fromkeys([*own_concepts(workspace), *node_paths(workspace.tree)]))


def find_splittable(workspace: Workspace, texts: Sequence[str]) -> tuple[str, ...]:
    """The paths of concept columns or nodes, each given by its path or by a name that only one has."""
    paths = splittable(workspace)
    names = [path.rpartition("/")[2] for path in paths]
    return tuple(dict.fromkeys(paths[find_concept(text, paths, paths, names)] for text in texts))


def class_titles(workspace: Workspace) -> list[str]:
    """The present names of the classes, in the order of a concept model's outputs."""
    tree = workspace.tree
    return [tree.titles[leaf] for leaf in tree.leaves[positions(tree, workspace.images.tree.classes)]]
