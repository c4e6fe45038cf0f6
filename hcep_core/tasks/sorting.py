"""Sorting unlabelled images into typed classes, by the text encoder."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from hcep_core.datasets.readers.class_names import read_class_names
from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import Backend, check_shape
from hcep_core.pursuit.model import Pursuit
from hcep_core.store.images import blocks_of
from hcep_core.store.label_log import Action, Change
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.class_lookup import ClassLookup
from hcep_core.tasks.class_names import fit_class_names
from hcep_core.tasks.label_edits import record
from hcep_core.tasks.outcome import Outcome
from hcep_core.tasks.refitting import refitted


class Sorted(TypedDict):
    changed: int
    classes: dict[str, int]
    """How many images went to each."""
    warnings: list[str]


def sort_images(
    workspace: str, names: Sequence[str], *, device: str | None = None, progress: Progress = silent
) -> Sorted:
    """Give each unlabelled image the class whose name fits it best, as ``hcep sort`` does.

    ``names`` are the lines of a list, in which indents or slashes make groups. The labels are marked as the machine's.
    """
    opened = read_workspace(workspace, device)
    images = opened.require_images()
    rows = np.flatnonzero((opened.labelling.beneath == "") & ~opened.labelling.dropped)
    if not len(rows):
        raise HcepError(f"Every image of '{workspace}' has a label, so there is nothing to sort.")
    backbone = opened.require_text("sort images by their classes' names")
    lines = [names] if isinstance(names, str) else names
    tree, warnings = read_class_names("\n".join(lines), "the class names")
    if len(tree.leaves) < 2:
        raise HcepError("One class name leaves nothing to choose. Give two or more.")
    labels = _labels_of(tree, opened)

    pursuit = Pursuit(tree, fit_class_names(tree, backbone, opened.device, progress), Backend(opened.device))
    check_shape(images.embeddings, pursuit.width)
    answers = np.concatenate([pursuit.solve(block).answers for block, _ in blocks_of(images.embeddings, rows)]).tolist()
    changes = [Change(row, Action.GUESS, labels[leaf]) for row, leaf in zip(rows.tolist(), answers, strict=True)]
    record(opened, f"Sorted the unlabelled images by {len(labels):,} names", changes)
    refitted(workspace, device, progress)

    counts = {label: answers.count(leaf) for leaf, label in labels.items()}
    empty = [label for label, count in counts.items() if not count]
    if empty:
        warnings.append(f"No image fits {name_some(empty)}.")
    return Sorted(changed=len(changes), classes=counts, warnings=warnings)


def sort_as_job(name: str, names: Sequence[str], progress: Progress) -> Outcome:
    result = sort_images(name, names, progress=progress)
    summary = f"Images that the machine has labelled: {result['changed']:,}. Confirm or undo that in Review."
    return {"summary": summary, "warnings": result["warnings"]}


def _labels_of(tree: Hierarchy, workspace: Workspace) -> dict[int, str]:
    """By leaf. A name that the workspace knows stands for that class."""
    lookup = ClassLookup(workspace)
    labels = {}
    for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True):
        path = "/".join(tree.names[node].replace("/", "∕") for node in tree.path(leaf))
        labels[leaf] = lookup.existing(label) or lookup.existing(path) or path
    return labels
