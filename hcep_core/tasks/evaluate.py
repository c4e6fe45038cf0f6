"""Evaluating the pursuit methods on a workspace's test images, or on others."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.comparison import MethodComparison
from hcep_core.pursuit.metrics import break_down, leak_note
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method, untrained_methods
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.results import (
    Evaluation,
    EvaluationReport,
    SolverSettings,
    current_evaluation_artifact,
    read_evaluation,
    save_evaluation,
    save_test_images,
    scored_images,
)
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.held_out import HeldOut, embed_test_source, held_out_set, other_test, pursuit_measure
from hcep_core.tasks.leakage import leaked_among
from hcep_core.tasks.types import Outcome

# MERGED Evaluating the pursuit methods on a workspace's test images, or on others.
_QUICK_ROWS = 3000
_QUICK_CELLS = 4_000_000


class ImageAnswers(TypedDict):
    row: int
    file: str
    label: str
    answers: dict[str, str]
    """Each method's class for it."""


class DetailedReport(EvaluationReport):
    """Each of its methods also has the ``classes`` and ``confusions`` of a ``Breakdown``."""

    images: list[ImageAnswers]
    measure: str
    """``agreement`` if some of the test labels are the machine's, and otherwise ``accuracy``."""
    n_leaked: NotRequired[int]
    skipped: NotRequired[Sequence[Mapping[str, Any]]]
    warnings: NotRequired[list[str]]
    notes: NotRequired[list[str]]


def _score(
    method_comparison: MethodComparison, test: HeldOut, methods: Sequence[str], head: bool, progress: Progress
) -> Evaluation:
    scores = {}
    answers = {}
    for done, method in enumerate(methods):
        progress("Scoring methods", done, len(methods))
        scores[method], codes = method_comparison.score(test.x, test.truth, method, head, progress, test.leaked)
        answers[method] = codes.answers
    fit = method_comparison.pursuit.fit
    settings = SolverSettings(
        ridge=fit.ridge,
        temperature=fit.temperature.base,
        shrinkage=fit.shrinkage,
        beam=method_comparison.pursuit.default_beam,
    )
    settings["name_weight"] = fit.shaping.name_weight if fit.shaping else 0.0
    report = EvaluationReport(n_test=len(test.x), methods=scores, settings=settings)
    return Evaluation(report, test.rows, test.truth, answers)


def _in_detail(evaluation: Evaluation, tree: Hierarchy, files: Sequence[str], measure: str) -> DetailedReport:
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    images = [
        ImageAnswers(row=row, file=file, label=label_of[leaf], answers={})
        for row, file, leaf in zip(evaluation.rows.tolist(), files, evaluation.truth.tolist(), strict=True)
    ]
    methods: dict[str, Any] = {}
    for method, answers in evaluation.answers.items():
        methods[method] = {**evaluation.report["methods"][method], **break_down(tree, answers, evaluation.truth)}
        for image, leaf in zip(images, answers.tolist(), strict=True):
            image["answers"][method] = label_of[leaf]
    return {**evaluation.report, "methods": methods, "images": images, "measure": measure}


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
) -> DetailedReport:
    """Score methods, by default all that the workspace can run, as ``hcep evaluate`` does. Nothing is stored."""
    opened = read_workspace(workspace, device)
    opened.require_classes("nothing to score")
    chosen = list(dict.fromkeys(check_method(method) for method in methods))
    method_comparison = opened.method_comparison if shots is None else opened.method_comparison.with_shots(shots, seed)
    embedded = None if test is None else embed_test_source(opened, test, progress)
    if embedded:
        held_out = other_test(opened, embedded)
        files = embedded.dataset.files
    else:
        held_out = held_out_set(opened)
        files = scored_images(opened)[0].files(held_out.rows)

    evaluation = _score(method_comparison, held_out, chosen or method_comparison.default_methods, True, progress)
    report = _in_detail(evaluation, opened.tree, files, "accuracy" if embedded else pursuit_measure(opened))
    report["n_leaked"] = int(held_out.leaked.sum())
    report["notes"] = method_comparison.omissions(chosen)
    if report["n_leaked"]:
        report["notes"].append(leak_note(report["n_leaked"], report["n_test"]))
    if embedded:
        report["skipped"] = embedded.dataset.skipped
        report["warnings"] = list(embedded.dataset.warnings)
    if curves:
        report["curves"] = method_comparison.curves(held_out.x, held_out.truth, held_out.leaked, progress)
    return report


def store_evaluation(name: str, test: str | None = None, progress: Progress = silent) -> Outcome:
    """The full evaluation, with curves, kept for the Evaluate page. ``test`` is kept too, as the test images."""
    with exclusive(name):
        warnings = _add_test_images(name, test, progress) if test else ()
        workspace = read_workspace(name)
        held_out = held_out_set(workspace)
        method_comparison = workspace.method_comparison
        evaluation = _score(method_comparison, held_out, method_comparison.default_methods, True, progress)
        evaluation.report["curves"] = method_comparison.curves(held_out.x, held_out.truth, held_out.leaked, progress)
        save_evaluation(workspace, evaluation)
    return {"warnings": warnings}


def _add_test_images(name: str, source: str, progress: Progress) -> tuple[str, ...]:
    workspace = read_workspace(name)
    embedded = embed_test_source(workspace, source, progress)
    save_test_images(workspace, embedded.dataset, embedded.blocks(progress), Path(source).expanduser())
    return embedded.dataset.warnings


def answers_of(workspace: Workspace, evaluation: Evaluation, method: str) -> np.ndarray:
    """As Explain gives them. An evaluation that stored no weights cannot vouch for a trained method's."""
    if not SOLVERS[method].needs_training:
        return evaluation.answers[method]
    return workspace.method_comparison.codes(scored_images(workspace)[0].embeddings[evaluation.rows], method).answers


def leaked_in(workspace: Workspace, evaluation: Evaluation) -> np.ndarray:
    """(rows,) booleans."""
    return leaked_among(workspace, evaluation.rows, scored_images(workspace)[0])


def current_evaluation(workspace: Workspace) -> Evaluation:
    """The stored one if it is current. Otherwise the solvers that need no training, on at most 3,000 images."""

    def load() -> Evaluation:
        if part := current_evaluation_artifact(workspace):
            return read_evaluation(workspace, part)
        sample = held_out_set(workspace, min(_QUICK_ROWS, _QUICK_CELLS // len(workspace.tree) + 1))
        return _score(workspace.method_comparison, sample, untrained_methods(), False, silent)

    return workspace.remember("evaluation", load)
