"""The experiments of Hierarchical Concept Embedding and Pursuit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hcep_core.papers import published
from hcep_core.papers.report import Rows, Steps, dataset_of
from hcep_core.pursuit.comparison import CurvePoint, MethodComparison, MethodScores
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.pursuit.synthetic import Construction, recover
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.geometry import measure_geometry
from hcep_core.tasks.held_out import held_out_set

_CONSTRUCTIONS = (Construction(), Construction(orientation="random"), Construction(orientation="random", noise=1e-3))
_SCORES = ("accuracy", "head_accuracy", "precision", "recall")
_SHOTS = (5, *published.SHOTS)
_DrawCurve = Callable[[MethodComparison, np.ndarray, np.ndarray], list[CurvePoint]]


def synthetic(steps: Steps) -> Rows:
    rows = []
    for settings in _CONSTRUCTIONS:
        name = f"{settings.orientation} orientation, noise {settings.noise:g}"
        points = steps.once(None, name, partial(recover, settings, device=steps.device))
        rows += [{"dataset": name, **point} for point in points]
    return rows


def beam_width(steps: Steps) -> Rows:
    return _curves(steps, "beam", MethodComparison.beam_curve)


def sparsity(steps: Steps) -> Rows:
    return _curves(steps, "sparsity", MethodComparison.sparsity_curve)


def _curves(steps: Steps, step: str, draw: _DrawCurve) -> Rows:
    def measure(workspace: Workspace) -> list[CurvePoint]:
        test = held_out_set(workspace)
        return draw(workspace.method_comparison, test.x, test.truth)

    rows = []
    for workspace in steps.workspaces:
        points = steps.once(workspace, step, partial(measure, workspace))
        rows += [{"dataset": workspace.name, **point} for point in points]
    return rows


def few_shot(steps: Steps) -> Rows:
    rows = []
    for workspace in steps.workspaces:
        for shots in _possible_shots(workspace):
            rows += _mean_scores(steps, workspace, shots)
    if published.FEW_SHOT_DATASET not in map(dataset_of, steps.workspaces):
        rows += _published_only()
    return rows


def _possible_shots(workspace: Workspace) -> list[int | None]:
    """Those below the size of the largest class, and None for all images."""
    training = workspace.method_comparison.training
    largest = np.bincount(training.targets[training.targets >= 0]).max() if training else 0
    return [shots for shots in _SHOTS if shots is None or shots < largest]


def _score_methods(workspace: Workspace, shots: int | None, seed: int) -> dict[str, MethodScores]:
    method_comparison = workspace.method_comparison.with_shots(shots, seed) if shots else workspace.method_comparison
    test = held_out_set(workspace)
    scores = {}
    for method in SOLVERS:
        scores[method], _ = method_comparison.score(test.x, test.truth, method)
    return scores


def _mean_scores(steps: Steps, workspace: Workspace, shots: int | None) -> Rows:
    """A row for each method. With all images nothing is random, so one seed is run."""
    runs = []
    for seed in range(steps.seeds if shots else 1):
        runs.append(steps.once(workspace, f"shots-{shots}-{seed}", partial(_score_methods, workspace, shots, seed)))
    is_the_papers = dataset_of(workspace) == published.FEW_SHOT_DATASET
    rows = []
    for method in SOLVERS:
        means = {score: _mean([run[method][score] for run in runs]) for score in _SCORES}
        paper = _printed(method, shots) if is_the_papers else None
        rows.append({"dataset": workspace.name, "method": method, "shots": shots or "all", **means, "paper": paper})
    return rows


def _mean(values: list[float]) -> float | None:
    """None if any value is."""
    return None if None in values else float(np.mean(values))


def _published_only() -> Rows:
    dataset = f"{published.FEW_SHOT_DATASET} (not run)"
    blanks = dict.fromkeys(_SCORES)
    return [
        {"dataset": dataset, "method": method, "shots": shots or "all", **blanks, "paper": _printed(method, shots)}
        for shots in published.SHOTS
        for method in published.FEW_SHOT
    ]


def _printed(method: str, shots: int | None) -> str | None:
    if method not in published.FEW_SHOT or shots not in published.SHOTS:
        return None
    head_accuracy, precision, recall = published.FEW_SHOT[method][published.SHOTS.index(shots)]
    return f"head accuracy {head_accuracy}, precision {precision}, recall {recall}"


def geometry(steps: Steps) -> Rows:
    rows = []
    for workspace in steps.workspaces:
        report = steps.once(workspace, "geometry", partial(measure_geometry, workspace.name))
        for view in ("orthogonality", "cones", "simplex"):
            for key, shuffled in report[view]["shuffled"].items():
                measure = f"{view}: {key.replace('_', ' ')}"
                ours = report[view][key]
                rows.append({"dataset": workspace.name, "measure": measure, "ours": ours, "shuffled": shuffled})
    return rows
