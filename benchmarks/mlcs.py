"""Two controls for the second paper's MLCS: its HiSAE left untrained, and its labels replaced by the bank's."""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.measure import report
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.interventions import score_network
from hcep_core.concepts.matching import compare
from hcep_core.concepts.networks.layers import DeepNetwork
from hcep_core.concepts.networks.training import train_network
from hcep_core.runtime.training import Run
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows


def controls(data: ConceptData, seed: int) -> None:
    recipe = recipe_named("paper")
    run = Run(seed, untrained=True)
    found = recipe.find(data, DiscoveryOptions(absent=data.needs_absent), run).found
    truth = data.truth(found.tree)
    ours, true = (labels[data.train][:, found.tree.discovered].T == 1 for labels in (found.labels, truth))
    f1 = compare(ours, true).f1.diagonal().mean()
    report(f"seed {seed}: matched", f"{len(ours)} of {len(data.bank)}, at a mean F1 of {f1:.2f}")
    truthful = replace(found, labels=np.where(np.isnan(found.labels), np.nan, truth))
    for what, labelled in {"an untrained HiSAE's labels": found, "the bank's labels": truthful}.items():
        scores = score_network(train_network(DeepNetwork, labelled, data, recipe.plan, run, what), data)
        report(
            f"seed {seed}: {what}",
            f"discovered AUC {scores['discovered_auc']:.3f}; accuracy {scores['task_accuracy']:.3f}, "
            f"corrected {scores['intervened_accuracy']['discovered']:.3f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", help="One with a bank, such as shapes or mnist-add.")
    parser.add_argument("--seed", type=int, action="append")
    options = parser.parse_args()
    workspace = read_workspace(options.workspace)
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    for seed in options.seed or range(3):
        controls(data, seed)


if __name__ == "__main__":
    main()
