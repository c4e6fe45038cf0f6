"""The experiments of the first paper, Hierarchical Concept Embedding and Pursuit."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from hcep_core.linalg.vectors import mean_or_none
from hcep_core.papers.steps import Rows, Steps, dataset_of
from hcep_core.pursuit.comparison import CurvePoint, MethodComparison, MethodScores
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.pursuit.synthetic import Construction, recover
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.geometry import measure_geometry
from hcep_core.tasks.held_out import held_out_set

# Table 1, on ImageNet with CLIP ViT-L/14 at sparsity 14: head accuracy, precision and recall for each number of shots.
_PUBLISHED_DATASET = "imagenet-1k"
_PUBLISHED_SHOTS = (12, 25, 50, None)
_PUBLISHED = {
    "omp": ((0.458, 0.156, 0.366), (0.529, 0.163, 0.379), (0.574, 0.166, 0.383), (0.707, 0.175, 0.410)),
    "hierarchical-nn": ((0.281, 0.479, 0.441), (0.290, 0.482, 0.440), (0.298, 0.486, 0.441), (0.157, 0.349, 0.287)),
    "cbm": ((0.247, 0.305, 0.600), (0.344, 0.318, 0.629), (0.440, 0.333, 0.662), (0.785, 0.456, 0.973)),
    "hierarchical-omp": ((0.521, 0.712, 0.718), (0.573, 0.722, 0.727), (0.613, 0.730, 0.734), (0.652, 0.701, 0.711)),
}
_CONSTRUCTIONS = (Construction(), Construction(orientation="random"), Construction(orientation="random", noise=1e-3))
_SCORES = ("accuracy", "head_accuracy", "precision", "recall")
_SHOTS = (5, *_PUBLISHED_SHOTS)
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
    """A row for each number of shots and method. The paper's own figures are listed even if its dataset is not run."""
    rows = []
    for workspace in steps.workspaces:
        training = workspace.method_comparison.training
        for shots in _SHOTS:
            if shots is None or (training and shots < training.most_shots):
                rows += _mean_scores(steps, workspace, shots)
    if _PUBLISHED_DATASET not in map(dataset_of, steps.workspaces):
        dataset = f"{_PUBLISHED_DATASET} (not run)"
        blanks = dict.fromkeys(_SCORES)
        rows += [
            {"dataset": dataset, "method": method, "shots": shots or "all", **blanks, "paper": _printed(method, shots)}
            for shots, method in product(_PUBLISHED_SHOTS, _PUBLISHED)
        ]
    return rows


def _mean_scores(steps: Steps, workspace: Workspace, shots: int | None) -> Rows:
    """A row for each method. With all images nothing is random, so one seed is run."""

    def measure(seed: int) -> dict[str, MethodScores]:
        comparison = workspace.method_comparison.with_shots(shots, seed) if shots else workspace.method_comparison
        test = held_out_set(workspace)
        return {method: comparison.score(test.x, test.truth, method)[0] for method in SOLVERS}

    seeds = range(steps.seeds if shots else 1)
    runs = [steps.once(workspace, f"shots-{shots}-{seed}", partial(measure, seed)) for seed in seeds]
    rows = []
    for method in SOLVERS:
        means = {score: mean_or_none(np.array([run[method][score] for run in runs], float)) for score in _SCORES}
        paper = _printed(method, shots) if dataset_of(workspace) == _PUBLISHED_DATASET else None
        rows.append({"dataset": workspace.name, "method": method, "shots": shots or "all", **means, "paper": paper})
    return rows


def _printed(method: str, shots: int | None) -> str | None:
    if method not in _PUBLISHED or shots not in _PUBLISHED_SHOTS:
        return None
    head_accuracy, precision, recall = _PUBLISHED[method][_PUBLISHED_SHOTS.index(shots)]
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
