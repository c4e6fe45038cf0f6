"""The images that a classifier is scored on: a workspace's test images, or those of another source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from hcep_core.datasets.dataset import TEST, VAL, Dataset, positions
from hcep_core.datasets.readers.registry import read_source
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.matching import match_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import confinement
from hcep_core.store.images import ImageSet, blocks_of
from hcep_core.store.labels import LabelledBy
from hcep_core.store.results import other_test_images as other_test_images
from hcep_core.store.results import other_test_name as other_test_name
from hcep_core.store.results import scored_images as scored_images
from hcep_core.store.results import use_other_test as use_other_test
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.datasets import EmbeddedDataset, embed_for
from hcep_core.tasks.leakage import leaked_among, leaked_in_source

Measure = Literal["accuracy", "agreement"]
AGREEMENT_NOTE = (
    "Test labels that the machine gave are among these, so the scores say how far a model agrees with them, "
    "not how often it is right. Confirm the labels under Review, or test on images that you have put in these classes."
)


@dataclass(frozen=True)
class HeldOut:
    """Test images: their rows in their own set, files, embeddings (n, d) and true leaves (n,)."""

    rows: np.ndarray
    files: Sequence[str]
    x: np.ndarray
    truth: np.ndarray
    leaked: np.ndarray
    """(n,) booleans: whether training has a copy or a close relative of the image."""
    measure: Measure
    warnings: Sequence[str] = ()
    skipped: Sequence[Mapping[str, Any]] = ()

    def take(self, chosen: np.ndarray) -> Self:
        """The images at some positions."""
        return replace(
            self,
            rows=self.rows[chosen],
            files=[self.files[position] for position in chosen],
            x=self.x[chosen],
            truth=self.truth[chosen],
            leaked=self.leaked[chosen],
        )


def held_out_set(workspace: Workspace, limit: int | None = None) -> HeldOut:
    """The workspace's test images, evenly thinned to a ``limit``."""
    workspace.require_classes("nothing to score")
    _, rows = scored_images(workspace)
    if not len(rows):
        raise HcepError(f"'{workspace.name}' has no test images. Give a labelled folder or .npz with --test.")
    return held_out_rows(workspace, rows[:: math.ceil(len(rows) / limit)] if limit else rows)


def held_out_rows(workspace: Workspace, rows: np.ndarray) -> HeldOut:
    """Some of its ``scored_images``."""
    images, _ = scored_images(workspace)
    return HeldOut(
        rows=rows,
        files=images.files(rows),
        x=images.embeddings[rows],
        truth=workspace.tree.leaves[images.targets(workspace.tree)[rows]],
        leaked=leaked_among(workspace, rows, images),
        measure=pursuit_measure(workspace),
    )


def held_out_source(workspace: Workspace, source: str | Path, progress: Progress) -> HeldOut:
    """The test images of another source. Nothing is stored."""
    embedded = embed_test_source(workspace, source, progress)
    dataset = embedded.dataset
    return HeldOut(
        rows=dataset.numbers,
        files=dataset.files,
        x=np.concatenate(list(embedded.vectors())),
        truth=workspace.tree.leaves_of(dataset.tree.classes)[dataset.labels],
        leaked=leaked_in_source(workspace, embedded),
        measure="accuracy",
        warnings=dataset.warnings,
        skipped=dataset.skipped,
    )


def embed_test_source(workspace: Workspace, source: str | Path, progress: Progress) -> EmbeddedDataset:
    """A source's test images, under the workspace's classes and embedded by its backbone."""
    workspace.require_classes("nothing to score")
    dataset = read_source(Path(source).expanduser(), confinement())
    if not dataset.is_labelled:
        raise HcepError(f"'{source}' has no labels to score against. Label the images with the workspace's classes.")
    dataset = _with_classes_of(workspace, _test_split(dataset))
    return _warn_if_trained_on(workspace, embed_for(workspace, dataset, str(source), progress))


def _test_split(dataset: Dataset) -> Dataset:
    """A dataset's test split, or else its validation split, or else all of it."""
    for split in (TEST, VAL):
        if (dataset.split == split).any():
            return replace(dataset.keep(dataset.split == split), warnings=dataset.warnings)
    return dataset


def _with_classes_of(workspace: Workspace, dataset: Dataset) -> Dataset:
    """Each class becomes the one class of the workspace that it matches. The images of any other are left out."""
    tree = workspace.tree
    matches = match_classes(dataset.tree.classes, tree)
    labels = class_labels(tree, [leaves[0] if len(leaves) == 1 else -1 for leaves in matches.values()])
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


def _warn_if_trained_on(workspace: Workspace, embedded: EmbeddedDataset) -> EmbeddedDataset:
    images = workspace.images
    trained_on = images.digests[(images.labels >= 0) & (images.split != TEST)]
    count = int(np.isin(embedded.digests(images.dtype), trained_on).sum())
    if not count or workspace.labelling.by_names:
        return embedded
    total = len(embedded.dataset)
    warning = f"The workspace was trained on {count:,} of these {total:,} images, which flatters the scores."
    return replace(embedded, dataset=embedded.dataset.warn(warning))


def classify(pursuit: Pursuit, images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaf (rows,) that the default method gives each of some stored images, and its confidence."""
    codes = (pursuit.solve(block) for block, _ in blocks_of(images.embeddings, rows))
    leaves, confidences = zip(*((each.answers, np.asarray(each.confidence)) for each in codes), strict=True)
    return np.concatenate(leaves), np.concatenate(confidences)


def class_labels(tree: Hierarchy, nodes: Sequence[int] | np.ndarray) -> list[str]:
    """Each node's class, or an empty text if it is no leaf."""
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    return [label_of.get(int(node), "") for node in nodes]


def measure_on(workspace: Workspace, rows: np.ndarray) -> Measure:
    """What to call a score on some of the workspace's images. Against the machine's own labels it is agreement."""
    return "agreement" if (workspace.labelling.by[rows] == LabelledBy.MACHINE).any() else "accuracy"


def pursuit_measure(workspace: Workspace) -> Measure:
    """For the images that Evaluate scores."""
    images, rows = scored_images(workspace)
    return measure_on(workspace, rows) if images is workspace.images else "accuracy"


def concept_measure(workspace: Workspace) -> Measure:
    """For the workspace's own test images, on which concept models are scored."""
    return measure_on(workspace, np.flatnonzero(workspace.images.split == TEST))
