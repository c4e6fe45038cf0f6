"""Listing the concepts, and every image's label and concepts."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import NotRequired, TypedDict

import numpy as np
from cachetools import LRUCache, cached

from hcep_core.concepts.data import ConceptLabels, node_paths
from hcep_core.concepts.tree import ConceptTree
from hcep_core.datasets.dataset import SPLITS
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.labels import LabelledBy
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import provided_concepts, provided_labels
from hcep_core.tasks.discover.model import Cut, load_edits, load_model
from hcep_core.tasks.discover.parts import with_all_parts
from hcep_core.tasks.discover.taught import Teaching
from hcep_core.tasks.held_out import class_labels, classify
from hcep_core.tasks.labels.predictions import own_answers
from hcep_core.tasks.parts import edited_parts


class ImageLabels(TypedDict):
    row: int
    file: str
    split: str
    label: str | None
    """None if it has none, or is dropped."""
    predicted: str | None
    """None in a set without labels."""
    concepts: list[str]
    """The paths of those present, provided and discovered, at every level."""
    path: str | None
    """The label's path in the tree, by the present names."""
    labelled_by: str | None
    """``source``, ``person`` or ``machine``."""
    decided_by: str | None
    """The person who last labelled, kept or dropped it."""
    dropped: bool
    facts: dict[str, str]
    """The source's other columns."""
    prediction: NotRequired[str | None]
    """That of the user's own model. It and its ``confidence`` are there if any image has one."""
    confidence: NotRequired[float | None]


class ConceptRecord(TypedDict):
    path: str
    name: str
    discovered: bool
    origin: str
    """``provided``, ``kind``, ``part`` or ``taught``."""
    n_images: int
    stability: float | None
    """From 0 to 1; None for a provided or taught concept."""


def label_images(
    workspace: str, *, granularity: int | None = None, device: str | None = None, progress: Progress = silent
) -> list[ImageLabels]:
    """Each image's label, the class that its explanation ends in, and its concepts, as ``hcep labels`` gives them."""
    opened = read_workspace(workspace, device)
    images = opened.require_images()
    tree, present = concepts_of_images(opened, granularity, progress)
    order = np.array(tree.subtree(-1))
    rows = np.arange(len(images))
    leaves = opened.leaves if images.is_labelled else np.full(len(images), -1)
    answers = classify(opened.pursuit, images, rows)[0] if images.is_labelled else leaves
    labels = class_labels(opened.tree, leaves)
    predicted = class_labels(opened.tree, answers)
    paths = node_paths(opened.tree)
    now = opened.labelling
    splits = np.where(images.split < 0, opened.source_images.split, images.split)
    authors = opened.log.authors()
    facts = images.other_columns(rows)
    records = [
        ImageLabels(
            row=row,
            file=file,
            split=SPLITS[splits[row]],
            label=labels[row] or None,
            predicted=predicted[row] or None,
            concepts=[tree.titles[concept] for concept in order[present[row, order]]],
            path=paths[leaves[row]] if labels[row] else None,
            labelled_by=LabelledBy(now.by[row]).name.lower() if now.by[row] else None,
            decided_by=authors.get(row) or None,
            dropped=bool(now.dropped[row]),
            facts={name: cells[row] for name, cells in facts.items()},
        )
        for row, file in enumerate(images.files())
    ]
    if own := own_answers(opened):
        for row, record in enumerate(records):
            record["prediction"] = own.texts[row] or None
            record["confidence"] = own.confidence_in(row)
    return records


def as_rows(records: Sequence[ImageLabels]) -> list[dict[str, object]]:
    """The records as table rows, with a column for each fact. One that is named like ours gains "(source)"."""
    rows = []
    for record in records:
        row: dict[str, object] = {key: value for key, value in record.items() if key != "facts"}
        for name, cell in record["facts"].items():
            row[f"{name} (source)" if name.casefold() in row else name] = cell
        rows.append(row)
    return rows


