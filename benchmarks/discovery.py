"""Discovery and interventions over three seeds, by both recipes. It shares its steps with ``hcep reproduce``."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import data_file, report
from hcep_core import build_workspace
from hcep_core.concepts.discovery import pipeline
from hcep_core.concepts.discovery.candidates import f1_scores
from hcep_core.concepts.discovery.splitting import RECOVERED_F1, Splitting
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.loop import Run
from hcep_core.concepts.recipes import recipe_named
from hcep_core.devices import resolve_device
from hcep_core.experiments.concepts_paper import trained
from hcep_core.experiments.steps import Steps
from hcep_core.progress import silent
from hcep_core.store.manifest import workspace_names
from hcep_core.store.parts.concepts import concept_data, sample_rows
from hcep_core.store.workspace import Workspace, read_workspace

STEPS = Steps([], Path("reports"), 3, resolve_device(), silent)


def errors_gone(scope: str, run: dict[str, Any]) -> float:
    return (run["intervened_accuracy"][scope] - run["task_accuracy"]) / (1 - run["task_accuracy"])


def gain_of_three(order: str, run: dict[str, Any]) -> float:
    return dict(run["orders"][order])[3] - run["task_accuracy"]


MEASURES: dict[str, Callable[[dict[str, Any]], float]] = {
    "discovered AUC": lambda run: run["discovered_auc"],
    "share of the bank matched": lambda run: run["n_matched"] / run["bank_size"],
    "accuracy": lambda run: run["task_accuracy"],
    "accuracy less the CEM's": lambda run: run["task_accuracy"] - run["cem_accuracy"],
    "errors gone, discovered corrected": partial(errors_gone, "discovered"),
    "errors gone, all corrected": partial(errors_gone, "all"),
    "gain of three suggested": partial(gain_of_three, "suggested"),
    "gain of three random": partial(gain_of_three, "random"),
    "worst curve's end less its start": lambda run: min(
        c[-1][1] - c[0][1] for c in (run["curves"] | run["orders"]).values()
    ),
}


def without_bank(workspace: Workspace, recipe: str, seed: int) -> dict[str, int]:
    """True second-level concepts that some predicted concept matches on the test images."""
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    network = pipeline.discover(
        data, recipe_named(recipe), Splitting(use_bank=False), Run(seed, workspace.device)
    ).networks["deep-hicem"]
    predicted = Intervener(network, data.x[data.test]).unaided.concepts[:, network.tree.discovered] > 0.5
    truth = data.columns([name for name in data.bank if name.count("/") == 1])[data.test] == 1
    return {"recovered": int((f1_scores(truth.T, predicted.T).max(1) > RECOVERED_F1).sum()), "kept": predicted.shape[1]}


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", nargs="*", default=["grocery", "kitchens", "fashion"])
    parser.add_argument("--recipe", action="append", choices=["default", "paper"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if "grocery" in options.workspaces and "grocery" not in workspace_names():
        build_workspace(data_file("grocery.npz"), "grocery")
    for name, recipe in (
        (name, recipe) for name in options.workspaces for recipe in options.recipe or ("default", "paper")
    ):
        workspace, seeds = read_workspace(name), range(options.seeds)
        runs = [trained(workspace, recipe, seed, STEPS)[0] for seed in seeds]
        for what, measure in MEASURES.items():
            report(f"{name}, {recipe}: {what}", spread([measure(run) for run in runs]))
        if name == "grocery":
            steps = [
                STEPS.once(workspace, f"no-bank-{recipe}-{s}", partial(without_bank, workspace, recipe, s))
                for s in seeds
            ]
            for key in ("recovered", "kept"):
                report(f"{name}, {recipe}, no bank: {key}", spread([step[key] for step in steps]))


if __name__ == "__main__":
    main()
