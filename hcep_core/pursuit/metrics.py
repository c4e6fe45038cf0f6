"""Measures of answers against the truth: overall, by class, without leaked images, and beside another classifier's.

Answers and truths are node numbers (n,). A leaked test image has a copy or a close relative among the training images.
"""

from collections import Counter
from typing import Any, TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Codes

SIGNIFICANT = 0.05
WITHOUT_LEAKS = "_without_leaks"
_RESAMPLES = 1000
_CALIBRATION_BINS = 15


def score_codes(tree: Hierarchy, codes: Codes, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Accuracy, and precision and recall of the support against the path to each true leaf. Each is (n,)."""
    chosen = codes.nodes >= 0
    true_at_same_level = np.take_along_axis(tree.paths[truth], tree.depths[codes.nodes] - 1, axis=1)
    on_path = chosen & (true_at_same_level == codes.nodes)
    return {
        "accuracy": (codes.answers == truth).astype(float),
        "precision": on_path.sum(1) / np.maximum(chosen.sum(1), 1),
        "recall": on_path.sum(1) / tree.depths[truth],
    }


def mistake_heights(tree: Hierarchy, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n,): how many steps lead up from each true leaf to the node that it shares with the answer."""
    true_paths = tree.paths[truth]
    return tree.depths[truth] - ((tree.paths[answers] == true_paths) & (true_paths >= 0)).sum(1)


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the mean. Resampling counts of distinct values costs nothing at any size."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    low, high = np.quantile(draws @ distinct / len(values), [0.025, 0.975])
    return float(low), float(high)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error over bins of equal width."""
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


def mean_scores(leaked: np.ndarray | None, **scores: np.ndarray | None) -> Any:
    """Each score's mean over the images (n,). If some are ``leaked``, ``NAME_without_leaks`` stands beside it."""
    means = {name: None if values is None else float(values.mean()) for name, values in scores.items()}
    if leaked is not None and leaked.any():
        for name, values in scores.items():
            means[name + WITHOUT_LEAKS] = None if values is None else mean_without(values, leaked)
    return means


def mean_without(values: np.ndarray, leaked: np.ndarray) -> float | None:
    """The mean over the images that are not leaked, or None if all are."""
    return None if leaked.all() else float(values[~leaked].mean())


def leak_note(n_leaked: int, n_test: int) -> str:
    return (
        f"{n_leaked:,} of the {n_test:,} test images {'is' if n_leaked == 1 else 'are'} leaked: training has a copy, "
        "or another image of the same burst, clip or group."
    )


def score_without_note(right: np.ndarray, leaked: np.ndarray, measure: str = "accuracy") -> str:
    """The note on leaks, and the score without them. Empty if no image is leaked."""
    if not leaked.any():
        return ""
    without = mean_without(right, leaked)
    rest = "None is left to score." if without is None else f"Without leaks the {measure} is {without:.1%}."
    return f"{leak_note(int(leaked.sum()), len(leaked))} {rest}"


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
    """Scores by class, and the pairs of classes confused. scikit-learn's dense matrix is too large for many classes.

    An answer above the leaves, from a search cut short, is wrong, but names no class and so is in no confusion.
    """
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    n_images = Counter(truth.tolist())
    n_answers = Counter(answers.tolist())
    pairs = Counter(zip(truth.tolist(), answers.tolist(), strict=True))
    classes = [
        ClassScores(
            label=label,
            name=tree.names[leaf],
            n_images=n_images[leaf],
            accuracy=pairs[leaf, leaf] / n_images[leaf] if n_images[leaf] else None,
            precision=pairs[leaf, leaf] / n_answers[leaf] if n_answers[leaf] else None,
        )
        for leaf, label in label_of.items()
    ]
    confusions = [
        Confusion(label=label_of[leaf], answer=label_of[answer], n_images=count)
        for (leaf, answer), count in pairs.items()
        if answer != leaf and answer in label_of
    ]
    confusions.sort(key=lambda pair: (-pair["n_images"], pair["label"], pair["answer"]))
    return Breakdown(classes=classes, confusions=confusions)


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
    """Whether one classifier is better than another, from which images (n,) each gets right."""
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
