"""What the default recipe recovers in `kitchens`, given its eight top concepts and neither the dishes nor the bank."""

from dataclasses import replace

import numpy as np

from benchmarks.measure import empty_home, report
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts, kmeans_under
from hcep_core.concepts.matching import RECOVERED_F1, match_by_f1
from hcep_core.runtime.training import Run
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.discover.patches import regions_for

OPTIONS = DiscoveryOptions()
SEEDS = 3


def members_of(clusterings: Clusterings | None, data: ConceptData, positions: np.ndarray | None) -> np.ndarray:
    """(concepts, n). Without ``positions`` each image is taken as a new one, of which only the embedding is known."""
    assert clusterings is not None
    return clusterings.label(clusterings.concepts(), data.x, data.truth(data.provided), positions).discovered_members


def methods(workspace: Workspace, data: ConceptData, seed: int) -> dict[str, np.ndarray]:
    run = Run(seed)
    order = np.random.default_rng(seed).permutation(len(data.y))
    shuffled = replace(data, labels={name: own[order] for name, own in data.labels.items()})
    located = replace(data, regions=regions_for(workspace, sample_rows(workspace), data, OPTIONS, run)[0])
    lost = replace(data, regions=regions_for(workspace, sample_rows(workspace), shuffled, OPTIONS, run)[0])
    everyone = np.arange(len(data.y))
    clusterings = find_concepts(located, OPTIONS, run).clusterings
    return {
        "regions": members_of(clusterings, data, everyone),
        "those concepts, from the whole embedding alone": members_of(clusterings, data, None),
        "k-means on the regions": kmeans_under(OPTIONS.subsets(data.provided), located, seed),
        "regions found from shuffled labels": members_of(find_concepts(lost, OPTIONS, run).clusterings, data, everyone),
        "whole images": members_of(find_concepts(data, OPTIONS, run).clusterings, data, everyone),
    }


def recovered(members: np.ndarray, full: ConceptData, rows: np.ndarray) -> str:
    matched = match_by_f1(members[:, rows], full.columns(full.bank)[rows].T, RECOVERED_F1)
    depths = [full.bank[number].count("/") for number in matched]
    return f"{depths.count(1)} + {depths.count(2)}"


def main() -> None:
    """Each seed's sub-concepts + variants recovered, over all images and over the test images, and the number kept."""
    with empty_home():
        workspace = read_workspace("kitchens")
        full = concept_data(workspace, sample_rows(workspace), workspace.tree)
        tops = {name: full.labels[name] for name in full.provided.ids}
        data = replace(full, y=np.zeros_like(full.y), n_classes=1, labels=tops)
        runs = [methods(workspace, data, seed) for seed in range(SEEDS)]
    depths = [name.count("/") for name in full.bank]
    report("The bank's sub-concepts + variants", f"{depths.count(1)} + {depths.count(2)}")
    everyone = np.arange(len(full.y))
    for name in runs[0]:
        found = [run[name] for run in runs]
        figures = [f"{recovered(own, full, everyone)}, {recovered(own, full, full.test)} ({len(own)})" for own in found]
        report(f"`kitchens`: {name}", "; ".join(figures), "≥ 7 + 3" if name == "regions" else "")
