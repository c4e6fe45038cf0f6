"""Sample weights, such that a weight of two and a repeated row give the same fit."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.magnitudes import within_range


@dataclass(frozen=True)
class WeightedRows:
    rows: np.ndarray
    weights: np.ndarray | None
    """One for each of ``rows``, with a mean of one. None where all are equal."""


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """(n,): finite, not negative and not all zero. None means equal weights, and so does a single number."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise HcepError(f"sample_weight has shape {weights.shape}. Give one weight for each of the {n_rows} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise HcepError("sample_weight holds a negative number, NaN or infinity. Give weights of zero or more.")
    if not weights.any():
        raise HcepError("Every sample weight is zero, so there is nothing to learn from. Give some rows a weight.")
    return weights


def merge_repeats(embeddings: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> WeightedRows:
    """One row for each distinct embedding and target of any weight, with the total weight of its copies.

    Copies must share a fold, as the one weighted row would. Folds are dealt by position, so rows of unequal weight are
    put in an order that depends only on their content. Rows of equal weight keep the order that they came in.
    """
    first_rows: dict[tuple[int, bytes], int] = {}
    totals: dict[tuple[int, bytes], float] = defaultdict(float)
    embeddings = within_range(embeddings)
    for row in np.flatnonzero(weights).tolist():
        digest = hashlib.sha256(embeddings[row].astype(np.float32).tobytes()).digest()
        content = (int(targets[row]), digest)
        first_rows.setdefault(content, row)
        totals[content] += weights[row]
    if len(set(totals.values())) == 1:
        return WeightedRows(np.array(list(first_rows.values())), None)
    contents = sorted(totals)
    merged = np.array([totals[content] for content in contents])
    return WeightedRows(np.array([first_rows[content] for content in contents]), merged / merged.mean())
