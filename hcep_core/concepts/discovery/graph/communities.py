"""Communities of the neighbour graph, which say how many concepts there are and where a HiSAE should start."""

from typing import NamedTuple

import numpy as np

from hcep_core.concepts.discovery.graph.small_sets import FEWEST_IN_SMALL_KIND, MOST_IN_SMALL_SET, ward_cuts
from hcep_core.concepts.discovery.graph.space import adjacency, nearest_neighbours
from hcep_core.concepts.projections import group_means, to_unit

FEWEST_MEMBERS = 5
_NEIGHBOURS = 9
_MOST_NEIGHBOURS = 30
_RESOLUTION = 1.2
_ROUNDS = 3


class Communities(NamedTuple):
    labels: np.ndarray
    """(n,), numbered from 0 without gaps."""
    modularity: float


def fewest_members(count: int) -> int:
    """In a kind, among so many images."""
    return FEWEST_IN_SMALL_KIND if count <= MOST_IN_SMALL_SET else FEWEST_MEMBERS


def find_communities(points: np.ndarray, seed: int, reach: float = 0) -> Communities:
    """Louvain on the graph of nearest neighbours, with each link weighted by the share of neighbours in common.

    With a ``reach`` each point is linked to that share of the others, within limits, which gives larger communities.
    Kinds that are smaller than a neighbourhood merge in the graph, so a small set of those takes a cut of Ward's tree.
    """
    from sknetwork.clustering import Louvain, get_modularity

    count = int(np.clip(reach * len(points), _NEIGHBOURS, _MOST_NEIGHBOURS))
    near = np.column_stack([np.arange(len(points)), nearest_neighbours(points, count)])
    links = adjacency(near)
    shared = (links @ links.T).multiply(links + links.T > 0).tocsr()
    shared.setdiag(0)
    shared.eliminate_zeros()
    shared.data /= 2 * near.shape[1] - shared.data
    louvain = Louvain(
        resolution=_RESOLUTION, shuffle_nodes=True, return_probs=False, return_aggregate=False, random_state=seed
    )
    labels = louvain.fit_predict(shared)
    if 2 * FEWEST_IN_SMALL_KIND <= len(points) <= MOST_IN_SMALL_SET:
        clusters = ward_cuts(points).finest_good_one
        if np.median(np.bincount(clusters)) <= count:
            labels = clusters
    return Communities(labels, float(get_modularity(shared, labels)))


def centroids_of(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Unit centroids, after some rounds of giving each point to the nearest. Those that draw too few are dropped."""
    for _ in range(_ROUNDS):
        labels = np.unique(labels, return_inverse=True)[1]
        sizes = np.bincount(labels)
        centroids = to_unit(group_means(points, labels))[sizes >= min(fewest_members(len(points)), sizes.max())]
        labels = (points @ centroids.T).argmax(1)
    return centroids.astype(np.float32)
