"""The space in which a subset's images are clustered. It is made from the images alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from hcep_core.linalg.neighbours import nearest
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
    basis = basis_of(np.concatenate(parents)) if is_wide(sum(map(len, parents)), parents[0].shape[1]) else None
    scatters = (_neighbour_scatter(x if basis is None else x @ basis).astype(np.float64) for x in parents)
    return Scatter(reduce(np.add, scatters), basis).whitening(_SHRINKAGE)


def _neighbour_scatter(x: np.ndarray) -> np.ndarray:
    """The sum of (a - b)(a - b)' over pairs of neighbours, as x'Lx with L the Laplacian of their graph."""
    from scipy.sparse.csgraph import laplacian

    centred = x - x.mean(0)
    links = neighbour_graph(to_unit(centred), _NEIGHBOURS)
    return centred.T @ (laplacian(links + links.T).tocsr() @ centred)


def neighbour_graph(points: np.ndarray, count: int) -> Any:
    """A sparse matrix (n, n) with a one for each of the ``count`` nearest others of each unit point."""
    from scipy.sparse import csr_matrix

    size = len(points)
    neighbours = nearest(points, min(count, size - 1)).rows
    starts = neighbours.shape[1] * np.arange(size + 1)
    return csr_matrix((np.ones(neighbours.size, np.float32), neighbours.ravel(), starts), shape=(size, size))
