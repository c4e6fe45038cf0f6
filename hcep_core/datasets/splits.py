"""Making the splits that a dataset lacks, without dividing a group of related images."""

from dataclasses import replace

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, VAL, Dataset
from hcep_core.datasets.groups import Groups, named_groups
from hcep_core.linalg.sampling import shuffled_ranks
from hcep_core.runtime.errors import name_some

_SHARES = {TEST: 0.2, VAL: 0.1}


def complete_splits(
    dataset: Dataset, seed: int = 0, earlier: np.ndarray | None = None, groups: Groups | None = None
) -> Dataset:
    """Make the test and validation splits that the dataset lacks, stratified and seeded.

    Every class keeps a training image, and a validation split with no test split beside it becomes the test split.
    Where a split is made, images stay in the one that they were in ``earlier`` (n,), and only new ones are drawn.
    A made split divides none of the ``groups``, by default those that the dataset names.
    """
    if not len(dataset):
        return dataset
    groups = groups or named_groups(dataset)
    names = np.array(dataset.tree.titles)[dataset.tree.leaves]
    has_label = dataset.labels >= 0
    labels = dataset.labels[has_label]
    numbers = groups.numbers[has_label]
    split, warnings = _repair(dataset.split[has_label], labels, names)
    for made in dataset.made_splits:  # before the images were seen, and their groups known
        split[(split == made) & np.isin(numbers, numbers[split != made])] = TRAIN
    to_make = [made for made in (TEST, VAL) if made not in split]
    before = np.full(len(labels), UNSPLIT) if earlier is None else earlier[has_label]
    for made in to_make:
        if groups.kinds:
            _make_split_by_group(split, made, labels, numbers, before, seed)
        else:
            _make_split(split, made, labels, before, seed)
    warnings += _unscored_warnings(split, labels, names)
    if not has_label.all():
        blank = name_some((dataset.files[row] for row in np.flatnonzero(~has_label).tolist()), 4)
        warnings.append(
            f"{np.sum(~has_label):,} images have no label: {blank}. They get a predicted one, and wait under Review."
        )
    all_splits = np.where(dataset.split == UNSPLIT, TRAIN, dataset.split).astype(np.int8)
    if earlier is not None:
        all_splits = np.where((dataset.split == UNSPLIT) & (earlier != UNSPLIT), earlier, all_splits)
    all_splits[has_label] = split
    all_splits = _join_groups(groups.numbers, all_splits, has_label | (dataset.split != UNSPLIT))
    made_splits = tuple({*dataset.made_splits, *to_make})
    result = replace(dataset, split=all_splits, made_splits=made_splits)
    return result.warn(*warnings, *_group_warnings(result, groups))


