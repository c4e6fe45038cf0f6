"""Auditing the user's own model: what it relies on, and where it fails. ``audit`` is the whole job."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.classifiers.base import ModelOptions, Preprocess
from hcep_core.datasets.dataset import TEST
from hcep_core.review.weak_groups import find_weak_groups
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.audit import Audit, AuditReport, Finding, Lead, ModelAnswers, save_audit, save_model
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.audit.answers import fit_to_features, problem_with, require_matched, run_model
from hcep_core.tasks.audit.concepts import AuditedConcepts
from hcep_core.tasks.audit.findings import Auditor, choose_targets, find_node
from hcep_core.tasks.audit.model import ModelRequest, OwnModel
from hcep_core.tasks.audit.results import EXAMPLE
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.discover.discover import discover_concepts
from hcep_core.tasks.labels.lookup import ClassLookup, class_name
from hcep_core.tasks.labels.predictions import apply_predictions, predictions_of, record_predictions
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
    the classes to audit.
    """
    opened = read_workspace(workspace, device)
    opened.require_images()
    opened.require_classes("no answer to audit")
    if model is not None and predictions is not None:
        raise HcepError("Give the model or a table of its predictions, not both.")
    if predictions is not None:
        warnings = apply_predictions(opened, TableFile.at(predictions, encoding))
        return _audit_table(read_workspace(workspace, device), warnings, progress)

    options = ModelOptions(architecture, tuple(map(str, classes)), size, crop, tuple(mean), tuple(std))
    request = ModelRequest(model, options, {str(key): value for key, value in (match or {}).items()}, preprocess)
    record = opened.manifest.get("model")
    if model is None and not record and predictions_of(opened).any():
        return _audit_table(opened, [], progress)
    own = OwnModel(opened, request.over(record) if model is None and record else request, progress)
    return audit(own, [labels] if isinstance(labels, str) else labels, seed, progress, on_finding)


def audit_as_job(name: str, progress: Progress, **arguments: Any) -> Outcome:
    """The page shows the report's notes itself."""
    audit_model(name, progress=progress, **arguments)
    return {}


def audit(
    model: OwnModel, labels: Sequence[str], seed: int, progress: Progress, on_finding: Callable[[Finding], None] | None
) -> AuditReport:
    workspace = model.workspace
    require_matched(model)
    for label in labels:
        find_node(model, label)

    # Run the model on every picture, and keep its answers unless they look like a mistake.
    with exclusive(workspace.name):
        answers = run_model(model)
        rows = np.flatnonzero((model.truth >= 0) & (answers.outputs >= 0))
        report = _report(workspace, rows, model.nodes[answers.outputs[rows]] == model.truth[rows], model.notes)
        report["model"] = model.title
        report["matching"] = model.matching
        report["preprocessing"] = model.classifier.preprocessor.description
        report["problem"] = problem_with(model, answers)
        if report["problem"]:
            save_model(workspace, model.record, None, None)
            return _finish(workspace, Audit(report, {}, {}))
        stored = ModelAnswers(model.texts, answers.outputs, answers.confidence)
        save_model(workspace, model.record, stored, fit_to_features(model, answers))
        texts = np.array([*model.texts, ""], object)[answers.outputs]
        record_predictions(workspace, f"Took predictions from '{model.title}'", dict(enumerate(texts)))
    if model.sees_thumbnails and model.spec != EXAMPLE:
        model.notes.append("This workspace keeps only thumbnails, so the model saw those, and may do worse on them.")

    # Try the concepts, and store each finding as it comes.
    workspace = _with_parts(workspace, model.notes, progress)
    with exclusive(workspace.name):
        concepts = AuditedConcepts(workspace, progress)
        progress("Choosing the concepts to test", 0, 0)
        auditor = Auditor(model, answers, concepts, choose_targets(model, answers, labels), seed)
        report["n_tried"] = len(auditor.experiments.candidates)
        result = Audit(report, {}, concepts.stored_splits())
        for finding, pictures in auditor.findings(progress):
            report["findings"] = sorted([*report["findings"], finding], key=lambda own: -own["effect"])
            result.pictures[finding["key"]] = pictures
            save_audit(workspace, result)
            if on_finding:
                on_finding(finding)
        if count := auditor.experiments.n_unfinished:
            model.notes.append(f"The trials ran out before {count:,} weaker candidates. For those, use --class.")
        report["weak_groups"] = list(Reviewer(workspace, progress).weak_groups)
        return _finish(workspace, result)


