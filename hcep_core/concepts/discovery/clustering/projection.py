"""The space in which a parent's images are split. It is made from the images alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcep_core.linalg.vectors import to_unit
from hcep_core.linalg.whitening import Matrix, Scatter, basis_of, is_wide

_NEIGHBOURS = 5
_SHRINKAGE = 0.6
_DIMENSIONS = 64


@dataclass(frozen=True)
class Projection:
    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Unit embeddings (n, d) as unit points (n, at most 64)."""
        return to_unit((x - self.centre) @ self.matrix).astype(np.float32)


def nearest_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """(n, count): each point's nearest others."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(count, len(points) - 1), algorithm="brute")
    return search.fit(points).kneighbors(return_distance=False)


def projections_for(parents: Sequence[np.ndarray]) -> list[Projection]:
    """For the unit embeddings (n, d) of each parent: whiten by what near neighbours differ in, then take a PCA.

    Neighbours mostly show the same thing, so their differences stand in for the spread within the unknown classes.
    """
    from sklearn.decomposition import PCA

    whitening = _neighbour_whitening(parents)
    projections = []
    for x in parents:
        with np.errstate(invalid="ignore", divide="ignore"):  # identical images have no variance to share out
            analysis = PCA(min(_DIMENSIONS, *x.shape), svd_solver="randomized", random_state=0).fit(x @ whitening)
        projections.append(Projection(x.mean(0), (whitening @ analysis.components_.T).astype(np.float32)))
    return projections


def projection_onto(x: np.ndarray, points: np.ndarray) -> Projection:
    """The ridge regression from unit embeddings (n, d) to points (n, m), which lie about the origin."""
    from sklearn.linear_model import RidgeCV

    regression = RidgeCV(np.logspace(-3, 1, 5)).fit(x, points)
    return Projection(x.mean(0), regression.coef_.reshape(points.shape[1], -1).T.astype(np.float32))


def _neighbour_whitening(parents: Sequence[np.ndarray]) -> Matrix:
    if not is_wide(sum(map(len, parents)), parents[0].shape[1]):
        return Scatter(_total_scatter(parents)).whitening(_SHRINKAGE)
    basis = basis_of(np.concatenate(parents))
    return Scatter(_total_scatter([x @ basis for x in parents]), basis).whitening(_SHRINKAGE)


def _total_scatter(parents: Sequence[np.ndarray]) -> np.ndarray:
    spread = np.zeros((parents[0].shape[1],) * 2)
    for x in parents:
        spread += _neighbour_scatter(x)
    return spread


def _neighbour_scatter(x: np.ndarray) -> np.ndarray:
    """The sum of (a - b)(a - b)' over pairs of neighbours, as x'Lx with L the Laplacian of their graph."""
    from scipy.sparse.csgraph import laplacian

    centred = x - x.mean(0)
    links = adjacency(nearest_neighbours(to_unit(centred), _NEIGHBOURS))
    return centred.T @ (laplacian(links + links.T).tocsr() @ centred)


def adjacency(neighbours: np.ndarray) -> Any:
    """A sparse matrix (n, n) with a one for each of each point's neighbours (n, k)."""
    from scipy.sparse import csr_matrix

    count, each = neighbours.shape
    ones = np.ones(neighbours.size, np.float32)
    return csr_matrix((ones, neighbours.ravel(), each * np.arange(count + 1)), shape=(count, count))
