"""A subset's neighbour graph: the space that it is built in, and its communities, from which a HiSAE starts.

Louvain's method finds communities in anything, so ``has_structure`` first tests them against Gaussian noise.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.silhouette import silhouette
from hcep_core.linalg.vectors import group_means, to_unit
from hcep_core.linalg.whitening import Projection, Scatter, basis_of, is_wide
from hcep_core.runtime.devices import product

_WHITENING_NEIGHBOURS = 5
_SHRINKAGE = 0.6
_DIMENSIONS = 64
_MOST_IN_SMALL_SET = 100
"""Among so few images a kind can be smaller than a neighbourhood, where only Ward's method sees it."""
_FEWEST_IN_SMALL_KIND = 4
_MOST_KINDS = 15
_TOLERANCE = 0.15
_LEAST_SILHOUETTE = 0.3
"""Below this the kinds are loose, and Ward's method cuts them into more pieces than Louvain's."""
_SILHOUETTE_DRAWS = 40
FEWEST_MEMBERS = 5
_NEIGHBOURS = 9
_MOST_NEIGHBOURS = 30
_RESOLUTION = 1.2
_ROUNDS = 3
_MODULARITY_DRAWS = 2
_AXES = 3


def projections_for(parents: Sequence[np.ndarray]) -> list[Projection]:
    """For the unit embeddings (n, d) of each parent: whiten by what near neighbours differ in, then take a PCA.

    Neighbours mostly show the same thing, so their differences stand in for the spread within the unknown classes.
    """
    from sklearn.decomposition import PCA

    basis = basis_of(np.concatenate(parents)) if is_wide(sum(map(len, parents)), parents[0].shape[1]) else None
    scatters = (_neighbour_scatter(x if basis is None else x @ basis).astype(np.float64) for x in parents)
    whitening = Scatter(reduce(np.add, scatters), basis).whitening(_SHRINKAGE)

    projections = []
    for x in parents:
        with np.errstate(invalid="ignore", divide="ignore"):  # identical images have no variance to share out
            analysis = PCA(min(_DIMENSIONS, *x.shape), svd_solver="randomized", random_state=0).fit(
                product(x, whitening)
            )
        projections.append(Projection(x.mean(0), (whitening @ analysis.components_.T).astype(np.float32)))
    return projections


def _neighbour_scatter(x: np.ndarray) -> np.ndarray:
    """The sum of (a - b)(a - b)' over pairs of neighbours, as x'Lx with L the Laplacian of their graph."""
    from scipy.sparse.csgraph import laplacian

    centred = x - x.mean(0)
    links = _neighbour_graph(to_unit(centred), _WHITENING_NEIGHBOURS)
    return product(centred.T, laplacian(links + links.T).tocsr() @ centred)


def _neighbour_graph(points: np.ndarray, count: int) -> Any:
    """A sparse matrix (n, n) with a one for each of the ``count`` nearest others of each unit point."""
    from scipy.sparse import csr_matrix

    size = len(points)
    neighbours = nearest(points, min(count, size - 1)).rows
    starts = neighbours.shape[1] * np.arange(size + 1)
    return csr_matrix((np.ones(neighbours.size, np.float32), neighbours.ravel(), starts), shape=(size, size))


class Communities(NamedTuple):
    labels: np.ndarray
    """(n,), numbered from 0 without gaps."""
    modularity: float


def find_communities(points: np.ndarray, seed: int, reach: float = 0, n_in_set: int | None = None) -> Communities:
    """Louvain on the graph of nearest neighbours, with each link weighted by the share of neighbours in common.

    With a ``reach`` each point is linked to that share of the others, within limits, which gives larger communities.
    Kinds that are smaller than a neighbourhood merge in the graph, so a small set of those takes a cut of Ward's tree.
    For a resample, ``n_in_set`` is the size of the whole set, so that both are clustered by one method.
    """
    from scipy.sparse import identity
    from sknetwork.clustering import Louvain, get_modularity

    count = int(np.clip(reach * len(points), _NEIGHBOURS, _MOST_NEIGHBOURS))
    links = _neighbour_graph(points, count) + identity(len(points), np.float32)
    shared = (links @ links.T).multiply(links + links.T > 0).tocsr()
    shared.setdiag(0)
    shared.eliminate_zeros()
    shared.data /= 2 * min(count + 1, len(points)) - shared.data  # the Jaccard index of the two neighbourhoods
    louvain = Louvain(
        resolution=_RESOLUTION, shuffle_nodes=True, return_probs=False, return_aggregate=False, random_state=seed
    )
    labels = louvain.fit_predict(shared)
    if len(points) >= 2 * _FEWEST_IN_SMALL_KIND and (n_in_set or len(points)) <= _MOST_IN_SMALL_SET:
        cuts, silhouettes = _ward_cuts(points)
        best = silhouettes.max()  # often that of a few broad groups, so the finest cut near it is taken
        clusters = cuts[silhouettes >= best - _TOLERANCE * abs(best)][-1]
        if best >= _LEAST_SILHOUETTE and np.median(np.bincount(clusters)) <= count:
            labels = clusters
    return Communities(labels, float(get_modularity(shared, labels)))


