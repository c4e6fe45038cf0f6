"""The one stratified shuffle, from which splits, folds and few-shot samples are all drawn."""

import numpy as np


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
