"""From labels as people write them to classes in a tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hcep_core.datasets.dataset import TRAIN, Dataset, positions
from hcep_core.errors import HcepError
from hcep_core.hierarchy import wordnet
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.tables import clean, loose


def labelled(labels: Sequence[str] | np.ndarray, split: Any, files: Sequence[str], **rest: Any) -> Dataset:
    """A dataset from labels such as ``Fruit/Apple``, or wnids."""
    if not len(labels):
        raise HcepError("No labelled images were found. Put the images in one folder for each class.")
    found, inverse = np.unique(np.asarray(labels, str), return_inverse=True)
    split = np.asarray(split, np.int8)
    seen = np.zeros((len(found), 4), bool)
    seen[inverse, split] = True
    tidy = ["/".join(filter(None, map(clean, label.split("/")))) for label in found.tolist()]
    splits_of: dict[str, set[int]] = defaultdict(set)
    for label, row in zip(tidy, seen, strict=True):
        splits_of[label] |= set(np.flatnonzero(row).tolist())
    same, warnings = _reconcile(splits_of)
    classes = [same.get(label, label) for label in tidy]
    if all(wordnet.is_wnid(label) and wordnet.is_known(label) for label in classes):
        tree = wnid_tree(classes)
    else:
        tree = Hierarchy.from_paths(classes)
    dataset = Dataset(tree, positions(tree, classes)[inverse], split, files, **rest)
    return replace(dataset, warnings=(*dataset.warnings, *warnings))


def _reconcile(splits_of: dict[str, set[int]]) -> tuple[dict[str, str], list[str]]:
    """Find one class filed in different places in different splits.

    Two real classes that share a name both have training images, or meet in some split; such pairs stay apart.
    """
    by_name = defaultdict(list)
    for label in splits_of:
        by_name[loose(label.rpartition("/")[2])].append(label)
    same, warnings = {}, []
    for namesakes in (labels for labels in by_name.values() if len(labels) > 1):
        for stray in (label for label in namesakes if TRAIN not in splits_of[label]):
            homes = [h for h in namesakes if TRAIN in splits_of[h] and not splits_of[h] & splits_of[stray]]
            homes = [home for home in homes if loose(home) == loose(stray)] or homes
            if len(homes) == 1:
                same[stray] = homes[0]
                warnings.append(
                    f"'{stray}' is filed as '{homes[0]}' in the training images. They are taken as one class."
                )
    return same, warnings


def wnid_tree(wnids: Sequence[str]) -> Hierarchy:
    return wordnet.wordnet_tree({wnid: wnid for wnid in wnids})
