"""Auditing the user's own model: what it relies on, and where it fails. ``audit`` is the whole job."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.classifiers.base import ModelOptions, Preprocess
from hcep_core.datasets.dataset import TEST
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.audit import (
    Audit,
    AuditReport,
    Finding,
    ModelAnswers,
    read_audit,
    save_attempt,
    save_audit,
    save_model,
)
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.audit.answers import fit_to_features, problem_with, run_model, too_few_matched
from hcep_core.tasks.audit.concepts import AuditedConcepts
from hcep_core.tasks.audit.findings import Auditor, choose_targets, find_node
from hcep_core.tasks.audit.model import ModelRequest, OwnModel
from hcep_core.tasks.audit.results import EXAMPLE
from hcep_core.tasks.audit.table import find_leads, take_table
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.discover.discover import discover_concepts
from hcep_core.tasks.labels.predictions import predictions_of, record_predictions
from hcep_core.tasks.labels.relabel import TableFile
from hcep_core.tasks.parts import edited_parts
from hcep_core.tasks.review.review import Reviewer
from hcep_core.tasks.review.weak_groups import errors_of_predictions
from hcep_core.tasks.types import Outcome

_FEWEST_TEST_IMAGES = 30
_WITHOUT_MODEL = (
    "Only the model's answers are here, so nothing can be proved by experiment, and nothing repaired. "
    "For that, give the model itself."
)


def audit_model(
    workspace: str,
    model: Any = None,
    *,
    predictions: str | Path | None = None,
    architecture: str | None = None,
    classes: Sequence[str] = (),
    match: Mapping[str, str] | None = None,
    size: int | None = None,
    crop: float | None = None,
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    preprocess: Preprocess | None = None,
    labels: Sequence[str] = (),
    anyway: bool = False,
    encoding: str | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
    on_finding: Callable[[Finding], None] | None = None,
) -> AuditReport:
    """What a model relies on, strongest first, and where it fails, as ``hcep audit`` gives it.

    ``model`` is a folder, a file, a name on the hub or a ``torch.nn.Module``, for which ``preprocess`` may turn a PIL
    image into its input. By default it is the one audited last. ``predictions`` is a table of answers in its place.
    ``classes`` names its outputs in order, and ``match`` gives some of them the workspace's classes. ``labels`` picks
    the classes to audit. With ``anyway``, answers that look like a mistake are audited too.
    """
    opened = read_workspace(workspace, device)
    opened.require_images()
    opened.require_classes("no answer to audit")
    options = ModelOptions(architecture, tuple(map(str, classes)), size, crop, tuple(mean), tuple(std))
    request = ModelRequest(model, options, {str(key): value for key, value in (match or {}).items()}, preprocess)
    if predictions is not None:
        if model is not None:
            raise HcepError("Give the model or a table of its predictions, not both.")
        warnings = take_table(opened, TableFile.at(predictions, encoding), request)
        return _audit_table(read_workspace(workspace, device), warnings, progress)

    # Any correction is of the last attempt, if that had a problem.
    attempt, audited = opened.manifest.get("attempt"), opened.manifest.get("model")
    record = (attempt or audited) if any([*options, match, anyway]) else (audited or attempt)
    if model is None and not record and predictions_of(opened).any():
        return _audit_table(opened, [], progress)
    own = OwnModel(opened, request.over(record) if model is None and record else request, progress)
    return audit(own, [labels] if isinstance(labels, str) else labels, anyway, seed, progress, on_finding)


def audit_as_job(name: str, progress: Progress, **arguments: Any) -> Outcome:
    """The page shows the report's notes itself."""
    audit_model(name, progress=progress, **arguments)
    return {}