def list_concepts(
    workspace: str, *, granularity: int | None = None, device: str | None = None, progress: Progress = silent
) -> list[ConceptRecord]:
    """The provided and discovered concepts, each before those under it, as ``hcep concepts`` gives them."""
    opened = read_workspace(workspace, device)
    tree, present = concepts_of_images(opened, granularity, progress)
    sizes = present.sum(0)
    stability = load_model(opened).stability if (tree.discovered & ~tree.is_taught).any() else {}
    return [
        ConceptRecord(
            path=tree.titles[concept],
            name=tree.names[concept],
            discovered=bool(tree.discovered[concept]),
            origin=tree.concepts[concept].origin,
            n_images=int(sizes[concept]),
            stability=stability.get(tree.ids[concept]),
        )
        for concept in tree.subtree(-1)
    ]


def concepts_of_images(
    workspace: Workspace, granularity: int | None, progress: Progress
) -> tuple[ConceptTree, np.ndarray]:
    """The concepts as edited and taught, and which each image has: (n, concepts) booleans."""
    found = teaching_of(workspace, granularity, progress).labels()
    return found.tree, found.labels


def teaching_of(workspace: Workspace, granularity: int | None = None, progress: Progress = silent) -> Teaching:
    """For all the images. Without a model, it starts from the provided concepts alone."""
    found = _found_in_images(workspace, granularity, progress)
    edited = edited_parts(workspace)
    repairs = load_edits(workspace).repairs if can_open_concepts(workspace) else {}
    return Teaching(workspace, found, np.arange(len(found.labels)), edited.parts if edited else None, repairs)


def _state_but_for_answers(workspace: Workspace, granularity: int | None, _: Progress) -> Hashable:
    folders = ((key, artifact["folder"]) for key, artifact in workspace.manifest["parts"].items() if key != "answers")
    return workspace.folder, frozenset(folders), granularity


@cached(LRUCache(2), _state_but_for_answers, Lock())
def _found_in_images(workspace: Workspace, granularity: int | None, progress: Progress) -> ConceptLabels:
    """The labels are booleans."""
    images = workspace.require_images()
    label = _labeller(workspace, granularity, progress)
    present = []
    for embeddings, rows in blocks_of(images.embeddings, np.arange(len(images))):
        progress("Labelling images", int(rows[0]), len(images))
        found = label(rows, unit_rows(embeddings))
        present.append(found.labels == 1)
    return ConceptLabels(found.tree, np.concatenate(present))


def _labeller(
    workspace: Workspace, granularity: int | None, progress: Progress
) -> Callable[[np.ndarray, np.ndarray], ConceptLabels]:
    """A function from some rows and their unit embeddings to their concepts."""
    if not can_open_concepts(workspace) and granularity is None:
        tree = provided_concepts(workspace)
        return lambda rows, x: ConceptLabels(tree, provided_labels(workspace, rows, workspace.tree, tree.ids))

    cut = Cut(workspace, granularity)
    findings = with_all_parts(workspace, cut.model.findings, progress)
    network = cut.model.network
    is_label = np.array([id not in workspace.images.attributes for id in findings.origin["provided"]])

    def label(rows: np.ndarray, x: np.ndarray) -> ConceptLabels:
        provided = provided_labels(workspace, rows, findings.hierarchy, findings.origin["provided"])
        is_blank = (workspace.images.labels[rows] < 0) & ~workspace.labelling.dropped[rows]
        is_blank &= np.isnan(provided[:, is_label]).all(1)
        if is_blank.any() and is_label.sum() > 1:  # a lone label would be guessed of anything
            provided[np.ix_(is_blank, is_label)] = findings.guess_provided(x[is_blank], network)[:, is_label]
        positions = findings.positions(rows)
        found = findings.label(cut.tree.without_parts(), x, provided, positions, network)
        return cut.edits.apply(ConceptLabels.gathered(cut.tree, found, findings.part_labels(rows)), positions)

    return label
