"""Making the splits that a dataset lacks."""

from dataclasses import replace

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, VAL, Dataset
from hcep_core.datasets.group_splits import divided, following, group_numbers, hold_out_groups
from hcep_core.datasets.joining import joined_facts
from hcep_core.errors import name_some
from hcep_core.sampling import shuffled_ranks

_TEST_SHARE = 0.2
_VAL_SHARE = 0.1


def complete_splits(dataset: Dataset, seed: int = 0, earlier: np.ndarray | None = None) -> Dataset:
    """Stratified and seeded. Every class keeps a training image; a `val` with no `test` beside it is the test set.

    Where a split is made, images stay in the one that they were in ``earlier`` (n,), and only new ones are drawn.
    """
    if not len(dataset):
        return dataset
    names = np.array(dataset.tree.titles)[dataset.tree.leaves]
    has_label = dataset.labels >= 0
    labels = dataset.labels[has_label]
    split, warnings = _mend(dataset.split[has_label], labels, names)
    before = np.full(len(labels), UNSPLIT) if earlier is None else earlier[has_label]
    groups = group_numbers(dataset)
    if groups is not None:
        warnings += _make_splits_by_group(split, labels, groups[has_label], before, seed, str(dataset.group))
    else:
        for made, share, fewest in ((TEST, _TEST_SHARE, 1), (VAL, _VAL_SHARE, 0)):
            if made not in split:
                _make_split(split, made, labels, before, share, seed, fewest)
    warnings += _unscored_classes(split, labels, names)
    if not has_label.all():
        blank = name_some((dataset.files[row] for row in np.flatnonzero(~has_label).tolist()), 4)
        warnings.append(
            f"{np.sum(~has_label):,} images have no label: {blank}. They get a predicted one, and wait under Review."
        )
    everyone = np.where(dataset.split == UNSPLIT, TRAIN, dataset.split).astype(np.int8)
    if earlier is not None:
        everyone = np.where((dataset.split == UNSPLIT) & (earlier != UNSPLIT), earlier, everyone)
    everyone[has_label] = split
    if groups is not None:
        everyone = following(groups, everyone, has_label | (dataset.split != UNSPLIT))
    return replace(dataset, split=everyone).warn(*warnings)


def split_added(added: Dataset, is_new: np.ndarray, seed: int, earlier: Dataset) -> np.ndarray:
    """For images that join the ``earlier`` ones. They train, to keep scores comparable, or go where their group is.

    A new class needs a test too.
    """
    groups = group_numbers(replace(earlier, facts=joined_facts(earlier, added)))
    split = added.split.copy()
    if groups is not None:
        everyone = np.concatenate([earlier.split, split])
        split = following(groups, everyone, everyone != UNSPLIT)[len(earlier) :]
    is_open = split == UNSPLIT
    fresh = np.flatnonzero(is_new & is_open)
    split[is_open] = TRAIN
    if not len(fresh):
        return split
    labels = added.labels[fresh] + 1
    if groups is None:
        split[fresh[_hold_out(split[fresh], labels, _TEST_SHARE, seed, np.ones(len(fresh)))]] = TEST
        return split
    own = groups[len(earlier) :]
    held = hold_out_groups(split[fresh], labels, own[fresh], is_open[fresh], TEST, _TEST_SHARE, seed)
    split[is_open & np.isin(own, own[fresh[held]])] = TEST
    return split


def _make_splits_by_group(
    split: np.ndarray, labels: np.ndarray, groups: np.ndarray, before: np.ndarray, seed: int, column: str
) -> list[str]:
    """Fills in ``split``, and returns warnings."""
    warnings = []
    if count := len(divided(groups, split)):
        warnings.append(
            f"The source's own splits divide {count:,} of the groups in '{column}'. "
            "To split by group instead, choose none as the --split-column."
        )
    is_old = before != UNSPLIT
    if TEST not in split and len(divided(groups[is_old], before[is_old])):
        warnings.append(f"The earlier splits divided the groups in '{column}', so they were made anew.")
        is_old[:] = False
    before = following(groups, np.where(is_old, before, UNSPLIT), is_old)
    for made, share in ((TEST, _TEST_SHARE), (VAL, _VAL_SHARE)):
        if made in split:
            continue
        stay = (split == TRAIN) & (before == made)
        untrained = ~np.isin(labels, labels[(split == TRAIN) & ~stay])
        split[stay & ~np.isin(groups, groups[untrained])] = made
        is_free = (before == UNSPLIT) | (made == TEST and made not in split)
        split[hold_out_groups(split, labels, groups, is_free, made, share, seed)] = made
    return warnings


def _mend(given: np.ndarray, labels: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, list[str]]:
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


def _make_split(
    split: np.ndarray, made: int, labels: np.ndarray, before: np.ndarray, share: float, seed: int, fewest: int
) -> None:
    """Move training images into it. A class that had some there needs no least number of the new ones."""
    stay = (split == TRAIN) & (before == made)
    stay &= np.isin(labels, labels[(split == TRAIN) & ~stay])  # else its class would have nothing to train on
    is_drawn = (before == UNSPLIT) | (made == TEST and not stay.any())
    least = np.where(np.isin(labels, labels[stay]), 0, fewest)
    split[_hold_out(np.where(is_drawn, split, UNSPLIT), labels, share, seed, least)] = made
    split[stay] = made


def _hold_out(split: np.ndarray, labels: np.ndarray, share: float, seed: int, fewest: np.ndarray) -> np.ndarray:
    """The rows of a share of each class's training images: at least ``fewest`` (n,), unless that is all of them."""
    rows = np.flatnonzero(split == TRAIN)
    classes = labels[rows]
    sizes = np.bincount(classes)[classes]
    rounded = np.floor(sizes * share + 0.5)
    wanted = np.clip(rounded, fewest[rows], sizes - 1)
    return rows[shuffled_ranks(classes, seed) < wanted]


def _unscored_classes(split: np.ndarray, labels: np.ndarray, names: np.ndarray) -> list[str]:
    warnings = []
    counts = np.bincount(labels, minlength=len(names))
    if (counts == 1).any():
        warnings.append(f"The class {name_some(names[counts == 1])} has one image, which is used for training.")
    untested = np.setdiff1d(np.flatnonzero(counts > 1), labels[split == TEST])
    if len(untested):
        warnings.append(f"The class {name_some(names[untested])} has no test image, so it is not scored.")
    return warnings


def take_per_class(dataset: Dataset, count: int, seed: int = 0) -> Dataset:
    """A quick subset: at most ``count`` images of each class in each split."""
    if not len(dataset):
        return dataset
    # A split has four possible values, so this numbers each pair of class and split.
    groups = dataset.labels * 4 + (dataset.split - UNSPLIT)
    return dataset.keep(shuffled_ranks(groups, seed) < count)
