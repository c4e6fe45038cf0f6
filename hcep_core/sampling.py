"""The one stratified shuffle, from which splits, folds and few-shot samples are all drawn."""

import numpy as np


def shuffled_ranks(groups: np.ndarray, seed: int) -> np.ndarray:
    """(n,): each item's place, from 0, in a seeded shuffle of its group.

    scikit-learn's splitters refuse a group of one, which users' classes often are, and cannot take a count a group.
    """
    import pandas

    order = np.random.default_rng(seed).permutation(len(groups))
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = pandas.Series(order).groupby(groups[order]).cumcount().to_numpy()
    return ranks