def audit(
    model: OwnModel,
    labels: Sequence[str],
    anyway: bool,
    seed: int,
    progress: Progress,
    on_finding: Callable[[Finding], None] | None,
) -> AuditReport:
    workspace = model.workspace
    report = _blank_report(model.notes)
    report["model"] = model.title
    report["matching"] = model.matching
    report["preprocessing"] = model.classifier.preprocessor.description
    if problem := too_few_matched(model):
        save_attempt(workspace, model.record, {**report, "problem": problem})
        raise HcepError(problem)
    for label in labels:
        find_node(model, label)

    # Run the model on every picture, and keep its answers unless they look like a mistake.
    with exclusive(workspace.name):
        answers = run_model(model)
        rows = np.flatnonzero((model.truth >= 0) & (answers.outputs >= 0))
        _add_accuracy(report, workspace, rows, model.nodes[answers.outputs[rows]] == model.truth[rows])
        if not anyway and (problem := problem_with(model, answers)):
            report["problem"] = problem
            save_attempt(workspace, model.record, report)
            return report
        stored = ModelAnswers(model.texts, answers.outputs, answers.confidence)
        save_model(workspace, model.record, stored, fit_to_features(model, answers))
        texts = np.array([*model.texts, ""], object)[answers.outputs]
        record_predictions(workspace, model.title, dict(enumerate(texts)), alone=True)
    if model.sees_thumbnails and model.spec != EXAMPLE:
        model.notes.append("This workspace keeps only thumbnails, so the model saw those, and may do worse on them.")

    # Try the concepts, and store each finding as it comes.
    earlier = _earlier_audit(workspace)
    workspace = _with_parts(workspace, model.notes, progress)
    with exclusive(workspace.name):
        concepts = AuditedConcepts(workspace, progress)
        targets = choose_targets(model, answers, labels)
        pictures = {}
        if earlier and labels and workspace.status("audit") == "ready":  # the other classes' findings stay
            audited = set(map(model.label_of, targets))
            report["findings"] = [own for own in earlier.report["findings"] if own["label"] not in audited]
            pictures = {own["key"]: earlier.pictures[own["key"]] for own in report["findings"]}
            concepts.add_stored_splits(earlier.splits)
        progress("Choosing the concepts to test", 0, 0)
        auditor = Auditor(model, answers, concepts, targets, seed)
        report["n_tried"] = len(auditor.experiments.candidates)
        result = Audit(report, pictures, concepts.stored_splits())
        for finding, shown in auditor.findings(earlier.report["findings"] if earlier else [], progress):
            report["findings"] = sorted([*report["findings"], finding], key=lambda own: -own["effect"])
            pictures[finding["key"]] = shown
            save_audit(workspace, result)
            if on_finding:
                on_finding(finding)
        if count := auditor.experiments.n_unfinished:
            model.notes.append(f"The trials ran out before {count:,} weaker candidates. For those, use --class.")
        return _finish(workspace, result, progress)


def _earlier_audit(workspace: Workspace) -> Audit | None:
    """None if it is damaged, so that auditing again mends it."""
    with suppress(HcepError):
        return read_audit(workspace)
    return None


def _audit_table(workspace: Workspace, notes: list[str], progress: Progress) -> AuditReport:
    errors = errors_of_predictions(workspace)
    if not len(errors.rows):
        raise HcepError(f"{errors.notes[0]} Check the table's files and predictions.")
    report = _blank_report([*notes, *errors.notes, _WITHOUT_MODEL])
    _add_accuracy(report, workspace, errors.rows, ~errors.wrong)
    save_model(workspace, None, None, None)
    workspace = _with_parts(workspace, report["notes"], progress)
    report["candidates"] = find_leads(workspace, errors.rows, errors.wrong, AuditedConcepts(workspace, progress))
    return _finish(workspace, Audit(report, {}, {}), progress)


def _add_accuracy(report: AuditReport, workspace: Workspace, rows: np.ndarray, is_right: np.ndarray) -> None:
    """From the images that have both a label and an answer."""
    is_test = workspace.images.split[rows] == TEST
    if is_test.sum() >= _FEWEST_TEST_IMAGES:
        report["split"] = "test"
        is_right = is_right[is_test]
    report["accuracy"] = float(is_right.mean())
    report["n_images"] = len(is_right)


def _blank_report(notes: list[str]) -> AuditReport:
    return AuditReport(
        model=None,
        accuracy=None,
        n_images=0,
        split="all",
        problem=None,
        findings=[],
        candidates=[],
        weak_groups=[],
        matching=[],
        preprocessing=None,
        n_tried=0,
        complete=False,
        notes=notes,
    )


def _finish(workspace: Workspace, result: Audit, progress: Progress) -> AuditReport:
    result.report["weak_groups"] = list(Reviewer(workspace, progress).weak_groups)
    result.report["complete"] = True
    save_audit(workspace, result)
    return result.report


def _with_parts(workspace: Workspace, notes: list[str], progress: Progress) -> Workspace:
    """The workspace as it now is, after discovering its parts if it has none."""
    if has_pictures(workspace) and edited_parts(workspace) is None:
        try:
            discover_concepts(workspace.name, recipe="parts", device=workspace.device, progress=progress)
        except HcepError as error:
            notes.append(f"No concept model could be trained, so any parts here belong to this audit alone. {error}")
    return read_workspace(workspace.name, workspace.device)
