"""Making the splits that a dataset lacks."""

from dataclasses import replace

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, VAL, Dataset
from hcep_core.errors import name_some

_TEST_SHARE, _VAL_SHARE = 0.2, 0.1


def _ranks(groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's place in a seeded shuffle of its group, and that group's size."""
    order = np.random.default_rng(seed).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks, np.bincount(groups)[groups]


def complete_splits(dataset: Dataset, seed: int = 0) -> Dataset:
    """Stratified and seeded. Every class keeps a training image; a `val` with no `test` beside it is the test set."""
    if not len(dataset):
        return dataset
    split, labels, warnings = dataset.split.copy(), dataset.labels, []
    names = np.array(dataset.tree.titles)[dataset.tree.leaves]
    if (split == UNSPLIT).any() and (split != UNSPLIT).any():
        warnings.append(f"{(split == UNSPLIT).sum()} images are in no split, and are used for training.")
    split[split == UNSPLIT] = TRAIN
    if not (split == TRAIN).any():
        warnings.append("There are no training images, so the splits were made anew.")
        split[:] = TRAIN
    if (split == VAL).any() and not (split == TEST).any():
        warnings.append("There is no test split, so the validation images serve as one.")
        split[split == VAL] = TEST
    if len(untrained := np.setdiff1d(labels, labels[split == TRAIN])):
        warnings.append(f"The class {name_some(names[untrained])} has no training image, so its others train it.")
        split[np.isin(labels, untrained)] = TRAIN
    for missing, share in ((TEST, _TEST_SHARE), (VAL, _VAL_SHARE)):
        if not (split == missing).any():
            rows = np.flatnonzero(split == TRAIN)
            ranks, sizes = _ranks(labels[rows], seed)
            wanted = np.maximum(np.floor(sizes * share + 0.5), (sizes > 1) & (missing == TEST))
            split[rows[ranks < wanted]] = missing
    counts = np.bincount(labels, minlength=len(names))
    if (counts == 1).any():
        warnings.append(f"The class {name_some(names[counts == 1])} has one image, which is used for training.")
    if len(untested := np.setdiff1d(np.flatnonzero(counts > 1), labels[split == TEST])):
        warnings.append(f"The class {name_some(names[untested])} has no test image, so it is not scored.")
    return replace(dataset, split=split).warn(*warnings)


def take_per_class(dataset: Dataset, count: int, seed: int = 0) -> Dataset:
    """A quick subset: at most ``count`` images of each class in each split."""
    if not len(dataset):
        return dataset
    return dataset.keep(_ranks(dataset.labels * 4 + dataset.split + 1, seed)[0] < count)
