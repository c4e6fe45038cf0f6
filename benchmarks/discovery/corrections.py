"""What correcting concepts does to test accuracy, with the bank's true labels standing in for the person.

It shares its steps with ``hcep reproduce``.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import data_file, report
from hcep_core import build_workspace
from hcep_core.papers.concepts_paper import trained
from hcep_core.papers.steps import Steps
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.progress import silent
from hcep_core.store.manifest import workspace_names
from hcep_core.store.workspace import read_workspace

WORKSPACES = ("grocery", "cifar100", "kitchens", "fashion")
RECIPES = ("default", "guided")
Result = Mapping[str, Any]


def gain(scope: str, run: Result) -> float:
    """Zero where no concept has true labels to be corrected by."""
    corrected = run["intervened_accuracy"][scope]
    return 0.0 if corrected is None else corrected - run["task_accuracy"]


def gain_of_three(order: str, run: Result) -> float:
    curve = dict(run["orders"][order])
    return curve[min(3, max(curve))] - run["task_accuracy"]


MEASURES: dict[str, Callable[[Result], float]] = {
    "share of the bank matched": lambda run: run["n_matched"] / run["bank_size"],
    "accuracy": lambda run: run["task_accuracy"],
    "accuracy less the CEM's": lambda run: run["task_accuracy"] - run["cem_accuracy"],
    "gain, discovered corrected": lambda run: gain("discovered", run),
    "gain, all corrected": lambda run: gain("all", run),
    "gain of three suggested": lambda run: gain_of_three("suggested", run),
    "gain of three random": lambda run: gain_of_three("random", run),
}


def main(workspaces: Sequence[str], recipes: Sequence[str], seeds: int) -> None:
    steps = Steps([], Path("reports"), seeds, resolve_device(), silent)
    for name in workspaces:
        if name not in workspace_names():
            build_workspace(data_file(f"{name}.npz"), name)
        for recipe in recipes:
            runs = [trained(read_workspace(name), recipe, seed, steps)[0] for seed in range(seeds)]
            for what, measure in MEASURES.items():
                values = [measure(run) for run in runs]
                report(f"{name}, {recipe}: {what}", f"{np.mean(values):.3f} ± {np.std(values):.3f}")
            worst = min(gain("discovered", run) for run in runs)
            report(f"{name}, {recipe}: the worst seed's gain, discovered corrected", f"{worst:+.3f}", "≥ -0.005")
