"""From labels as people write them to classes in a tree."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hcep_core.datasets.dataset import STAND_IN_CLASS, TRAIN, Dataset, positions
from hcep_core.files.tables import loose, path_parts
from hcep_core.hierarchy import wordnet
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError


def labelled(
    labels: Sequence[str] | np.ndarray,
    split: ArrayLike,
    files: Sequence[str],
    *,
    read: Callable[[int], bytes] | None = None,
    embeddings: np.ndarray | None = None,
    backbone: str | None = None,
    concepts: np.ndarray | None = None,
    concept_names: Sequence[str] = (),
    predictions: Sequence[str] | None = None,
    warnings: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
) -> Dataset:
    """A dataset from labels such as ``Fruit/Apple``, wnids or blanks. If all are blank, the images form one class.

    ``names`` are those of nodes, by id, where the id's last part is not the name.
    The other arguments are fields of ``Dataset``.
    """
    if not len(labels):
        raise HcepError("No labelled images were found. Put the images in one folder for each class.")
    split = np.asarray(split, np.int8)
    written, inverse = np.unique(np.asarray(labels, str), return_inverse=True)
    tidy = ["/".join(path_parts(label)) for label in written.tolist()]
    is_labelled = any(tidy)
    if not is_labelled:
        tidy = [STAND_IN_CLASS for _ in tidy]
    homes = _find_homes(_splits_of(tidy, inverse, split))
    merges = [
        f"'{stray}' is filed as '{home}' in the training images. They are taken as one class."
        for stray, home in homes.items()
    ]
    classes = [homes.get(label, label) for label in tidy]
    named = [label for label in classes if label]
    tree = wnid_tree(named) if all(map(wordnet.is_known, named)) else Hierarchy.from_paths(named)
    if names:
        tree = Hierarchy(replace(n, name=names[n.id], via=()) if n.id in names else n for n in tree.nodes)
    return Dataset(
        tree,
        positions(tree, classes)[inverse],
        split,
        files,
        read=read,
        embeddings=embeddings,
        backbone=backbone,
        concepts=concepts,
        concept_names=concept_names,
        warnings=(*warnings, *merges),
        is_labelled=is_labelled,
        predictions=predictions,
    )


def likeness(name: str) -> str:
    """A key that spellings of one class share. A sign at either end counts, as in ``-1`` or ``A+``."""
    name = unicodedata.normalize("NFKC", name).rstrip(".,;")
    return loose(name) + "".join(re.findall(r"^[+-]+|[+-]+$", name))


def _splits_of(labels: list[str], numbers: np.ndarray, split: np.ndarray) -> dict[str, set[int]]:
    """The splits in which each label occurs. ``numbers`` (n,) holds each image's position in ``labels``."""
    splits_of: dict[str, set[int]] = {label: set() for label in labels}
    for code in np.unique(split).tolist():
        for number in np.unique(numbers[split == code]).tolist():
            splits_of[labels[number]].add(code)
    return splits_of


def _find_homes(splits_of: dict[str, set[int]]) -> dict[str, str]:
    """For a class filed in different places in different splits, the label that its training images have.

    Two real classes that share a name both have training images, or meet in some split; such pairs stay apart.
    """
    by_name = defaultdict(list)
    for label in splits_of:
        by_name[likeness(label.rpartition("/")[2])].append(label)
    homes = {}
    for namesakes in by_name.values():
        trained = [label for label in namesakes if TRAIN in splits_of[label]]
        strays = [label for label in namesakes if TRAIN not in splits_of[label]]
        for stray in strays:
            apart = [label for label in trained if splits_of[label].isdisjoint(splits_of[stray])]
            spelled_alike = [label for label in apart if loose(label) == loose(stray)]
            candidates = spelled_alike or apart
            if len(candidates) == 1:
                homes[stray] = candidates[0]
    return homes


def wnid_tree(wnids: Sequence[str]) -> Hierarchy:
    return wordnet.wordnet_tree({wnid: wnid for wnid in wnids})
