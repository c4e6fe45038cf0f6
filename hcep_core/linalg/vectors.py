"""Rows of vectors: checking them, scaling them to unit length, and taking them by batch, rank or group."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from hcep_core.runtime.errors import HcepError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMALLEST = 2.0**-50
_LARGEST = 2.0**50
"""Between these, a row's sum of squares neither overflows nor vanishes in single precision."""


def to_unit(x: np.ndarray, noise: float = 1e-12) -> np.ndarray:
    """Vectors (..., d) at length one. One no longer than ``noise`` has no direction, and becomes zero."""
    lengths = np.linalg.norm(x, axis=-1, keepdims=True)
    return x / np.where(lengths > noise, lengths, np.inf)


def unit_rows(rows: np.ndarray, first: int = 0) -> np.ndarray:
    """``to_unit`` for users' embeddings (n, d): any scale gives float32, and a row with no direction is an error.

    ``first`` is the number of the first row, for the message.
    """
    single, lengths = _float32_with_lengths(rows)
    if not ((lengths > _SMALLEST) & (lengths < _LARGEST)).all():
        single, lengths = _float32_with_lengths(within_range(np.asarray(rows)))
    good = np.isfinite(lengths) & (lengths > 0)
    if not good.all():
        raise HcepError(f"Embedding {first + int(good.argmin())} is all zero, or holds NaN or infinity. Remove it.")
    return single / lengths[:, None]


def _float32_with_lengths(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        single = np.asarray(rows, np.float32)
        return single, np.sqrt(np.einsum("nd,nd->n", single, single))


def within_range(rows: np.ndarray) -> np.ndarray:
    """Rows (n, d), with any whose largest number is out of range scaled to about one. A power of two loses no digit."""
    if rows.dtype.kind != "f":
        return rows
    peaks = np.maximum(rows.max(1), -rows.min(1)).astype(np.longdouble)
    extreme = np.isfinite(peaks) & ((peaks < _SMALLEST) | (peaks > _LARGEST))
    if not extreme.any():
        return rows
    _, exponents = np.frexp(peaks[extreme])
    scaled = np.array(rows)
    scaled[extreme] = np.ldexp(rows[extreme], -exponents[:, None])
    return scaled


def check_shape(embeddings: Any, width: int | None = None) -> np.ndarray:
    """Users' embeddings as a matrix (n, width), without copying one that is memory-mapped."""
    array = np.asarray(embeddings)
    if array.dtype.kind not in "fiu" or array.ndim != 2 or not array.shape[1]:
        raise HcepError(f"Embeddings must be a matrix of numbers, one row an image; got {array.dtype} {array.shape}.")
    if width is not None and array.shape[1] != width:
        raise HcepError(
            f"The embeddings have {array.shape[1]} numbers a row, but the model takes {width}. Use the same backbone."
        )
    return array


def mean_or_none(values: np.ndarray) -> float | None:
    """The mean of the values that are not NaN, or None if there are none."""
    return None if np.isnan(values).all() else float(np.nanmean(values))


def batches(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` that cover ``count`` rows."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def top_k(scores: np.ndarray, count: int) -> np.ndarray:
    """(..., at most count): the positions of the highest scores along the last axis, highest first."""
    best = np.argpartition(-scores, min(count, scores.shape[-1]) - 1)[..., :count]
    order = np.argsort(-np.take_along_axis(scores, best, -1))
    return np.take_along_axis(best, order, -1)


def membership(groups: np.ndarray, n_groups: int, weights: np.ndarray | None = None) -> csr_array:
    """(groups, n): each row's weight, or one, in its group. Multiplying rows (n, d) by it sums them by group."""
    from scipy.sparse import csr_array

    values = np.ones(len(groups), np.float32) if weights is None else weights
    return csr_array((values, (groups, np.arange(len(groups)))), shape=(n_groups, len(groups)))


def group_means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, d): the means of rows (n, d), whose groups (n,) are numbered from 0 without gaps."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    return np.add.reduceat(x[order], np.cumsum(sizes) - sizes) / sizes[:, None]


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(a, b): Pearson's, between the columns of (..., a) and (..., b), which cover the same patches or images."""
    left, right = (own.reshape(-1, own.shape[-1]).astype(np.float32, copy=False) for own in (first, second))
    products = left.T @ right / len(left) - np.outer(left.mean(0), right.mean(0))
    return products / np.maximum(np.outer(left.std(0), right.std(0)), 1e-9)
