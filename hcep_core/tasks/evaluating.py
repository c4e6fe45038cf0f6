"""Evaluating the pursuit methods on a workspace's test images, or on others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.datasets.dataset import TEST, VAL, Dataset, positions
from hcep_core.datasets.readers.sources import read_source
from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.files import match_classes
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape
from hcep_core.pursuit.evaluation import Contest
from hcep_core.pursuit.solvers.registry import check_method, untrained_methods
from hcep_core.store.access import confinement
from hcep_core.store.array_files import read_arrays, write_arrays
from hcep_core.store.drafts import draft_of, exclusive, write_json
from hcep_core.store.parts.images import ImageSet, write_images
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.ingestion import Embedded, embed
from hcep_core.tasks.inputs import check_same_backbone

_QUICK_ROWS = 3000


@dataclass(frozen=True)
class Evaluation:
    """A report, and for the test images that it covers, their rows, true leaves and each method's answers."""

    report: dict[str, Any]
    rows: np.ndarray
    truth: np.ndarray
    answers: dict[str, np.ndarray]


def scored_images(workspace: Workspace) -> tuple[ImageSet, np.ndarray]:
    """The test images that were added later, or else the dataset's own; and their rows."""
    if workspace.status("test") != "ready":
        return workspace.images, np.flatnonzero(workspace.images.split == TEST)

    def load() -> ImageSet:
        with workspace.reading("test") as folder:
            return ImageSet(folder)

    images = workspace.remember("test", load)
    return images, np.arange(len(images))


def _relabel(dataset: Dataset, workspace: Workspace) -> Dataset:
    """A source's test images, or all if it has none, under the workspace's classes."""
    for split in (TEST, VAL):
        if (dataset.split == split).any():
            dataset = replace(dataset.keep(dataset.split == split), warnings=dataset.warnings)
            break
    tree, matches = workspace.tree, match_classes(dataset.tree.classes, workspace.tree)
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
    targets = positions(known, labels)[dataset.labels]
    return replace(dataset, tree=known, labels=targets).keep(targets >= 0)


def _embed_test(workspace: Workspace, source: str | Path, progress: Progress) -> Embedded:
    dataset = _relabel(read_source(Path(source).expanduser(), confinement()), workspace)
    if dataset.embeddings is None:
        return embed(dataset, workspace.require_backbone(), workspace.device, None, progress)
    check_same_backbone(workspace, dataset.backbone, str(source))
    check_shape(dataset.embeddings, workspace.pursuit.width)
    return Embedded(dataset)


def _run(
    contest: Contest, x: np.ndarray, truth: np.ndarray, methods: Sequence[str], head: bool, progress: Progress
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    scores, answers = {}, {}
    for done, method in enumerate(methods):
        progress("Scoring methods", done, len(methods))
        scores[method], codes = contest.score(x, truth, method, head)
        answers[method] = codes.answers
    fit = contest.pursuit.fit
    settings = {"ridge": fit.ridge, "temperature": fit.temperature.base, "shrinkage": fit.shrinkage}
    return {"n_test": len(x), "methods": scores, "settings": settings | {"beam": contest.pursuit.default_beam}}, answers


def own_test(workspace: Workspace, limit: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, embeddings and true leaves of the test images, evenly thinned to a ``limit``."""
    images, rows = scored_images(workspace)
    if not len(rows):
        raise HcepError(f"'{workspace.name}' has no test images. Give a labelled folder or .npz with --test.")
    rows = rows[:: -(-len(rows) // limit) if limit else 1]
    return rows, images.embeddings[rows], workspace.tree.leaves[images.targets(workspace.tree)[rows]]


def evaluate_workspace(
    workspace: str,
    *,
    test: str | Path | None = None,
    shots: int | None = None,
    methods: Sequence[str] = (),
    curves: bool = False,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Score methods, by default all that the workspace can run, as ``hcep evaluate`` does. Nothing is stored."""
    opened, methods = read_workspace(workspace, device), [*dict.fromkeys(map(check_method, methods))]
    contest = opened.contest if shots is None else opened.contest.with_shots(shots, seed)
    notes: dict[str, Any] = {}
    if test is None:
        _, x, truth = own_test(opened)
    else:
        embedded = _embed_test(opened, test, progress)
        dataset = replace(embedded.dataset, read=None)
        x = np.concatenate([vectors for vectors, _ in replace(embedded, dataset=dataset).blocks(silent)])
        truth = opened.tree.leaves_of(dataset.tree.classes)[dataset.labels]
        notes = {"skipped": dataset.skipped, "warnings": list(dataset.warnings)}
    report = _run(contest, x, truth, methods or contest.methods, True, progress)[0] | notes
    return report | {"curves": contest.curves(x, truth, progress)} if curves else report


def store_evaluation(name: str, test: str | None = None, progress: Progress = silent) -> dict[str, Any]:
    """The full evaluation, with curves, kept for the Evaluate page. ``test`` is kept too, as the test images."""
    warnings: tuple[str, ...] = ()
    with exclusive(name):
        if test:
            workspace = read_workspace(name)
            embedded = _embed_test(workspace, test, progress)
            warnings = embedded.dataset.warnings
            with draft_of(name) as draft:
                write_images(draft.add("test", workspace.stamp("dataset")), embedded.dataset, embedded.blocks(progress))
                draft.commit(workspace.manifest)
        workspace = read_workspace(name)
        (rows, x, truth), contest = own_test(workspace), workspace.contest
        report, answers = _run(contest, x, truth, contest.methods, True, progress)
        report["curves"] = contest.curves(x, truth, progress)
        with draft_of(name) as draft:
            folder = draft.add("evaluation", workspace.stamp("dataset", "hierarchy", "test"))
            write_json(folder / "report.json", report)
            write_arrays(folder / "answers.safetensors", {"rows": rows, "truth": truth, **answers})
            draft.commit(workspace.manifest)
    return {"warnings": warnings}


def current_evaluation(workspace: Workspace) -> Evaluation:
    """The stored one if it is current. Otherwise the solvers that need no training, on at most 3,000 images."""

    def load() -> Evaluation:
        if workspace.status("evaluation") != "ready":
            rows, x, truth = own_test(workspace, min(_QUICK_ROWS, 4_000_000 // len(workspace.tree) + 1))
            report, answers = _run(workspace.contest, x, truth, untrained_methods(), False, silent)
            return Evaluation(report, rows, truth, answers)
        report = workspace.read_json("evaluation", "report.json")
        with workspace.reading("evaluation") as folder:
            arrays = read_arrays(folder / "answers.safetensors")
            return Evaluation(report, arrays.pop("rows"), arrays.pop("truth"), arrays)

    return workspace.remember("evaluation", load)
