"""The experiments of Hierarchical Concept Embedding and Pursuit."""

from functools import partial

import numpy as np

from hcep_core.experiments import published
from hcep_core.experiments.steps import Rows, Steps, dataset_of
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.pursuit.synthetic import Construction, recover
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.held_out import own_test
from hcep_core.tasks.measuring import measure_geometry

_SCORES = ("accuracy", "head_accuracy", "precision", "recall")


def synthetic(steps: Steps) -> Rows:
    rows = []
    for settings in (
        Construction(),
        Construction(orientation="random"),
        Construction(orientation="random", noise=1e-3),
    ):
        name = f"{settings.orientation} orientation, noise {settings.noise:g}"
        points = steps.once(None, name, partial(recover, settings, device=steps.device))
        rows += [{"dataset": name, **point} for point in points]
    return rows


def _curve(kind: str, steps: Steps) -> Rows:
    def draw(workspace: Workspace) -> Rows:
        contest = workspace.contest
        test = own_test(workspace)
        curve = contest.beam_curve if kind == "beam" else contest.sparsity_curve
        return curve(test.x, test.truth)

    return [{"dataset": w.name, **point} for w in steps.workspaces for point in steps.once(w, kind, partial(draw, w))]


beam_width, sparsity = partial(_curve, "beam"), partial(_curve, "sparsity")


def few_shot(steps: Steps) -> Rows:
    def measure(workspace: Workspace, shots: int | None, seed: int) -> dict[str, dict[str, float]]:
        contest = workspace.contest.with_shots(shots, seed) if shots else workspace.contest
        test = own_test(workspace)
        return {method: contest.score(test.x, test.truth, method)[0] for method in SOLVERS}

    rows = []
    for workspace in steps.workspaces:
        training = workspace.contest.training
        most = np.bincount(training.targets[training.targets >= 0]).max() if training else 0
        for shots in (count for count in (5, *published.SHOTS) if count is None or count < most):
            seeds = range(steps.seeds if shots else 1)
            runs = [steps.once(workspace, f"shots-{shots}-{s}", partial(measure, workspace, shots, s)) for s in seeds]
            for method in SOLVERS:
                values = {key: [run[method][key] for run in runs] for key in _SCORES}
                ours = {key: None if None in found else float(np.mean(found)) for key, found in values.items()}
                rows.append(
                    {"dataset": workspace.name, "method": method, "shots": shots or "all", **ours, "paper": None}
                )
                if dataset_of(workspace) == "imagenet-1k":
                    rows[-1]["paper"] = _printed(method, shots)
    if "imagenet-1k" not in map(dataset_of, steps.workspaces):
        rows += [
            {"dataset": "imagenet-1k (not run)", "method": method, "shots": shots or "all"}
            | dict.fromkeys(_SCORES)
            | {"paper": _printed(method, shots)}
            for shots in published.SHOTS
            for method in published.FEW_SHOT
        ]
    return rows


def _printed(method: str, shots: int | None) -> str | None:
    if method not in published.FEW_SHOT or shots not in published.SHOTS:
        return None
    return "head accuracy {}, precision {}, recall {}".format(*published.FEW_SHOT[method][published.SHOTS.index(shots)])


def geometry(steps: Steps) -> Rows:
    reports = {w.name: steps.once(w, "geometry", partial(measure_geometry, w.name)) for w in steps.workspaces}
    return [
        {"dataset": name, "measure": f"{view}: {key.replace('_', ' ')}", "ours": report[view][key], "shuffled": control}
        for name, report in reports.items()
        for view in ("orthogonality", "cones", "simplex")
        for key, control in report[view]["shuffled"].items()
    ]
