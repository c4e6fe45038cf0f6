"""Growing a forest. All that it is given is each side's embeddings, so no finer label can reach it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hcep_core.concepts.discovery.graph.communities import centroids_of, find_communities
from hcep_core.concepts.discovery.graph.forest import Grove
from hcep_core.concepts.discovery.graph.latents import (
    blank_autoencoder,
    latents_of,
    started_autoencoder,
    train_autoencoders,
)
from hcep_core.concepts.discovery.graph.merge_tree import MergeTree, merge_tree_of
from hcep_core.concepts.discovery.graph.space import projections_for
from hcep_core.concepts.discovery.graph.stability import stabilities
from hcep_core.concepts.discovery.graph.structure import has_structure
from hcep_core.concepts.discovery.sides import Side
from hcep_core.concepts.loop import Run

FEWEST_TO_SPLIT = 12
_MOST_IN_GRAPH = 4000
_STABLE = 0.7


def graph_sample(count: int, seed: int) -> np.ndarray:
    """The rows of a side that its graph is made of. The HiSAE trains on all of them."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:_MOST_IN_GRAPH])


def grow(sides: Mapping[Side, np.ndarray], run: Run, reach: float = 0) -> list[Grove]:
    """A grove for each side whose unit embeddings (n, d) have structure."""
    if not sides:
        return []
    run.progress("Finding neighbours", 0, 0)
    samples = [x[graph_sample(len(x), run.seed)] for x in sides.values()]
    projections = projections_for(samples)
    points = [project(sample) for project, sample in zip(projections, samples, strict=True)]
    communities = [find_communities(own, run.seed, reach) for own in points]
    run.progress("Comparing with noise", 0, 0)
    is_real = has_structure(samples, [found.modularity for found in communities], run.seed, reach)

    centroids = [centroids_of(own, found.labels) for own, found in zip(points, communities, strict=True)]
    split = {number: side for number, side in enumerate(sides) if is_real[number] and len(centroids[number]) > 1}
    everyone = [projections[number](sides[side]) for number, side in split.items()]
    models = [started_autoencoder(own, centroids[n], run.seed) for n, own in zip(split, everyone, strict=True)]
    train_autoencoders(models, everyone, run)

    groves: list[Grove] = []
    for (number, side), own, autoencoder in zip(split.items(), everyone, models, strict=True):
        run.progress("Testing the concepts' stability", len(groves), len(split))
        tree = merge_tree_of(own, latents_of(autoencoder, own), len(centroids[number]))
        stability = stabilities(points[number], tree.holds[:, latents_of(autoencoder, points[number])], run.seed, reach)
        groves.append(Grove(side, projections[number], autoencoder, tree, stability, _chosen_cut(tree, stability)))
    return groves


def _chosen_cut(tree: MergeTree, stability: np.ndarray) -> int:
    """The number of communities, unless most come from cutting a few stable kinds into noise."""
    halves = stability[1 : 2 * tree.n_communities - 1].reshape(-1, 2)
    n_stable = int(np.flatnonzero(halves.min(1) >= _STABLE).max(initial=0)) + 2
    return n_stable if 2 * n_stable <= tree.n_communities else tree.n_communities


def with_random_weights(grove: Grove, x: np.ndarray, seed: int) -> Grove:
    """The control: the same space and the same number of latents, neither started from the graph nor trained."""
    n_top = grove.autoencoder.sizes[0]
    autoencoder = blank_autoencoder(grove.autoencoder.width, n_top, seed)
    points = grove.projection(x)
    tree = merge_tree_of(points, latents_of(autoencoder, points), n_top)
    return replace(grove, autoencoder=autoencoder, tree=tree, n_pieces=tree.n_communities)