def centroids_of(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Unit centroids, after some rounds of giving each point to the nearest. Those that draw too few are dropped."""
    for _ in range(_ROUNDS):
        labels = np.unique(labels, return_inverse=True)[1]
        sizes = np.bincount(labels)
        centroids = to_unit(group_means(points, labels))[sizes >= min(_fewest_members(len(points)), sizes.max())]
        labels = (points @ centroids.T).argmax(1)
    return centroids.astype(np.float32)


def _fewest_members(count: int) -> int:
    """The smallest cluster that counts among so many images."""
    return _FEWEST_IN_SMALL_KIND if count <= _MOST_IN_SMALL_SET else FEWEST_MEMBERS


def has_structure(
    parents: Sequence[np.ndarray], modularities: Sequence[float], seed: int, reach: float = 0
) -> list[bool]:
    """For the embeddings (n, d) of each parent: whether it falls into many groups, or into a few.

    Modularity sees the many. It misses two or three, as a Gaussian stretched along their axes is as modular, and
    it misses kinds that are smaller than a neighbourhood.
    """
    excesses = np.array(modularities) - _modularities_of_noise(parents, seed, reach)
    return [
        excess > _least_excess(len(x)) or _has_a_gap(x) or (len(x) <= _MOST_IN_SMALL_SET and _has_small_kinds(x, seed))
        for x, excess in zip(parents, excesses, strict=True)
    ]


def _least_excess(count: int) -> float:
    """The modularity beyond that of noise that shows structure. A Gaussian's own has a deviation of about 0.3 / √n."""
    return 0.015 + 0.95 / count**0.5


def _modularities_of_noise(parents: Sequence[np.ndarray], seed: int, reach: float) -> np.ndarray:
    """Of Gaussians with each parent's size, mean and covariance, after the same whitening and PCA."""
    rng = np.random.default_rng(seed)
    draws = []
    for _ in range(_MODULARITY_DRAWS):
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
    below = np.arange(_fewest_members(count), count - _fewest_members(count) + 1)
    explained = np.cumsum(places, axis=0)[below - 1] ** 2 * (count / (below * (count - below)))[:, None]
    return bool((explained > np.clip(0.67 + 1.2 / count**0.5, 0.76, 0.925)).any())


def _has_small_kinds(x: np.ndarray, seed: int) -> bool:
    """Whether some cut of Ward's tree has a silhouette far beyond that of the same cut of Gaussians like ``x``."""
    rng = np.random.default_rng(seed)
    of_noise = np.array([_ward_cuts(gaussian_like(x, rng))[1] for _ in range(_SILHOUETTE_DRAWS)])
    least_z = 2.8 + np.arange(of_noise.shape[1]) / 8  # more for each further cut that is tried
    return bool((_ward_cuts(x)[1] > of_noise.mean(0) + least_z * of_noise.std(0)).any())


def gaussian_like(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unit vectors (n, d) from a Gaussian with the mean and covariance of ``x``: random combinations of its rows."""
    mean = x.mean(0)
    weights = rng.standard_normal((len(x), len(x)), np.float32) / len(x) ** 0.5
    return to_unit(mean + weights @ (x - mean))


def _ward_cuts(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ward's tree of 8 or more unit points, cut into two clusters, three, ...: labels (cuts, n) and silhouettes."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    gaps = pdist(points)
    merges = linkage(gaps, "ward")
    distances = squareform(gaps) ** 2
    counts = range(2, min(len(points) // _FEWEST_IN_SMALL_KIND, _MOST_KINDS) + 1)
    labels = np.array([fcluster(merges, count, "maxclust") - 1 for count in counts])
    return labels, np.array([silhouette(distances, own, _FEWEST_IN_SMALL_KIND) for own in labels])
