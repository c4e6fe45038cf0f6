"""A discovery's groups at every granularity, in a moment: with no test against noise, no training and no stability."""

from collections.abc import Iterator, Sequence

import numpy as np

from hcep_core.concepts.discovery.graph.communities import centroids_of, find_communities
from hcep_core.concepts.discovery.graph.latents import starting_directions, strongest_paths
from hcep_core.concepts.discovery.graph.merge_tree import merge_tree_of
from hcep_core.concepts.discovery.graph.space import projections_for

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
