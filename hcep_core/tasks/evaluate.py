"""Scoring the pursuit methods on test images, finding their mistakes, and measuring what the tree adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.comparison import MethodComparison
from hcep_core.pursuit.explanation import SURE
from hcep_core.pursuit.metrics import break_down, leak_note, mistake_heights, score_without_note
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method, untrained_methods
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.edits import read_tree_history
from hcep_core.store.results import (
    Evaluation,
    EvaluationReport,
    SolverSettings,
    read_evaluation,
    read_report,
    save_evaluation,
    save_test_images,
    scored_images,
)
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import EVALUATIONS, Workspace, read_workspace
from hcep_core.tasks.held_out import (
    HeldOut,
    class_labels,
    embed_test_source,
    held_out_set,
    held_out_source,
    pursuit_measure,
)
from hcep_core.tasks.labels.predictions import OWN_MODEL, own_answers
from hcep_core.tasks.leakage import leaked_among
from hcep_core.tasks.localisation import Localisation, score_localisation
from hcep_core.tasks.types import Outcome

# What a page can score while its user waits: so many images, and so many pairs of an image and a node.
_QUICK_IMAGES = 3000
_QUICK_PAIRS = 4_000_000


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
    n_leaked: int
    notes: list[str]
    maps: NotRequired[Localisation]
    skipped: NotRequired[Sequence[Mapping[str, Any]]]
    warnings: NotRequired[list[str]]


def evaluate_workspace(
    workspace: str,
    *,
    test: str | Path | None = None,
    shots: int | None = None,
    methods: Sequence[str] = (),
    curves: bool = False,
    maps: bool = False,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> DetailedReport:
    """Score methods, by default all that the workspace can run, as ``hcep evaluate`` does. Nothing is stored.

    ``maps`` scores the heatmaps and the parts too, against the boxes and masks of its own test images.
    """
    opened = read_workspace(workspace, device)
    opened.require_classes("nothing to score")
    chosen = list(dict.fromkeys(check_method(method) for method in methods))
    comparison = opened.method_comparison if shots is None else opened.method_comparison.with_shots(shots, seed)
    held_out = held_out_set(opened) if test is None else held_out_source(opened, test, progress)

    evaluation = _score(comparison, held_out, chosen or comparison.default_methods, curves=curves, progress=progress)

    report = _in_detail(evaluation, opened.tree, held_out, comparison.omissions(chosen))
    if maps:
        report["maps"] = score_localisation(opened, progress)
    if test is not None:
        report["skipped"] = held_out.skipped
        report["warnings"] = list(held_out.warnings)
    return report


def store_evaluation(name: str, test: str | None = None, progress: Progress = silent) -> Outcome:
    """Store the full evaluation, with curves, for the Evaluate page. ``test`` is stored too, as the test images."""
    with exclusive(name):
        workspace = read_workspace(name)
        warnings: Sequence[str] = ()
        if test:
            embedded = embed_test_source(workspace, test, progress)
            save_test_images(workspace, embedded.dataset, embedded.blocks(progress), Path(test).expanduser())
            warnings = embedded.dataset.warnings
            workspace = read_workspace(name)
        held_out = held_out_set(workspace)
        comparison = workspace.method_comparison
        evaluation = _score(comparison, held_out, comparison.default_methods, curves=True, progress=progress)
        save_evaluation(workspace, evaluation)
    return {"warnings": warnings}


def current_evaluation(workspace: Workspace) -> Evaluation:
    """The stored one if it is current. Otherwise the methods that need no training, on at most 3,000 images."""

    def load() -> Evaluation:
        if part := workspace.first_ready(*EVALUATIONS):
            return read_evaluation(workspace, part)
        sample = _quick_sample(workspace)
        return _score(workspace.method_comparison, sample, untrained_methods(), head=False)

    return workspace.remember("evaluation", load)


def _quick_sample(workspace: Workspace) -> HeldOut:
    return held_out_set(workspace, min(_QUICK_IMAGES, _QUICK_PAIRS // len(workspace.tree) + 1))


def _score(
    comparison: MethodComparison,
    test: HeldOut,
    methods: Sequence[str],
    head: bool = True,
    curves: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """With ``head``, the paper's linear classifier is trained on each method's codes, and scored too."""
    scores = {}
    answers = {}
    for done, method in enumerate(methods):
        progress("Scoring methods", done, len(methods))
        scores[method], codes = comparison.score(test.x, test.truth, method, head, progress, test.leaked)
        answers[method] = codes.answers
    fit = comparison.pursuit.fit
    settings = SolverSettings(
        ridge=fit.ridge,
        temperature=fit.temperature.base,
        shrinkage=fit.shrinkage,
        beam=comparison.pursuit.default_beam,
        name_weight=fit.shaping.name_weight if fit.shaping else 0.0,
    )
    report = EvaluationReport(n_test=len(test.x), methods=scores, settings=settings)
    if curves:
        report["curves"] = comparison.curves(test.x, test.truth, test.leaked, progress)
    return Evaluation(report, test.rows, test.truth, answers)


def _in_detail(evaluation: Evaluation, tree: Hierarchy, test: HeldOut, notes: list[str]) -> DetailedReport:
    images = [
        ImageAnswers(row=row, file=file, label=label, answers={})
        for row, file, label in zip(test.rows.tolist(), test.files, class_labels(tree, test.truth), strict=True)
    ]
    methods: dict[str, Any] = {}
    for method, answers in evaluation.answers.items():
        methods[method] = {**evaluation.report["methods"][method], **break_down(tree, answers, test.truth)}
        for image, label in zip(images, class_labels(tree, answers), strict=True):
            image["answers"][method] = label
    n_leaked = int(test.leaked.sum())
    return {
        **evaluation.report,
        "methods": methods,
        "images": images,
        "measure": test.measure,
        "n_leaked": n_leaked,
        "notes": [*notes, leak_note(n_leaked, len(images))] if n_leaked else notes,
    }


def leaked_in(workspace: Workspace, evaluation: Evaluation) -> np.ndarray:
    """(n,) booleans, for the images of an evaluation."""
    images, _ = scored_images(workspace)
    return leaked_among(workspace, evaluation.rows, images)


def describe_leaks(workspace: Workspace, evaluation: Evaluation, right: np.ndarray) -> str:
    """How many of its images are leaked, and the share of ``right`` (n,) without them. Empty if none is."""
    return score_without_note(right, leaked_in(workspace, evaluation), pursuit_measure(workspace))


def own_evaluation(workspace: Workspace, evaluation: Evaluation) -> Evaluation | None:
    """The answers of the user's own model, for those of an evaluation's images where it names a class of the tree."""
    own = own_answers(workspace)
    if own is None or scored_images(workspace)[0] is not workspace.images:
        return None
    answers = own.nodes[evaluation.rows]
    kept = answers >= 0
    only = Evaluation(evaluation.report, evaluation.rows[kept], evaluation.truth[kept], {OWN_MODEL: answers[kept]})
    return only if kept.any() else None


def find_mistakes(workspace: Workspace, evaluation: Evaluation, method: str) -> tuple[np.ndarray, list[int]]:
    """A method's answers (n,), as Explain gives them; and the positions of its mistakes, farthest in the tree first."""
    answers = evaluation.answers[method]
    if method in SOLVERS and SOLVERS[method].needs_training:  # without stored weights, it is trained anew
        images, _ = scored_images(workspace)
        answers = workspace.method_comparison.codes(images.embeddings[evaluation.rows], method).answers
    heights = mistake_heights(workspace.tree, answers, evaluation.truth)
    return answers, np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)].tolist()


