"""Splits that never divide a group, such as one patient's images."""

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, VAL


def divided(groups: np.ndarray, split: np.ndarray) -> np.ndarray:
    """The groups that lie in several splits."""
    found, counts = np.unique(np.unique(np.stack([groups, split]), axis=1)[0], return_counts=True)
    return found[counts > 1]


def is_leaked(groups: np.ndarray, split: np.ndarray) -> np.ndarray:
    """(n,) booleans: the test images whose group has a training or validation image too."""
    return (split == TEST) & np.isin(groups, groups[np.isin(split, (TRAIN, VAL))])


def following(groups: np.ndarray, split: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """The splits, with each image that is not known moved to where a known one of its group is."""
    by_group = np.zeros(groups.max(initial=0) + 1, split.dtype)
    by_group[groups[is_known]] = split[is_known]
    return np.where(~is_known & np.isin(groups, groups[is_known]), by_group[groups], split)


def hold_out_groups(
    split: np.ndarray, labels: np.ndarray, groups: np.ndarray, is_free: np.ndarray, made: int, share: float, seed: int
) -> np.ndarray:
    """(n,) booleans: whole groups of free training images, to bring each class near its share of the ``made`` split.

    scikit-learn's StratifiedGroupKFold can leave a class with nothing to train on, and cannot keep earlier choices.
    """
    from scipy.sparse import csr_array

    trains = split == TRAIN
    n_classes = labels.max() + 1
    left = np.bincount(labels[trains], minlength=n_classes)
    held = np.bincount(labels[split == made], minlength=n_classes)
    wanted = share * (left + held)
    is_free = trains & ~np.isin(groups, groups[trains & ~is_free])
    shape = (groups.max() + 1, n_classes)
    counts = csr_array((np.ones(is_free.sum(), np.int64), (groups[is_free], labels[is_free])), shape)
    order = np.random.default_rng(seed).permutation(np.unique(groups[is_free]))
    is_taken = np.zeros(shape[0], bool)

    def comes_closer(classes: np.ndarray, sizes: np.ndarray) -> bool:
        gaps = held[classes] - wanted[classes]
        return np.abs(gaps + sizes).sum() < np.abs(gaps).sum()

    def fills_a_gap(classes: np.ndarray, sizes: np.ndarray) -> bool:
        return not held[classes].all()

    for is_wanted in (comes_closer, fills_a_gap) if made == TEST else (comes_closer,):
        for group in order[~is_taken[order]]:
            own = slice(counts.indptr[group], counts.indptr[group + 1])
            classes = counts.indices[own]
            sizes = counts.data[own]
            if (left[classes] > sizes).all() and is_wanted(classes, sizes):
                is_taken[group] = True
                left[classes] -= sizes
                held[classes] += sizes
    return is_free & is_taken[groups]
