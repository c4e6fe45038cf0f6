"""`exact` against its rivals on public data, what each of its parts adds, and what a tree is scores."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import best_time, data_file, empty_home, report
from hcep_core import build_workspace, compare_runs, evaluate_workspace
from hcep_core.backbones.registry import load_backbone
from hcep_core.datasets.dataset import Dataset
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.parameters import Fit
from hcep_core.pursuit.solvers.base import TrainingSet
from hcep_core.pursuit.solving import Pursuit
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.build import BuildOptions, build_from_dataset
from hcep_core.tasks.evaluate import score_tree, shuffled, store_evaluation
from hcep_core.tasks.held_out import held_out_set

RIVALS = ("exact", "whitened-mean", "linear-probe", "hierarchical-omp")
_DRAWS = 5


def compare(what: str, runs: Sequence[Mapping[str, Any]], target: str = "") -> None:
    def mean(method: str, key: str) -> float:
        return float(np.mean([run["methods"][method][key] for run in runs]))

    scores = [f"{m} {mean(m, 'accuracy'):.3f} / {mean(m, 'precision'):.3f}" for m in runs[0]["methods"]]
    report(what, f"{'; '.join(scores)}; calibration error {mean('exact', 'calibration_error'):.3f}", target)


def score_images(name: str, target: str, few_shot_target: str, methods: Sequence[str]) -> None:
    compare(name, [evaluate_workspace(name, methods=methods)], target)
    draws = [evaluate_workspace(name, methods=methods, shots=5, seed=seed) for seed in range(_DRAWS)]
    compare(f"{name}, 5 a class", draws, few_shot_target)
    paired = compare_runs(f"{name}:whitened-mean", name)
    report(f"{name}: against whitened-mean", f"+{paired['n_fixed']} -{paired['n_broken']}, p {paired['p_value']:.3f}")


def score_names(name: str, test: Path) -> None:
    compare(f"{name}, from names", [evaluate_workspace(name, test=test, methods=("exact", "nearest"))], "≥ 0.81")


def _variants(workspace: Workspace, training: TrainingSet, seed: int) -> dict[str, Pursuit]:
    tree = workspace.tree
    names = workspace.pursuit.fit.names_of(tree.classes)
    assert names is not None

    def fit(texts: np.ndarray | None) -> Fit:
        return fit_images(tree, training.embeddings, training.targets, seed=seed, names=texts)

    whole = fit(names)
    return {
        "all": Pursuit(tree, whole),
        "no names": Pursuit(tree, fit(None)),
        "shuffled names": Pursuit(tree, fit(np.random.default_rng(seed).permutation(names))),
        "coefficients fixed at one": Pursuit(tree, replace(whole, ridge=1000.0)),
        "shuffled tree": Pursuit(shuffled(tree, seed), whole),
    }


def take_apart(name: str, shots: int | None) -> None:
    """Accuracy, the group sizes of mistakes and of unsure answers, with one part of `exact` taken away at a time."""
    workspace = read_workspace(name)
    training = workspace.method_comparison.training
    assert training is not None
    test = held_out_set(workspace)
    classes = [workspace.tree.classes[position] for position in np.searchsorted(workspace.tree.leaves, test.truth)]
    draws = [training.few(shots, seed) for seed in range(_DRAWS)] if shots else [training]
    runs = [_variants(workspace, draw, seed) for seed, draw in enumerate(draws)]
    for variant in runs[0]:
        tree_scores = [score_tree(run[variant], test.x, classes) for run in runs]
        figures = [(scores.right.mean(), scores.mistake_group_size, scores.unsure_group_size) for scores in tree_scores]
        accuracy, mistakes, sure = np.array(figures, float).mean(0)
        report(f"{name}, {shots or 'all'} a class: {variant}", f"{accuracy:.3f}; {mistakes:.1f}; {sure:.1f}")


def on_ready_embeddings() -> None:
    load_backbone()  # a build uses the classes' names only if it is at hand
    score_names("imagenet", data_file("imagenet-sample.npz"))
    for name, targets in {"grocery": ("≥ 0.935", "≥ 0.89"), "cifar100": ("≥ 0.78", "")}.items():
        build_workspace(data_file(f"{name}.npz"), name)
        score_images(name, *targets, RIVALS)
        for shots in (None, 5, 1):
            take_apart(name, shots)
    report("A full evaluation of Grocery", f"{best_time(partial(store_evaluation, 'grocery'), 1):.0f} s", "≤ 30 s")
    for source in ("wordnet", "induce"):
        nodes = build_workspace(data_file("cifar100.npz"), source, hierarchy=source)["n_nodes"]
        run = evaluate_workspace(source, methods=("exact", "hierarchical-omp"))
        compare(f"CIFAR-100, {source} tree of {nodes} nodes", [run])


def on_images(backbone: str) -> None:
    """It embeds 9,000 images."""
    classes = Dataset(read_workspace("imagenet").tree, np.zeros(0, np.int64), np.zeros(0, np.int8), [])
    build_from_dataset(classes, "names", BuildOptions(backbone=backbone))
    score_names("names", data_file("imagenet-sample"))
    for name, targets in {"grocery": ("≥ 0.935", "≥ 0.89"), "cifar100": ("≥ 0.78", "")}.items():
        build_workspace(data_file(name), name, backbone=backbone)
        score_images(name, *targets, RIVALS[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", help="Embed the images with this, in place of the ready embeddings.")
    backbone = parser.parse_args().backbone
    with empty_home():
        return on_images(backbone) if backbone else on_ready_embeddings()


if __name__ == "__main__":
    main()
