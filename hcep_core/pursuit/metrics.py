"""How well answers match the truth: overall, by class, and beside another classifier's."""

from collections import Counter
from typing import TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Codes

# MERGED How well codes match true paths.
_RESAMPLES = 1000


class ImageScores(TypedDict):
    """Each is (n,)."""

    accuracy: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def score_codes(tree: Hierarchy, codes: Codes, truth: np.ndarray) -> ImageScores:
    """Accuracy, and precision and recall of the support against the path to each true leaf, image by image."""
    chosen = codes.nodes >= 0
    true_at_same_level = np.take_along_axis(tree.paths[truth], tree.depths[codes.nodes] - 1, axis=1)
    on_path = chosen & (true_at_same_level == codes.nodes)
    return {
        "accuracy": (codes.answers == truth).astype(float),
        "precision": on_path.sum(1) / np.maximum(chosen.sum(1), 1),
        "recall": on_path.sum(1) / tree.depths[truth],
    }


def mistake_heights(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How many steps lead up from each true leaf to the node that it shares with the answer."""
    true_paths = tree.paths[truth]
    return tree.depths[truth] - ((tree.paths[answers] == true_paths) & (true_paths >= 0)).sum(1)


def level_accuracies(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> list[float]:
    levels = range(1, tree.depth + 1)
    return [float((tree.at_level(answers, level) == tree.at_level(truth, level)).mean()) for level in levels]


def bootstrap_interval(values: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile interval of the mean. Resampling counts of distinct values costs nothing at any size."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(values), counts / len(values), _RESAMPLES)
    low, high = np.quantile(draws @ distinct / len(values), [0.025, 0.975])
    return float(low), float(high)


def calibration_error(confidence: np.ndarray, correct: np.ndarray, n_bins: int = 15) -> float:
    """Expected calibration error over bins of equal width."""
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


# MERGED Which classes a method gets right, and which it takes for which.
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


# MERGED Whether one classifier is better than another, from their answers to the same images.
SIGNIFICANT = 0.05


class PairedTest(TypedDict):
    n_fixed: int
    """Images that the first gets wrong and the second right."""
    n_broken: int
    difference: float
    """The second's accuracy less the first's."""
    interval: tuple[float, float]
    """Of the difference, at 95%, by resampling images."""
    p_value: float
    """McNemar's exact test, two-sided: how often a fair coin splits the fixed and broken so unevenly."""


def paired_test(first: np.ndarray, second: np.ndarray) -> PairedTest:
    """From whether each is right about each image, as booleans (n,)."""
    from scipy.stats import binomtest

    gains = second.astype(int) - first
    n_fixed = int((gains > 0).sum())
    n_broken = int((gains < 0).sum())
    return PairedTest(
        n_fixed=n_fixed,
        n_broken=n_broken,
        difference=float(gains.mean()),
        interval=bootstrap_interval(gains),
        p_value=float(binomtest(n_fixed, n_fixed + n_broken).pvalue) if gains.any() else 1.0,
    )