def _repair(given: np.ndarray, labels: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The splits with every image in one and every class trained, and a warning for each change."""
    split = given.copy()
    warnings = []
    unsplit = split == UNSPLIT
    if unsplit.any() and not unsplit.all():
        warnings.append(f"{unsplit.sum()} images are in no split, and are used for training.")
    split[unsplit] = TRAIN
    if TRAIN not in split:
        warnings.append("There are no training images, so the splits were made anew.")
        split[:] = TRAIN
    if VAL in split and TEST not in split:
        warnings.append("There is no test split, so the validation images serve as one.")
        split[split == VAL] = TEST
    untrained = np.setdiff1d(labels, labels[split == TRAIN])
    if len(untrained):
        warnings.append(f"The class {name_some(names[untrained])} has no training image, so its others train it.")
        split[np.isin(labels, untrained)] = TRAIN
    return split, warnings


def _make_split(split: np.ndarray, made: int, labels: np.ndarray, before: np.ndarray, seed: int) -> None:
    """Move training images into the ``made`` split: those that were in it ``before``, and a share of the new ones."""
    stay = (split == TRAIN) & (before == made)
    stay &= np.isin(labels, labels[(split == TRAIN) & ~stay])  # else its class would have nothing to train on
    is_drawn = (before == UNSPLIT) | (made == TEST and not stay.any())
    least = np.where(np.isin(labels, labels[stay]) | (made == VAL), 0, 1)
    rows = np.flatnonzero(is_drawn & (split == TRAIN))
    classes = labels[rows]
    sizes = np.bincount(classes)[classes]
    wanted = np.clip(np.floor(sizes * _SHARES[made] + 0.5), least[rows], sizes - 1)
    split[rows[shuffled_ranks(classes, seed) < wanted]] = made
    split[stay] = made


def _make_split_by_group(
    split: np.ndarray, made: int, labels: np.ndarray, groups: np.ndarray, before: np.ndarray, seed: int
) -> None:
    """Move whole groups of training images into the ``made`` split: those that were in it ``before``, then others."""
    before = _join_groups(groups, before, before != UNSPLIT)
    stay = (split == TRAIN) & (before == made)
    untrained = ~np.isin(labels, labels[(split == TRAIN) & ~stay])
    split[stay & ~np.isin(groups, groups[untrained])] = made
    is_free = (before == UNSPLIT) | (made == TEST and made not in split)
    split[_hold_out_groups(split, labels, groups, is_free, made, seed)] = made


def _hold_out_groups(
    split: np.ndarray, labels: np.ndarray, groups: np.ndarray, is_free: np.ndarray, made: int, seed: int
) -> np.ndarray:
    """(n,) booleans: whole groups of free training images, to bring each class near its share of the ``made`` split.

    scikit-learn's StratifiedGroupKFold can leave a class with nothing to train on, and cannot keep earlier choices.
    """
    from scipy.sparse import csr_array

    trains = split == TRAIN
    n_classes = labels.max() + 1
    left = np.bincount(labels[trains], minlength=n_classes)
    held = np.bincount(labels[split == made], minlength=n_classes)
    wanted = _SHARES[made] * (left + held)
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


def _join_groups(groups: np.ndarray, split: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """The splits, with each image that is not known moved to the split of a known one in its group."""
    by_group = np.zeros(groups.max(initial=0) + 1, split.dtype)
    by_group[groups[is_known]] = split[is_known]
    return np.where(~is_known & np.isin(groups, groups[is_known]), by_group[groups], split)


def _unscored_warnings(split: np.ndarray, labels: np.ndarray, names: np.ndarray) -> list[str]:
    warnings = []
    counts = np.bincount(labels, minlength=len(names))
    if (counts == 1).any():
        warnings.append(f"The class {name_some(names[counts == 1])} has one image, which is used for training.")
    untested = np.setdiff1d(np.flatnonzero(counts > 1), labels[split == TEST])
    if len(untested):
        warnings.append(f"The class {name_some(names[untested])} has no test image, so it is not scored.")
    return warnings


def _group_warnings(dataset: Dataset, groups: Groups) -> list[str]:
    """A warning of leaked test images, or else a note of what a made split keeps together."""
    kinds = ", ".join(groups.kinds)
    leaked = np.flatnonzero(is_leaked(groups.numbers, dataset.split)).tolist()
    if leaked:
        remedy = "choose another --seed" if TEST in dataset.made_splits else "choose none as the --split-column"
        return [
            f"{len(leaked):,} test images, such as {name_some((dataset.files[row] for row in leaked[:2]), 2)}, have a "
            f"close relative among the training images ({kinds}). The splits stay as they are, and scores are also "
            f"given without those images. To split anew, {remedy}."
        ]
    if not groups.kinds or TEST not in dataset.made_splits:
        return []
    sizes = np.bincount(groups.numbers)
    count = f"{np.sum(sizes > 1):,} {'group' if np.sum(sizes > 1) == 1 else 'groups'}"
    return [f"The splits keep related images together ({kinds}): {sizes[sizes > 1].sum():,} images, in {count}."]


def split_added(whole: Dataset, n_earlier: int, is_new: np.ndarray, seed: int, groups: np.ndarray) -> np.ndarray:
    """The splits of a dataset whose last images were added. They train, to keep scores comparable, or join their group.

    Those whose class ``is_new`` need a test too.
    """
    split = _join_groups(groups, whole.split, whole.split != UNSPLIT)
    is_open = split == UNSPLIT
    fresh = n_earlier + np.flatnonzero(is_new & is_open[n_earlier:])
    split[is_open] = TRAIN
    if len(fresh):
        held = _hold_out_groups(split[fresh], whole.labels[fresh], groups[fresh], is_open[fresh], TEST, seed)
        split[is_open & np.isin(groups, groups[fresh[held]])] = TEST
    return split


def take_per_class(dataset: Dataset, count: int, seed: int = 0) -> Dataset:
    """A quick subset: at most ``count`` images of each class in each split."""
    if not len(dataset):
        return dataset
    # A split has four possible values, so this numbers each pair of class and split.
    groups = dataset.labels * 4 + (dataset.split - UNSPLIT)
    return dataset.keep(shuffled_ranks(groups, seed) < count)


def divided(groups: np.ndarray, split: np.ndarray) -> np.ndarray:
    """The groups that lie in several splits."""
    found, counts = np.unique(np.unique(np.stack([groups, split]), axis=1)[0], return_counts=True)
    return found[counts > 1]


def is_leaked(groups: np.ndarray, split: np.ndarray) -> np.ndarray:
    """(n,) booleans: the test images whose group has a training or validation image too."""
    return (split == TEST) & np.isin(groups, groups[np.isin(split, (TRAIN, VAL))])
