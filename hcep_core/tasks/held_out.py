"""A score against the machine's own labels is agreement, not accuracy."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from hcep_core.datasets.dataset import TEST, VAL, Dataset, positions
from hcep_core.datasets.readers.registry import read_source
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.matching import match_classes
from hcep_core.linalg.vectors import check_shape
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import confinement
from hcep_core.store.labels import By
from hcep_core.store.results import (
    scored_images,
)
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.datasets import EmbeddedDataset, embed_for
from hcep_core.tasks.embed.images import check_same_backbone
from hcep_core.tasks.leakage import leaked_among, leaked_in_source

Measure = Literal["accuracy", "agreement"]
AGREEMENT_NOTE = (
    "Test labels that the machine gave are among these, so the scores say how far a model agrees with them, "
    "not how often it is right. Confirm the labels under Review, or test on images that you have put in these classes."
)


def measure_on(workspace: Workspace, rows: np.ndarray) -> Measure:
    return "agreement" if (workspace.labelling.by[rows] == By.MACHINE).any() else "accuracy"


def pursuit_measure(workspace: Workspace) -> Measure:
    """For the images that Evaluate scores."""
    images, rows = scored_images(workspace)
    return measure_on(workspace, rows) if images is workspace.images else "accuracy"


def concept_measure(workspace: Workspace) -> Measure:
    """For the workspace's own test images, on which concept models are scored."""
    return measure_on(workspace, np.flatnonzero(workspace.images.split == TEST))


# MERGED The images to score on: a workspace's own test images, or those of another source.
@dataclass(frozen=True)
class HeldOut:
    """Test images: their rows in their own set, embeddings (n, d) and true leaves (n,)."""

    rows: np.ndarray
    x: np.ndarray
    truth: np.ndarray
    leaked: np.ndarray
    """(n,) booleans."""


def held_out_set(workspace: Workspace, limit: int | None = None) -> HeldOut:
    """Evenly thinned to a ``limit``."""
    workspace.require_classes("nothing to score")
    images, rows = scored_images(workspace)
    if not len(rows):
        raise HcepError(f"'{workspace.name}' has no test images. Give a labelled folder or .npz with --test.")
    if limit:
        rows = rows[:: math.ceil(len(rows) / limit)]
    truth = workspace.tree.leaves[images.targets(workspace.tree)[rows]]
    return HeldOut(rows, images.embeddings[rows], truth, leaked_among(workspace, rows, images))


def other_test(workspace: Workspace, embedded: EmbeddedDataset) -> HeldOut:
    dataset = embedded.dataset
    x = np.concatenate(list(embedded.vectors()))
    truth = workspace.tree.leaves_of(dataset.tree.classes)[dataset.labels]
    return HeldOut(dataset.numbers, x, truth, leaked_in_source(workspace, embedded))


def _relabel(dataset: Dataset, workspace: Workspace) -> Dataset:
    """A source's test images, or all if it has none, under the workspace's classes."""
    for split in (TEST, VAL):
        if (dataset.split == split).any():
            dataset = replace(dataset.keep(dataset.split == split), warnings=dataset.warnings)
            break
    tree = workspace.tree
    matches = match_classes(dataset.tree.classes, tree)
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    labels = [label_of[found[0]] if len(found) == 1 else "" for found in matches.values()]
    if not len(dataset) or not any(labels):
        raise HcepError(
            f"None of the test classes ({name_some(matches, 3)}) is a class of '{workspace.name}' "
            f"({name_some(tree.classes, 3)}). Label the images with its classes."
        )
    if unknown := [given for given, label in zip(matches, labels, strict=True) if not label]:
        dataset = dataset.warn(f"The test class {name_some(unknown)} is not in the workspace, and was left out.")
    known = keep_classes(tree, set(labels))
    targets = np.append(positions(known, labels), -1)[dataset.labels]
    return replace(dataset, tree=known, labels=targets).keep(targets >= 0)


def embed_test_source(workspace: Workspace, source: str | Path, progress: Progress) -> EmbeddedDataset:
    workspace.require_classes("nothing to score")
    dataset = read_source(Path(source).expanduser(), confinement())
    if not dataset.is_labelled:
        raise HcepError(f"'{source}' has no labels to score against. Label the images with the workspace's classes.")
    dataset = _relabel(dataset, workspace)
    if dataset.embeddings is None:
        return _noting_seen(embed_for(workspace, dataset, progress), workspace)
    check_same_backbone(workspace, dataset.backbone, str(source))
    check_shape(dataset.embeddings, workspace.width)
    return _noting_seen(EmbeddedDataset(dataset), workspace)


def _noting_seen(embedded: EmbeddedDataset, workspace: Workspace) -> EmbeddedDataset:
    images = workspace.images
    trained_on = images.digests[(images.labels >= 0) & (images.split != TEST)]
    count = int(np.isin(embedded.digests(images.dtype), trained_on).sum())
    if not count or workspace.labelling.by_names:
        return embedded
    total = len(embedded.dataset)
    warning = f"The workspace was trained on {count:,} of these {total:,} images, which flatters the scores."
    return replace(embedded, dataset=embedded.dataset.warn(warning))