class ConceptModelScores(TypedDict):
    model: str
    task_accuracy: float | None
    provided_auc: float | None
    discovered_auc: float | None
    without_leaks: NotRequired[dict[str, Any] | None]


def concept_model_scores(workspace: Workspace) -> tuple[list[ConceptModelScores], str]:
    """The stored scores of the baselines and the Deep-HiCEM, where current; and a note if test images are leaked."""
    models = []
    if workspace.status("baselines") == "ready":
        models += workspace.read_json("baselines", "baselines.json")
    if workspace.status("concepts") == "ready":
        report = read_report(workspace)
        models.append({"model": f"Deep-HiCEM ({report['recipe']} recipe)"} | report)
    if not models:
        return [], ""
    leaked = leaked_among(workspace, np.flatnonzero(workspace.images.split == TEST))
    return models, leak_note(int(leaked.sum()), len(leaked)) if leaked.any() else ""


@dataclass(frozen=True)
class TreeScores:
    """What a tree adds to the answers. Group sizes count classes, so they mean the same in trees of any shape."""

    right: np.ndarray
    """(n,) booleans."""
    mistake_group_size: float | None
    """Of the smallest group that holds both a wrong answer and the truth. None if there is no mistake."""
    unsure_group_size: float | None
    """Of the last sure step, for the images whose class is not sure. None if all are."""


def compare_trees(workspace: Workspace) -> tuple[dict[str, TreeScores], np.ndarray]:
    """The scores of the tree, the one before it and a shuffled one, by title; and which test images are leaked."""
    tree = workspace.tree
    trees = {"This tree": tree}
    if history := read_tree_history(workspace):
        earlier = Hierarchy.from_records(history[-1]["tree"])
        trees["Before the last edit"] = graft(earlier, tree.classes, workspace.images.tree)
    trees["Its classes shuffled"] = shuffled(tree)

    test = _quick_sample(workspace)
    classes = class_labels(tree, test.truth)
    scores = {}
    for title, candidate in trees.items():
        pursuit = Pursuit(candidate, workspace.pursuit.fit, workspace.pursuit.backend)
        scores[title] = score_tree(pursuit, test.x, classes)
    return scores, test.leaked


def score_tree(pursuit: Pursuit, x: np.ndarray, classes: list[str]) -> TreeScores:
    """On embeddings (n, d) of known ``classes``."""
    tree = pursuit.tree
    truth = tree.leaves_of(classes)
    probabilities = pursuit.leaf_probabilities(x)
    answers = tree.leaves[probabilities.argmax(1)]
    paths = tree.paths[answers]
    sizes = np.append(tree.sum_up(np.ones(len(tree.leaves))), len(tree.leaves))  # node -1 is the root

    def typical_size(is_step: np.ndarray) -> float | None:
        """Of each path's last such step, unless that is a leaf. The mean is geometric, as steps divide the classes."""
        smallest = sizes[np.where(is_step, paths, -1)].min(1)
        groups = smallest[smallest > 1]
        return float(np.exp(np.log(groups).mean())) if len(groups) else None

    is_shared = paths == tree.paths[truth]
    is_sure = np.take_along_axis(tree.sum_up(probabilities.T).T, paths, axis=1) >= SURE
    return TreeScores(answers == truth, typical_size(is_shared), typical_size(is_sure))


def shuffled(tree: Hierarchy, seed: int = 0) -> Hierarchy:
    """The control: the same shape, with the classes dealt to its leaves at random."""
    dealt = dict(zip(tree.leaves.tolist(), np.random.default_rng(seed).permutation(tree.classes).tolist(), strict=True))
    return Hierarchy(replace(node, label=dealt.get(number)) for number, node in enumerate(tree.nodes))
