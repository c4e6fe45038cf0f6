"""`exact` against the tuned linear probe on public data, and how each source of hierarchy scores."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import best_time, data_file, empty_home, report
from hcep_core import build_workspace, evaluate_workspace
from hcep_core.tasks.evaluating import store_evaluation

RIVALS = ("exact", "linear-probe")


def compare(what: str, runs: Sequence[Mapping[str, Any]], target: str) -> None:
    def mean(method: str, key: str) -> float:
        return float(np.mean([run["methods"][method][key] for run in runs]))

    scores = [f"{m} {mean(m, 'accuracy'):.3f} / {mean(m, 'precision'):.3f}" for m in runs[0]["methods"]]
    report(what, f"{'; '.join(scores)}; calibration error {mean('exact', 'calibration_error'):.3f}", target)


def main() -> None:
    with empty_home():
        sample = data_file("imagenet-sample.npz")
        methods = ("exact", "nearest", "hierarchical-omp")
        compare("ImageNet sample", [evaluate_workspace("imagenet", test=sample, methods=methods)], "0.78 / 0.935")
        build_workspace(data_file("grocery.npz"), "grocery")
        report(
            "A full evaluation of Grocery, with curves",
            f"{best_time(partial(store_evaluation, 'grocery'), 1):.0f} s",
            "≤ 30 s",
        )
        compare("Grocery", [evaluate_workspace("grocery", methods=RIVALS)], "0.92 / 0.965")
        draws = [evaluate_workspace("grocery", methods=RIVALS, shots=5, seed=seed) for seed in range(5)]
        compare("Grocery, 5 a class", draws, "0.85 / 0.94")
        for source in ("folders", "wordnet", "induce"):
            nodes = build_workspace(data_file("cifar100.npz"), source, hierarchy=source)["n_nodes"]
            is_own_tree = source == "folders"
            rivals = RIVALS if is_own_tree else ("exact",)
            run = evaluate_workspace(source, methods=(*rivals, "hierarchical-omp"))
            compare(f"CIFAR-100, {source} tree of {nodes} nodes", [run], "0.755 / 0.815" if is_own_tree else "")


if __name__ == "__main__":
    main()
