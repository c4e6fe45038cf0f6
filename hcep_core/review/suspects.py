"""The chance that each label is wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from hcep_core.progress import Progress, silent
from hcep_core.review.held_out import HeldOutScores, folds_of, score_out_of_fold

PROBABLY_WRONG = 0.5
_MOST_FOR_TWO_ROUNDS = 30_000
_NEVER_CERTAIN = 0.9999
_CELLS_TO_CALIBRATE = 400_000
_BOUNDS = [(np.log(0.005), np.log(1.0)), (np.log(1e-3), np.log(0.3)), (np.log(1e-3), np.log(0.3))]


@dataclass(frozen=True)
class Verdicts:
    """Each is (n,)."""

    doubt: np.ndarray
    """The chance that the label is wrong. It is 0 for a class's only image."""
    suggested: np.ndarray
    """The likeliest other class."""
    answers: np.ndarray
    """The class that fits best, with no regard to the label."""


def judge_labels(
    x: np.ndarray, y: np.ndarray, parents: np.ndarray, copies: np.ndarray, seed: int = 0, progress: Progress = silent
) -> Verdicts:
    """For unit embeddings (n, d) and their classes. ``parents`` (classes,) is equal for siblings.

    Wrong labels teach wrongly, so a small set is scored again without those that the first round doubts.
    """
    folds = folds_of(y, copies, seed)
    everyone = np.ones(len(y), bool)
    first = _weigh(score_out_of_fold(x, y, folds, everyone, progress), y, parents)
    if len(y) > _MOST_FOR_TWO_ROUNDS:
        return first
    second = _weigh(score_out_of_fold(x, y, folds, first.doubt < PROBABLY_WRONG, progress), y, parents)
    return Verdicts((first.doubt + second.doubt) / 2, first.suggested, first.answers)


def _weigh(scores: HeldOutScores, y: np.ndarray, parents: np.ndarray) -> Verdicts:
    """P(true class c | image, label) ∝ softmax(scores / T)[c] P(label | c).

    A label slips to one of its class's siblings at one rate, and to some other class at another. T and both rates are
    those under which the labels are likeliest, so nothing is assumed of how this dataset's labels go wrong.
    """
    judged = np.flatnonzero(np.isfinite(scores.given))
    doubt = np.zeros(len(y))
    suggested = scores.rivals[:, 0].copy()
    if not len(judged):
        return Verdicts(doubt, suggested, scores.answers(y))

    rivals = scores.rivals[judged]
    family = np.unique(parents, return_inverse=True)[1]
    family_sizes = np.bincount(family)[family]
    is_sibling = family[rivals] == family[y[judged], None]
    n_ways = np.where(is_sibling, family_sizes[rivals] - 1, len(parents) - family_sizes[rivals])
    all_scores = np.column_stack([scores.given[judged], scores.rival_scores[judged]]).astype(np.float64)
    n_rest = len(parents) - all_scores.shape[1]
    rest = scores.rest[judged]

    def log_joint(settings: np.ndarray, rows: slice) -> np.ndarray:
        temperature, near, far = np.exp(settings)
        slips = np.where(is_sibling[rows], near, far) / n_ways[rows]
        chances = np.column_stack([np.full(len(slips), 1 - near - far), slips])
        logits = all_scores[rows] / temperature
        total = logsumexp(logits, axis=1)
        if n_rest:
            total = np.logaddexp(total, np.log(n_rest) + rest[rows] / temperature)
        return logits - total[:, None] + np.log(chances)

    sample = slice(None, None, rivals.size // _CELLS_TO_CALIBRATE + 1)
    start = np.log([0.05, 0.02, 0.02])
    best = minimize(lambda settings: -logsumexp(log_joint(settings, sample), axis=1).mean(), start, bounds=_BOUNDS).x
    posterior = log_softmax(log_joint(best, slice(None)), axis=1)
    doubt[judged] = -np.expm1(posterior[:, 0]) * _NEVER_CERTAIN
    suggested[judged] = rivals[np.arange(len(judged)), posterior[:, 1:].argmax(1)]
    return Verdicts(doubt, suggested, scores.answers(y))
