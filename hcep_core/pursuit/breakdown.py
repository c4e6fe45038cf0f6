"""Which classes a method gets right, and which it takes for which."""

from collections import Counter
from typing import TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy


class ClassScores(TypedDict):
    label: str
    name: str
    n_images: int
    accuracy: float | None
    """The share of its images that were answered rightly. None if it has none."""
    precision: float | None
    """The share of the answers naming it that were right. None if none did."""


class Confusion(TypedDict):
    """How many images of the class ``label`` were taken for the class ``answer``."""

    label: str
    answer: str
    n_images: int


class Breakdown(TypedDict):
    classes: list[ClassScores]
    """In the order of ``tree.classes``."""
    confusions: list[Confusion]
    """Commonest first, and then by label."""


def break_down(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> Breakdown:
    """From each image's answer and true leaf, as node numbers (n,).

    An answer above the leaves, from a search cut short, is wrong, but names no class and so is in no confusion.
    """
    return Breakdown(classes=_class_scores(tree, answers, truth), confusions=_confusions(tree, answers, truth))


def _class_scores(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> list[ClassScores]:
    n_images = Counter(truth.tolist())
    n_answers = Counter(answers.tolist())
    n_right = Counter(truth[answers == truth].tolist())
    return [
        ClassScores(
            label=label,
            name=tree.names[leaf],
            n_images=n_images[leaf],
            accuracy=_share(n_right[leaf], n_images[leaf]),
            precision=_share(n_right[leaf], n_answers[leaf]),
        )
        for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True)
    ]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _confusions(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> list[Confusion]:
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    confused = (answers != truth) & np.isin(answers, tree.leaves)
    pairs = Counter(zip(truth[confused].tolist(), answers[confused].tolist(), strict=True))
    confusions = [
        Confusion(label=label_of[leaf], answer=label_of[answer], n_images=count)
        for (leaf, answer), count in pairs.items()
    ]
    return sorted(confusions, key=lambda pair: (-pair["n_images"], pair["label"], pair["answer"]))
