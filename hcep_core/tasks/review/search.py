"""Finding a workspace's images by a phrase or an example, and sorting them into typed classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.backbones.cache import embed_texts
from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.class_names import read_class_names
from hcep_core.files.text import clean
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import check_shape, unit_rows
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.labels import Action, Change
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.embed.images import embedding_of, unit_query
from hcep_core.tasks.embed.words import fit_class_names
from hcep_core.tasks.held_out import classify
from hcep_core.tasks.labels.history import record_step, refit_if_needed
from hcep_core.tasks.labels.lookup import ClassLookup
from hcep_core.tasks.types import Outcome

_LONGEST_PATH = 255


class Match(TypedDict):
    row: int
    file: str
    score: float
    """The cosine with the query. A phrase's are far lower than an image's, so compare them only with each other."""


def find_images(
    workspace: str,
    query: str | Path | np.ndarray,
    *,
    top: int = 20,
    device: str | None = None,
    progress: Progress = silent,
) -> list[Match]:
    """The images most like a phrase, an image file, a stored image's name or an embedding, as ``hcep find`` gives."""
    if top < 1:
        raise HcepError("The number of images to find must be at least 1.")
    opened = read_workspace(workspace, device)
    opened.require_images()
    if isinstance(query, str) and not _names_an_image(opened, query):
        return most_like(opened, phrase_embedding(opened, query, progress), top)
    return most_like(opened, embedding_of(opened, query, 0, progress), top)


def _names_an_image(workspace: Workspace, text: str) -> bool:
    if has_image_suffix(text) or workspace.images.find(text) >= 0:
        return True
    return len(text.encode()) <= _LONGEST_PATH and Path(text).is_file()


def phrase_embedding(workspace: Workspace, phrase: str, progress: Progress = silent) -> np.ndarray:
    phrase = clean(phrase)
    if not phrase:
        raise HcepError("The phrase is blank. Type what to look for.")
    backbone = workspace.require_text("look for a phrase")
    return embed_texts(backbone, [phrase, f"a photo of {phrase}."], workspace.device, progress).mean(0)


def most_like(workspace: Workspace, embedding: np.ndarray, top: int, among: np.ndarray | None = None) -> list[Match]:
    """The images with the highest cosine. ``among`` (n,) marks those to search; dropped ones are never searched."""
    images = workspace.images
    query = unit_query(workspace, embedding)
    is_kept = ~workspace.labelling.dropped
    rows = np.flatnonzero(is_kept if among is None else is_kept & among)
    if not len(rows):
        return []
    scores = np.concatenate([unit_rows(block) @ query for block, _ in blocks_of(images.embeddings, rows)])
    best = np.argsort(-scores, kind="stable")[:top]
    return [Match(row=int(rows[n]), file=images.file(rows[n]), score=float(scores[n])) for n in best]


class Sorted(TypedDict):
    changed: int
    classes: dict[str, int]
    """How many images went to each."""
    warnings: list[str]


def sort_images(
    workspace: str, names: Sequence[str], *, device: str | None = None, progress: Progress = silent
) -> Sorted:
    """Give each unlabelled image the class whose name fits it best, as ``hcep sort`` does.

    ``names`` are the lines of a list, in which indents or slashes make groups. They become machine labels.
    """
    opened = read_workspace(workspace, device)
    images = opened.require_images()
    rows = np.flatnonzero((opened.labelling.given == "") & ~opened.labelling.dropped)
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
    answers = classify(pursuit, images, rows)[0].tolist()
    changes = [Change(row, Action.GUESS, labels[leaf]) for row, leaf in zip(rows.tolist(), answers, strict=True)]
    record_step(opened, f"Sorted the unlabelled images by {len(labels):,} names", changes)
    refit_if_needed(workspace, device, progress)

    counts = {label: answers.count(leaf) for leaf, label in labels.items()}
    if empty := [label for label, count in counts.items() if not count]:
        warnings.append(f"No image fits {name_some(empty)}.")
    return Sorted(changed=len(changes), classes=counts, warnings=warnings)


def sort_as_job(name: str, names: Sequence[str], progress: Progress) -> Outcome:
    result = sort_images(name, names, progress=progress)
    summary = f"Images that were given a machine label: {result['changed']:,}. Confirm or undo that in Review."
    return {"summary": summary, "warnings": result["warnings"]}


def _labels_of(tree: Hierarchy, workspace: Workspace) -> dict[int, str]:
    """The label to give for each leaf. A name that the workspace knows stands for that class."""
    lookup = ClassLookup(workspace)
    labels = {}
    for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True):
        path = "/".join(tree.names[node].replace("/", "∕") for node in tree.path(leaf))
        labels[leaf] = lookup.existing(label) or lookup.existing(path) or path
    return labels
