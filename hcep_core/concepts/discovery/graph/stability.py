"""How reliably a group of images turns up again."""

import math

import numpy as np

from hcep_core.concepts.discovery.graph.communities import centroids_of, find_communities
from hcep_core.concepts.discovery.graph.latents import starting_directions, strongest_paths
from hcep_core.concepts.discovery.graph.merge_tree import merge_tree_of
from hcep_core.concepts.discovery.overlap import f1_scores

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
