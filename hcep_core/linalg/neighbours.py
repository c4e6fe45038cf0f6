"""Each point's nearest others by cosine: exactly up to 12,000 points, and through an inverted-file index beyond.

The index is our own because it compares a whole cell's queries in one matrix product. For 100,000 embeddings of width
768 on one core it takes 12 s. faiss's IndexIVFFlat takes 63 s, and its HNSW takes 29 s and misses 0.7% of exact copies.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hcep_core.linalg.sampling import sample_of
from hcep_core.runtime.devices import current_backend, product

_MOST_EXACT = 12_000
_CELL_SIZE = 1000
_PROBES = 3
_SAMPLES_A_CELL = 100
_PAIRS_AT_ONCE = 8_000_000


class Neighbours(NamedTuple):
    """Each is (n, k), nearest first. Where too few were found, the distance is infinite."""

    rows: np.ndarray
    distances: np.ndarray
    """One less the cosine."""


def nearest(points: np.ndarray, count: int) -> Neighbours:
    """The ``count`` nearest others of each unit point (n, m)."""
    rows = np.zeros((len(points), count), np.int64)
    distances = np.full((len(points), count), np.inf, np.float32)
    backend = current_backend()
    for queries, members in _comparisons(points):
        candidates = backend.put(points[members]).T
        for batch in np.array_split(queries, len(queries) * len(members) // _PAIRS_AT_ONCE + 1):
            cosines, best = backend.top_k(backend.put(points[batch]) @ candidates, min(count + 1, len(members)))
            found = np.where(members[best] == batch[:, None], np.inf, 1 - cosines)
            known_rows = np.column_stack([rows[batch], members[best]])
            known = np.column_stack([distances[batch], found])
            order = np.argsort(known, kind="stable")[:, :count]
            rows[batch] = np.take_along_axis(known_rows, order, 1)
            distances[batch] = np.take_along_axis(known, order, 1)
    return Neighbours(rows, np.maximum(distances, 0))


def _comparisons(points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each k-means cell: the rows that have it among their three nearest cells, and its own rows."""
    if len(points) <= _MOST_EXACT:
        yield np.arange(len(points)), np.arange(len(points))
        return
    centres = _centres(points)
    offsets = (centres**2).sum(1) / 2
    batches = np.array_split(points, len(points) * len(centres) // _PAIRS_AT_ONCE + 1)
    probed = np.concatenate([np.argsort(offsets - product(batch, centres.T))[:, :_PROBES] for batch in batches])
    for cell in np.unique(probed[:, 0]):
        yield np.flatnonzero((probed == cell).any(1)), np.flatnonzero(probed[:, 0] == cell)


def _centres(points: np.ndarray) -> np.ndarray:
    from sklearn.cluster import KMeans

    n_cells = len(points) // _CELL_SIZE
    sample = sample_of(points, n_cells * _SAMPLES_A_CELL)
    with warnings.catch_warnings(action="ignore"):  # copies can leave fewer distinct points than cells
        return KMeans(n_cells, init="random", n_init=1, max_iter=8, random_state=0).fit(sample).cluster_centers_
