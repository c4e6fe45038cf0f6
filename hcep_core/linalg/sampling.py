"""Seeded samples, and the stratified shuffle from which splits, folds and few-shot samples are all drawn."""

import numpy as np


def sample_of(items: np.ndarray, limit: int, seed: int | np.random.Generator = 0) -> np.ndarray:
    """At most ``limit`` of the items (n, ...), in random order."""
    return items[np.random.default_rng(seed).permutation(len(items))[:limit]]


def shuffled_ranks(groups: np.ndarray, seed: int) -> np.ndarray:
    """(n,): each item's place, from 0, in a seeded shuffle of its group.

    scikit-learn's splitters refuse a group of one, which users' classes often are, and cannot take a count a group.
    """
    order = np.random.default_rng(seed).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    in_order = groups[order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(in_order, in_order)
    return ranks


def shuffled_by_class(targets: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose target is not -1, class by class and shuffled within each, and each one's place in its class."""
    rows = np.flatnonzero(targets >= 0)
    ranks = shuffled_ranks(targets[rows], seed)
    order = np.lexsort((ranks, targets[rows]))
    return rows[order], ranks[order]
