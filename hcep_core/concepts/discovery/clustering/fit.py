"""Clustering each parent's images. It is given only their embeddings, so no finer label can reach it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hcep_core.concepts.discovery.clustering.communities import centroids_of, find_communities, has_structure
from hcep_core.concepts.discovery.clustering.latents import (
    blank_autoencoder,
    latents_of,
    started_autoencoder,
    starting_directions,
    strongest_paths,
    train_autoencoders,
)
from hcep_core.concepts.discovery.clustering.merge_tree import MergeTree, merge_tree_of
from hcep_core.concepts.discovery.clustering.projection import projections_for
from hcep_core.concepts.discovery.clustering.result import ParentClustering
from hcep_core.concepts.discovery.matching import f1_scores
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.runtime.training import Run

# MERGED How reliably a group of images turns up again.
_RESAMPLES = 3
_SHARE = 0.8


def stabilities(points: np.ndarray, members: np.ndarray, seed: int, reach: float = 0) -> np.ndarray:
    """For groups (groups, n) of points (n, m): the mean Jaccard index with the closest node of a resample's merge tree.

    Each resample is four fifths of the points, split anew from its own graph.
    """
    rng = np.random.default_rng(seed)
    scores = []
    for number in range(_RESAMPLES):
        rows = rng.permutation(len(points))[: math.ceil(_SHARE * len(points))]
        sample = points[rows]
        centroids = centroids_of(sample, find_communities(sample, seed + number + 1, reach).labels)
        latents = strongest_paths(sample, starting_directions(sample, centroids))
        nodes = merge_tree_of(sample, latents, len(centroids)).holds[:, latents]
        f1 = f1_scores(members[:, rows], nodes).max(1)
        scores.append(f1 / (2 - f1))
    return np.mean(scores, axis=0)


# MERGED Growing a forest. All that it is given is each side's embeddings, so no finer label can reach it.
FEWEST_TO_SPLIT = 12
_MOST_IN_GRAPH = 4000
_STABLE = 0.7


def graph_sample(count: int, seed: int) -> np.ndarray:
    """The rows of a side that its graph is made of. The HiSAE trains on all of them."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:_MOST_IN_GRAPH])


def grow(subsets: Mapping[ParentSubset, np.ndarray], run: Run, reach: float = 0) -> list[ParentClustering]:
    """A grove for each side whose unit embeddings (n, d) have structure."""
    if not subsets:
        return []
    run.progress("Finding neighbours", 0, 0)
    samples = [x[graph_sample(len(x), run.seed)] for x in subsets.values()]
    projections = projections_for(samples)
    points = [project(sample) for project, sample in zip(projections, samples, strict=True)]
    communities = [find_communities(own, run.seed, reach) for own in points]
    run.progress("Comparing with noise", 0, 0)
    is_real = has_structure(samples, [found.modularity for found in communities], run.seed, reach)

    centroids = [centroids_of(own, found.labels) for own, found in zip(points, communities, strict=True)]
    split = {number: subset for number, subset in enumerate(subsets) if is_real[number] and len(centroids[number]) > 1}
    everyone = [projections[number](subsets[subset]) for number, subset in split.items()]
    models = [started_autoencoder(own, centroids[n], run.seed) for n, own in zip(split, everyone, strict=True)]
    train_autoencoders(models, everyone, run)

    per_subset: list[ParentClustering] = []
    for (number, subset), own, autoencoder in zip(split.items(), everyone, models, strict=True):
        run.progress("Testing the concepts' stability", len(per_subset), len(split))
        tree = merge_tree_of(own, latents_of(autoencoder, own), len(centroids[number]))
        stability = stabilities(points[number], tree.holds[:, latents_of(autoencoder, points[number])], run.seed, reach)
        per_subset.append(
            ParentClustering(subset, projections[number], autoencoder, tree, stability, _chosen_cut(tree, stability))
        )
    return per_subset


def _chosen_cut(tree: MergeTree, stability: np.ndarray) -> int:
    """The number of communities, unless most come from cutting a few stable kinds into noise."""
    halves = stability[1 : 2 * tree.n_communities - 1].reshape(-1, 2)
    n_stable = int(np.flatnonzero(halves.min(1) >= _STABLE).max(initial=0)) + 2
    return n_stable if 2 * n_stable <= tree.n_communities else tree.n_communities


def with_random_weights(clustering: ParentClustering, x: np.ndarray, seed: int) -> ParentClustering:
    """The control: the same space and the same number of latents, neither started from the graph nor trained."""
    n_top = clustering.autoencoder.sizes[0]
    autoencoder = blank_autoencoder(clustering.autoencoder.width, n_top, seed)
    points = clustering.projection(x)
    tree = merge_tree_of(points, latents_of(autoencoder, points), n_top)
    return replace(clustering, autoencoder=autoencoder, tree=tree, n_pieces=tree.n_communities)


# MERGED A discovery's groups at every granularity, quickly: with no test against noise, no training and no stability.
_IMAGES_IN_ALL = 30_000
_MOST_A_PARENT = 3000


def sketch_groups(x: np.ndarray, parents: Sequence[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """For each parent's rows of the unit embeddings (n, d): its merge tree's nodes, as (nodes, rows) booleans."""
    if not parents:
        return
    rng = np.random.default_rng(seed)
    most = min(_MOST_A_PARENT, _IMAGES_IN_ALL // len(parents))
    samples = [x[np.sort(rng.permutation(rows)[:most])] for rows in parents]
    for rows, sample, project in zip(parents, samples, projections_for(samples), strict=True):
        points = project(sample)
        centroids = centroids_of(points, find_communities(points, seed).labels)
        everyone = project(x[rows])
        latents = strongest_paths(everyone, starting_directions(points, centroids))
        yield merge_tree_of(everyone, latents, len(centroids)).holds[1:, latents]
