"""How well codes match true paths."""

from typing import TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Codes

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
