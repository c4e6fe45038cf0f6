"""Communities of the neighbour graph, and the test of whether they are more than noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.discovery.clustering.projection import adjacency, nearest_neighbours, projections_for
from hcep_core.linalg.vectors import group_means, to_unit

MOST_IN_SMALL_SET = 100
FEWEST_IN_SMALL_KIND = 4
_MOST_KINDS = 15
_TOLERANCE = 0.15
_MONTE_CARLO_DRAWS = 40


class WardCuts(NamedTuple):
    """Into two clusters, three, and so on."""

    labels: np.ndarray
    """(cuts, n), each numbered from 0."""
    silhouettes: np.ndarray
    """(cuts,). An image in too small a cluster counts as 0."""

    @property
    def finest_good_one(self) -> np.ndarray:
        """The very best silhouette is often that of a few broad groups."""
        best = self.silhouettes.max()
        return self.labels[np.flatnonzero(self.silhouettes >= best - _TOLERANCE * abs(best))[-1]]


def ward_cuts(points: np.ndarray) -> WardCuts:
    """For unit points (n, m), with n of 8 or more."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    gaps = pdist(points)
    merges = linkage(gaps, "ward")
    distances = squareform(gaps) ** 2
    counts = range(2, min(len(points) // FEWEST_IN_SMALL_KIND, _MOST_KINDS) + 1)
    labels = np.array([fcluster(merges, count, "maxclust") - 1 for count in counts])
    return WardCuts(labels, np.array([_silhouette(distances, own) for own in labels]))


def gaussian_like(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random combinations of the centred rows have those rows' covariance."""
    mean = x.mean(0)
    weights = rng.standard_normal((len(x), len(x)), np.float32) / len(x) ** 0.5
    return to_unit(mean + weights @ (x - mean))


def has_small_kinds(x: np.ndarray, seed: int) -> bool:
    """Whether some cut of Ward's tree has a silhouette far beyond that of the same cut of Gaussians like ``x``."""
    rng = np.random.default_rng(seed)
    by_chance = np.array([ward_cuts(gaussian_like(x, rng)).silhouettes for _ in range(_MONTE_CARLO_DRAWS)])
    least_z = 2.8 + np.arange(by_chance.shape[1]) / 8  # more for each further cut that is tried
    return bool((ward_cuts(x).silhouettes > by_chance.mean(0) + least_z * by_chance.std(0)).any())


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b). The test for structure needs hundreds, where scikit-learn's checks dominate."""
    if not labels.any():
        return 0.0
    is_in = labels[:, None] == np.arange(labels.max() + 1)
    sizes = is_in.sum(0)
    sums = distances @ is_in
    own = sums[is_in] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(is_in, np.inf, sums / sizes).min(1)
    scores = (nearest - own) / np.maximum(np.maximum(own, nearest), 1e-12)
    return float((scores * (sizes[labels] >= FEWEST_IN_SMALL_KIND)).mean())


# MERGED Communities of the neighbour graph, which say how many concepts there are and where a HiSAE should start.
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


# MERGED The test that can say no. Louvain finds communities in anything, so a parent must differ from a Gaussian first.
_DRAWS = 2
_AXES = 3


def has_structure(
    parents: Sequence[np.ndarray], modularities: Sequence[float], seed: int, reach: float = 0
) -> list[bool]:
    """For the embeddings (n, d) of each parent: whether it falls into many groups, or into a few.

    Modularity sees the many. It misses two or three, as a Gaussian stretched along their axes is as modular, and
    it misses kinds that are smaller than a neighbourhood.
    """
    leads = np.array(modularities) - _modularities_by_chance(parents, seed, reach)
    return [
        _has_a_gap(x) or (has_small_kinds(x, seed) if len(x) <= MOST_IN_SMALL_SET else lead > _least_lead(len(x)))
        for x, lead in zip(parents, leads, strict=True)
    ]


def _least_lead(count: int) -> float:
    """A Gaussian's own lead has a deviation of about 0.3 / √n."""
    return 0.015 + 0.95 / count**0.5


def _modularities_by_chance(parents: Sequence[np.ndarray], seed: int, reach: float) -> np.ndarray:
    """Of Gaussians with each parent's size, mean and covariance, after the same whitening and PCA."""
    rng = np.random.default_rng(seed)
    draws = []
    for _ in range(_DRAWS):
        blobs = [gaussian_like(x, rng) for x in parents]
        pairs = zip(projections_for(blobs), blobs, strict=True)
        draws.append([find_communities(project(blob), seed, reach).modularity for project, blob in pairs])
    return np.mean(draws, axis=0)


def _has_a_gap(x: np.ndarray) -> bool:
    """Whether one cut explains most of the variance along a leading axis.

    Of a Gaussian's it explains 2 / π, give or take 0.33 / √n. Scaling to unit length can flatten one towards a uniform
    spread, of which it explains 0.75.
    """
    from sklearn.utils.extmath import randomized_svd

    count = len(x)
    axes, lengths, _ = randomized_svd(x - x.mean(0), _AXES, random_state=0)
    places = np.sort(axes[:, lengths > 1e-4], axis=0)
    below = np.arange(fewest_members(count), count - fewest_members(count) + 1)
    explained = np.cumsum(places, axis=0)[below - 1] ** 2 * (count / (below * (count - below)))[:, None]
    return bool((explained > np.clip(0.67 + 1.2 / count**0.5, 0.76, 0.925)).any())