def _audit_table(workspace: Workspace, notes: list[str], progress: Progress) -> AuditReport:
    errors = errors_of_predictions(workspace)
    if not len(errors.rows):
        raise HcepError(f"{errors.notes[0]} Check the table's files and predictions.")
    report = _report(workspace, errors.rows, ~errors.wrong, [*notes, *errors.notes, _WITHOUT_MODEL])
    with workspace.updating() as draft:  # the answers are no longer those of any model that it knows
        draft.metadata["model"] = None
    workspace = _with_parts(workspace, report["notes"], progress)
    report["candidates"] = _leads(workspace, errors.rows, errors.wrong, AuditedConcepts(workspace, progress))
    report["weak_groups"] = list(Reviewer(workspace, progress).weak_groups)
    return _finish(workspace, Audit(report, {}, {}))


def _report(workspace: Workspace, rows: np.ndarray, is_right: np.ndarray, notes: list[str]) -> AuditReport:
    """With the accuracy alone, from the images that have both a label and an answer."""
    is_test = workspace.images.split[rows] == TEST
    has_test = is_test.sum() >= _FEWEST_TEST_IMAGES
    scored = is_right[is_test] if has_test else is_right
    return AuditReport(
        model=None,
        accuracy=float(scored.mean()),
        n_images=len(scored),
        split="test" if has_test else "all",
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


def _finish(workspace: Workspace, result: Audit) -> AuditReport:
    result.report["complete"] = True
    save_audit(workspace, result)
    return result.report


def _with_parts(workspace: Workspace, notes: list[str], progress: Progress) -> Workspace:
    """The workspace as it now is, after discovering its parts if it has none."""
    if has_pictures(workspace) and edited_parts(workspace) is None:
        try:
            discover_concepts(workspace.name, recipe="parts", device=workspace.device, progress=progress)
        except HcepError as error:
            notes.append(f"No parts could be discovered, so none was tried. {error}")
    return read_workspace(workspace.name, workspace.device)


def _leads(workspace: Workspace, rows: np.ndarray, wrong: np.ndarray, concepts: AuditedConcepts) -> list[Lead]:
    """For each class, the concepts whose images are wrongly given it far more often than the others are."""
    lookup = ClassLookup(workspace)
    predictions = predictions_of(workspace)[rows]
    labels = workspace.labelling.given[rows]
    meanings = {text: lookup.existing(text) or "" for text in set(predictions)}
    answered = np.array([meanings[text] for text in predictions], object)
    given = sorted(set(answered[wrong]) - {""}) if concepts.ids else []
    leads = []
    for label in given:
        is_other = labels != label
        others = rows[is_other]
        mistaken = (wrong & (answered == label))[is_other]
        for group in find_weak_groups(concepts.present[others].T, mistaken, len(concepts.ids) * len(given)):
            sentence = (
                f"Images of other classes are taken for '{class_name(workspace, label)}' in "
                f"{group.n_wrong:,} of {group.members.sum():,} with '{concepts.names[group.candidate]}', and in "
                f"{group.n_others_wrong:,} of {group.n_others:,} without."
            )
            lead = Lead(
                label=label,
                concept=concepts.paths[group.candidate],
                sentence=sentence,
                rows=np.flatnonzero(concepts.present[:, group.candidate]).tolist(),
                wrong=others[group.members & mistaken].tolist(),
            )
            leads.append((group.evidence, lead))
    return [lead for _, lead in sorted(leads, key=lambda pair: -pair[0])]
