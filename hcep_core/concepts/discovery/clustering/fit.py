"""Clustering each subset's images. It is given only their embeddings, so no finer label can reach it.

The communities of the neighbour graph start a HiSAE: a top latent for each, halved twice below it, with one path
active. Once it is trained, its latents are arranged in a merge tree, whose nodes are the concepts.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from hcep_core.concepts.discovery.clustering.communities import (
    centroids_of,
    find_communities,
    has_structure,
    projections_for,
)
from hcep_core.concepts.discovery.clustering.merge_tree import HALVINGS, MergeTree, merge_tree_of
from hcep_core.concepts.discovery.clustering.result import ParentClustering, latents_of, strongest_paths
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.matching import f1_scores
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import to_unit
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run, Schedule

FEWEST_TO_SPLIT = 12
_MOST_IN_GRAPH = 4000
_SCHEDULE = Schedule(5, 256, 2e-3, anneal=True, least_steps=30, most_steps=150)
_ENCODER_SCALE = 0.5
"""Of each level's starting encoder, relative to the level above."""
_RESAMPLES = 3
_RESAMPLED_SHARE = 0.8
_STABLE = 0.7
_MOST_SKETCHED = 30_000
_MOST_SKETCHED_A_PARENT = 3000


def fit_clusterings(subsets: Mapping[ParentSubset, np.ndarray], run: Run, reach: float = 0) -> list[ParentClustering]:
    """A clustering of each subset whose unit vectors (n, d) have structure. ``reach`` is as in ``find_communities``."""
    if not subsets:
        return []
    run.progress("Finding neighbours", 0, 0)
    samples = [x[graph_sample(len(x), run.seed)] for x in subsets.values()]
    projections = projections_for(samples)
    sampled = [project(sample) for project, sample in zip(projections, samples, strict=True)]
    communities = [find_communities(points, run.seed, reach) for points in sampled]
    run.progress("Comparing with noise", 0, 0)
    is_real = has_structure(samples, [found.modularity for found in communities], run.seed, reach)

    clusterings = []
    for number, (subset, x) in enumerate(subsets.items()):
        run.progress("Training the HiSAEs", number, len(subsets))
        centroids = centroids_of(sampled[number], communities[number].labels)
        if not is_real[number] or len(centroids) < 2:
            continue
        points = projections[number](x)
        model = _train_autoencoder(points, centroids, run)
        tree = merge_tree_of(points, latents_of(model, points), len(centroids))
        stability = stabilities(sampled[number], tree.holds[:, latents_of(model, sampled[number])], run.seed, reach)
        n_pieces = _default_count(tree, stability)
        clusterings.append(ParentClustering(subset, projections[number], model, tree, stability, n_pieces))
    return clusterings


def graph_sample(count: int, seed: int) -> np.ndarray:
    """The rows of a subset that its neighbour graph is made of. The HiSAE trains on all of them."""
    return np.sort(sample_of(np.arange(count), _MOST_IN_GRAPH, seed))


def _random_autoencoder(width: int, n_top: int, seed: int) -> HiSAE:
    return HiSAE(width, (n_top, *[2] * HALVINGS), [1] * (1 + HALVINGS), seed)


def _train_autoencoder(points: np.ndarray, centroids: np.ndarray, run: Run) -> HiSAE:
    model = _random_autoencoder(points.shape[1], len(centroids), run.seed)
    for level, directions in enumerate(_starting_directions(points, centroids)):
        model.decoders[level].data.copy_(torch.tensor(directions))
        model.encoders[level].data.copy_(torch.tensor(directions) * _ENCODER_SCALE**level)
    model.learn(torch.tensor(points), _SCHEDULE, replace(run.on_cpu(), progress=silent), "")
    return model.requires_grad_(False)


def _starting_directions(points: np.ndarray, centroids: np.ndarray) -> list[np.ndarray]:
    """For each level, its latents' unit directions. Two halves point opposite ways along their parent's first axis."""
    levels = [centroids]
    for _ in range(HALVINGS):
        latents = strongest_paths(points, levels)
        axes = np.array([_first_axis(points[latents == latent]) for latent in range(len(levels[-1]))])
        levels.append(np.stack([axes, -axes], axis=1).reshape(-1, points.shape[1]))
    return levels


def _first_axis(points: np.ndarray) -> np.ndarray:
    """The first principal axis at right angles to the points' mean, so that its sign parts them about evenly."""
    if len(points) < 2:
        return np.zeros(points.shape[1], np.float32)
    shared = to_unit(points.mean(0))
    across = points - np.outer(points @ shared, shared)
    return np.linalg.svd(across, full_matrices=False)[2][0]


def stabilities(points: np.ndarray, members: np.ndarray, seed: int, reach: float = 0) -> np.ndarray:
    """For groups (groups, n) of points (n, m): the mean Jaccard index with the closest node of a resample's merge tree.

    Each resample is four fifths of the points, clustered anew from its own graph.
    """
    rng = np.random.default_rng(seed)
    scores = []
    for number in range(_RESAMPLES):
        rows = sample_of(np.arange(len(points)), math.ceil(_RESAMPLED_SHARE * len(points)), rng)
        nodes = _untrained_nodes(points[rows], points[rows], seed + number + 1, reach, len(points))
        f1 = f1_scores(members[:, rows], nodes).max(1)
        scores.append(f1 / (2 - f1))
    return np.mean(scores, axis=0)


def _untrained_nodes(
    sample: np.ndarray, points: np.ndarray, seed: int, reach: float = 0, n_in_set: int | None = None
) -> np.ndarray:
    """(nodes, points) booleans: the merge tree of a HiSAE that is started from a sample's graph, and not trained."""
    centroids = centroids_of(sample, find_communities(sample, seed, reach, n_in_set).labels)
    latents = strongest_paths(points, _starting_directions(sample, centroids))
    return merge_tree_of(points, latents, len(centroids)).holds[:, latents]


def _default_count(tree: MergeTree, stability: np.ndarray) -> int:
    """The number of communities, unless most come from cutting a few stable kinds into noise."""
    halves = stability[1 : 2 * tree.n_communities - 1].reshape(-1, 2)
    n_stable = int(np.flatnonzero(halves.min(1) >= _STABLE).max(initial=0)) + 2
    return n_stable if 2 * n_stable <= tree.n_communities else tree.n_communities


def with_random_weights(clustering: ParentClustering, x: np.ndarray, seed: int) -> ParentClustering:
    """The control: the same space and the same number of latents, neither started from the graph nor trained."""
    n_top = clustering.autoencoder.sizes[0]
    autoencoder = _random_autoencoder(clustering.autoencoder.width, n_top, seed)
    points = clustering.projection(x)
    tree = merge_tree_of(points, latents_of(autoencoder, points), n_top)
    return replace(clustering, autoencoder=autoencoder, tree=tree, n_pieces=tree.n_communities)


def sketch_groups(x: np.ndarray, parents: Sequence[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """For each parent's rows of the unit embeddings (n, d): groups of every granularity, as (groups, rows) booleans.

    It is quick, as it has no test against noise, no training and no stability.
    """
    if not parents:
        return
    rng = np.random.default_rng(seed)
    most = min(_MOST_SKETCHED_A_PARENT, _MOST_SKETCHED // len(parents))
    samples = [x[np.sort(sample_of(rows, most, rng))] for rows in parents]
    for rows, sample, project in zip(parents, samples, projections_for(samples), strict=True):
        yield _untrained_nodes(project(sample), project(x[rows]), seed)[1:]
