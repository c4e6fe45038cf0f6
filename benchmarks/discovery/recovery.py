"""The hidden classes that the default recipe recovers from coarse labels alone, and whether it names them rightly.

The workspace is built from the coarse labels, so nothing finer exists in it. Test images are labelled, not learnt from.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.measure import data_file, empty_home, report
from benchmarks.names import is_false, judge
from hcep_core import build_workspace, open_workspace
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.communities import gaussian_like
from hcep_core.concepts.discovery.clustering.fit import with_random_weights
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts, kmeans_under
from hcep_core.concepts.matching import RECOVERED_F1, match_by_f1
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.training import Run
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.discover.names import name_concepts
from hcep_core.tasks.embed.words import vocabulary_for


@dataclass(frozen=True)
class Case:
    title: str
    target: str
    embeddings: np.ndarray
    split: np.ndarray
    hidden: np.ndarray
    coarse: np.ndarray | None
    names_target: str | None = None


def tops(paths: np.ndarray) -> np.ndarray:
    return np.array([path.partition("/")[0] for path in paths])


def from_file(name: str, title: str, target: str) -> Case:
    stored = np.load(data_file(name))
    return Case(title, target, stored["embeddings"], stored["split"], stored["labels"], tops(stored["labels"]))


def cases() -> list[Case]:
    grocery = from_file("grocery.npz", "Grocery, 3 labels", "≥ 70 of 81, keeping ≤ 170")
    cifar = from_file("cifar100.npz", "CIFAR-100, 20 labels", "≥ 85 of 100")
    fashion = open_workspace("fashion")
    groups = tops(cifar.hidden)
    arbitrary = np.char.add("Part ", (np.unique(groups, return_inverse=True)[1] % 4).astype(str))
    return [
        grocery,
        replace(cifar, names_target="≥ 65%"),
        Case(
            "`fashion`, 3 labels", "≥ k-means", fashion.embeddings, fashion.split, fashion.labels, tops(fashion.labels)
        ),
        replace(
            cifar,
            title="CIFAR-100's 20 groups, 4 arbitrary labels",
            target="≥ k-means",
            hidden=groups,
            coarse=arbitrary,
        ),
        replace(grocery, title="Grocery, no labels", target="≥ 62 of 81", coarse=None),
    ]


def blobs_like(case: Case, seed: int) -> Case:
    """Under each label, a Gaussian with that label's mean and covariance."""
    rng = np.random.default_rng(seed)
    x = unit_rows(case.embeddings)
    for label in np.unique(tops(case.hidden)):
        inside = tops(case.hidden) == label
        x[inside] = gaussian_like(x[inside], rng)
    return replace(case, embeddings=x)


def build(case: Case, home: Path, seed: int) -> Workspace:
    arrays = {"embeddings": case.embeddings, "split": case.split, "backbone": np.array(DEFAULT_BACKBONE)}
    if case.coarse is not None:
        arrays["labels"] = case.coarse
    np.savez(home / "case.npz", allow_pickle=False, **arrays)
    build_workspace(home / "case.npz", "case", seed=seed, replace=True)
    return read_workspace("case")


def clusterings_of(data: ConceptData, run: Run) -> Clusterings:
    clusterings = find_concepts(data, DiscoveryOptions(), run).clusterings
    assert clusterings is not None
    return clusterings


def everyone(clusterings: Clusterings, data: ConceptData) -> ConceptLabels:
    return clusterings.label(clusterings.concepts(), data.x, data.truth(data.provided))


def discovered(found: ConceptLabels) -> np.ndarray:
    return found.labels[:, found.tree.discovered].T == 1


def matches(members: np.ndarray, hidden: np.ndarray) -> dict[int, int]:
    return match_by_f1(members, np.unique(hidden)[:, None] == hidden, RECOVERED_F1)


def with_random_hisaes(clusterings: Clusterings, data: ConceptData, seed: int) -> Clusterings:
    per_subset = [
        with_random_weights(clustering, data.x[data.labels[clustering.subset.parent] == 1], seed)
        for clustering in clusterings.per_subset
    ]
    return replace(clusterings, per_subset=per_subset)


def score_names(workspace: Workspace, data: ConceptData, found: ConceptLabels, hidden: np.ndarray) -> dict[str, str]:
    """A recovered group with no word is a miss. The control gives each group the name of another."""
    names = name_concepts(found, data, vocabulary_for(workspace), settled=()).chosen
    shown = [names[id] for id in np.array(found.tree.ids)[found.tree.discovered]]
    members = discovered(found)
    classes = np.unique(hidden)
    pairs = [(shown[concept], classes[row]) for row, concept in matches(members, hidden).items()]
    right = np.mean([judge(name, truth) for name, truth in pairs])
    others = np.random.default_rng(0).permutation([name for name, _ in pairs])
    by_chance = np.mean([judge(name, truth) for name, (_, truth) in zip(others, pairs, strict=True)])
    words = [(name, own) for name, own in zip(shown, members, strict=True) if not name[-1].isdigit()]
    false = sum(is_false(name, hidden[own].tolist()) for name, own in words)
    return {
        "right": f"{right:.0%}",
        "shuffled": f"{by_chance:.0%}",
        "words unrelated to the class": f"{false} of {len(words)}",
    }


def measure(case: Case, home: Path, seed: int) -> dict[str, str]:
    workspace = build(case, home, seed)
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    clusterings = clusterings_of(data, Run(seed))
    found = everyone(clusterings, data)
    methods = {
        "ours": discovered(found),
        "k-means": kmeans_under(DiscoveryOptions().subsets(data.provided), data, seed),
        "a HiSAE with random weights": discovered(everyone(with_random_hisaes(clusterings, data, seed), data)),
        "a HiSAE started from the graph, untrained": discovered(
            everyone(clusterings_of(data, Run(seed, untrained=True)), data)
        ),
    }
    figures = {name: f"{len(matches(members, case.hidden))} ({len(members)})" for name, members in methods.items()}
    if case.names_target:
        figures |= {f"names, {key}": value for key, value in score_names(workspace, data, found, case.hidden).items()}
    return figures


def main(seeds: int) -> None:
    """Each seed's classes recovered, with the concepts kept in brackets."""
    with empty_home() as home:
        every = cases()
        for case in every:
            runs = [measure(case, home, seed) for seed in range(seeds)]
            targets = {"ours": case.target, "names, right": case.names_target or ""}
            for key in runs[0]:
                report(f"{case.title}: {key}", ", ".join(run[key] for run in runs), targets.get(key, ""))
        for case in every[:3]:
            counts = []
            for seed in range(seeds):
                workspace = build(blobs_like(case, seed), home, seed)
                data = concept_data(workspace, sample_rows(workspace), workspace.tree)
                counts.append(str(clusterings_of(data, Run(seed)).concepts().discovered.sum()))
            report(f"Gaussian blobs like {case.title}: concepts", ", ".join(counts), "≤ 1")
