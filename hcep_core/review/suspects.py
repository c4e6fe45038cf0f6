"""Images to look at again: those whose label is probably wrong, and outliers.

A label is scored by a classifier that has seen neither the image nor a copy of it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp

from hcep_core.linalg.neighbours import Neighbours
from hcep_core.linalg.sampling import shuffled_ranks
from hcep_core.linalg.vectors import membership, top_k
from hcep_core.linalg.whitening import Projection, Scatter, basis_of
from hcep_core.runtime.devices import product
from hcep_core.runtime.progress import Progress, silent

PROBABLY_WRONG = 0.5
_FOLDS = 10
_MOST_FOR_TWO_ROUNDS = 30_000

_SHRINKAGE = 0.3
_SHARPNESS = 20
_ABSENT_CLASS_SCORE = -2.0
_FEWEST_RIVALS = 8
_FEWEST_REFERENCES = 5
_MOST_COMPARISONS = 200_000_000
_CELLS_AT_ONCE = 8_000_000

_NEVER_CERTAIN = 0.9999
_CELLS_TO_CALIBRATE = 400_000
_BOUNDS = np.log([(0.005, 1.0), (1e-3, 0.3), (1e-3, 0.3)])
"""Of the temperature and the two rates of label noise."""

_LEAST_PROBABILITY = 1e-5
_LOG_SCALE = 0.05
"""Brings log-probabilities to the scale of the cosines that the temperature is bounded for."""

_FEWEST_FOR_OUTLIERS = 20
_OUTLIER_DEVIATIONS = 3.5
_OUTLIER_RATIO = 1.5
_DEVIATION_PER_MAD = 1.4826


@dataclass(frozen=True)
class LabelScores:
    """Each is (n,)."""

    p_wrong: np.ndarray
    """The probability that the label is wrong. It is 0 for a class's only image."""
    suggested: np.ndarray
    """The likeliest other class."""
    answers: np.ndarray
    """The class that fits best, with no regard to the label."""


def score_labels(
    x: np.ndarray, y: np.ndarray, parents: np.ndarray, copies: np.ndarray, seed: int = 0, progress: Progress = silent
) -> LabelScores:
    """For unit embeddings (n, d) in two classes or more. ``parents`` (classes,) is equal for siblings.

    ``copies`` (n,) is each image's first copy, whose fold it takes, or copies would vouch for each other.
    Wrong labels mislead the classifier, so a small set is scored again without those that the first round suspects.
    """
    folds = ((shuffled_ranks(y, seed) + y) % _FOLDS)[copies]
    first = _posterior(score_out_of_fold(x, y, folds, np.ones(len(y), bool), progress), y, parents)
    if len(y) > _MOST_FOR_TWO_ROUNDS:
        return first
    second = _posterior(score_out_of_fold(x, y, folds, first.p_wrong < PROBABLY_WRONG, progress), y, parents)
    return LabelScores((first.p_wrong + second.p_wrong) / 2, first.suggested, first.answers)


def with_second_opinion(
    scores: LabelScores, probabilities: csr_array, y: np.ndarray, parents: np.ndarray
) -> LabelScores:
    """Each label is as doubtful as either the scores or another model's ``probabilities`` (n, classes) find it.

    That model may have been trained on these labels, so it cannot vouch for one. A row holds some classes, or none.
    """
    n, n_classes = probabilities.shape
    counts = np.diff(probabilities.indptr)
    rest = np.maximum((1 - probabilities.sum(1)) / np.maximum(n_classes - counts, 1), _LEAST_PROBABILITY)
    given = np.where(counts > 0, np.maximum(probabilities[np.arange(n), y], rest), np.nan)
    rivals = np.repeat((y[:, None] + 1) % n_classes, counts.max(), 1)
    values = np.repeat(rest[:, None], counts.max(), 1)
    rows, classes = probabilities.tocoo().coords
    places = np.arange(len(rows)) - probabilities.indptr[rows]
    rivals[rows, places] = np.where(classes == y[rows], rivals[rows, places], classes)
    values[rows, places] = np.where(classes == y[rows], 0, np.maximum(probabilities.data, _LEAST_PROBABILITY))
    best = top_k(values, min(counts.max(), n_classes - 1))
    rivals, values = np.take_along_axis(rivals, best, 1), np.take_along_axis(values, best, 1)
    given, values, rest = (_LOG_SCALE * np.log(np.maximum(own, 1e-30)) for own in (given, values, rest))
    other = _posterior(HeldOutScores(given, rivals, values, rest), y, parents)
    suggested = np.where(other.p_wrong > scores.p_wrong, other.suggested, scores.suggested)
    return LabelScores(np.maximum(scores.p_wrong, other.p_wrong), suggested, scores.answers)


def find_outliers(neighbours: Neighbours) -> dict[int, float]:
    """The outliers' rows, furthest first, each with its mean distance to its neighbours as a multiple of the usual one.

    An outlier lies over 3.5 robust deviations beyond the median, and half as far again.
    """
    if len(neighbours.rows) < _FEWEST_FOR_OUTLIERS:
        return {}
    distances = np.minimum(neighbours.distances, 2).mean(1)
    ratios = distances / max(float(np.median(distances)), 1e-4)
    bound = max(1 + _OUTLIER_DEVIATIONS * _DEVIATION_PER_MAD * np.median(np.abs(ratios - 1)), _OUTLIER_RATIO)
    order = np.argsort(-ratios, kind="stable")[: np.count_nonzero(ratios > bound)]
    return dict(zip(order.tolist(), ratios[order].tolist(), strict=True))


@dataclass(frozen=True)
class HeldOutScores:
    """Each image's scores for the classes. Among very many classes, only the best are kept."""

    given: np.ndarray
    """(n,): for the image's own class. NaN if the other folds have no image of it."""
    rivals: np.ndarray
    """(n, k): the best other classes, best first."""
    rival_scores: np.ndarray
    rest: np.ndarray
    """(n,): the mean score of the classes that were not kept."""

    @property
    def margins(self) -> np.ndarray:
        """Positive where another class fits better."""
        return self.rival_scores[:, 0] - self.given


def score_out_of_fold(
    x: np.ndarray, y: np.ndarray, folds: np.ndarray, trusted: np.ndarray, progress: Progress = silent
) -> HeldOutScores:
    """Score each fold by a classifier fitted to the ``trusted`` images (n,) of the other folds."""
    basis = None
    if len(x) < x.shape[1]:
        basis = basis_of(x)
        x = (x @ basis).astype(np.float32)
    n_classes = int(y.max()) + 1
    n_rivals = min(max(_CELLS_AT_ONCE // len(y), _FEWEST_RIVALS), n_classes - 1)
    given = np.full(len(y), np.nan, np.float32)
    rivals = np.zeros((len(y), n_rivals), np.int32)
    rival_scores = np.zeros((len(y), n_rivals), np.float32)
    rest = np.zeros(len(y), np.float32)

    whole = _Moments.of(x[trusted], y[trusted], n_classes)
    references_a_class = _MOST_COMPARISONS // (len(y) * n_classes)
    if references_a_class < _FEWEST_REFERENCES:
        references_a_class = 0
    for fold in np.unique(folds):
        progress("Checking the labels", int(fold), _FOLDS)
        inside = folds == fold
        training = np.flatnonzero(trusted & ~inside)
        if not len(training):
            continue
        references = training[shuffled_ranks(y[training], 0) < references_a_class]
        moments = whole.without(_Moments.of(x[trusted & inside], y[trusted & inside], n_classes))
        classifier = _Classifier(moments, x[references], y[references], basis)
        rows = np.flatnonzero(inside)
        for batch in np.array_split(rows, len(rows) * (n_classes + len(references)) // _CELLS_AT_ONCE + 1):
            scores = classifier.score(x[batch])
            own = (np.arange(len(batch)), y[batch])
            given[batch] = np.where(moments.sizes[y[batch]] > 0, scores[own], np.nan)
            others = scores.sum(1) - scores[own]
            scores[own] = -np.inf
            rivals[batch] = top_k(scores, n_rivals)
            rival_scores[batch] = np.take_along_axis(scores, rivals[batch], 1)
            rest[batch] = (others - rival_scores[batch].sum(1)) / max(n_classes - 1 - n_rivals, 1)
    return HeldOutScores(given, rivals, rival_scores, rest)


class _Moments(NamedTuple):
    """The classes' sizes (classes,) and sums (classes, d), and the Gram matrix (d, d), of some embeddings."""

    sizes: np.ndarray
    sums: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, n_classes: int) -> "_Moments":
        sums = membership(y, n_classes) @ x
        return cls(np.bincount(y, minlength=n_classes), sums.astype(np.float64), product(x.T, x).astype(np.float64))

    def without(self, part: "_Moments") -> "_Moments":
        return _Moments(self.sizes - part.sizes, self.sums - part.sums, self.gram - part.gram)


class _Classifier:
    """Scores a class by the cosine with its mean plus a soft maximum of those with its reference images.

    Both are taken after whitening within classes. The second serves a class with several modes, as a coarse label has.
    """

    def __init__(
        self, moments: _Moments, references: np.ndarray, classes: np.ndarray, basis: np.ndarray | None
    ) -> None:
        self._present = moments.sizes > 0
        means = moments.sums / np.maximum(moments.sizes, 1)[:, None]
        scatter = Scatter(moments.gram - moments.sums.T @ means, basis, noise=1e-5 * moments.sizes.sum())
        centre = means[self._present].mean(0)
        matrix = scatter.cholesky_whitening(_SHRINKAGE)
        self._project = Projection(centre.astype(np.float32), matrix.astype(np.float32))
        self._means = self._project(means.astype(np.float32))
        self._references = self._project(references)
        self._members = membership(classes, len(means))

    def score(self, x: np.ndarray) -> np.ndarray:
        """(n, classes)."""
        points = self._project(x)
        scores = product(points, self._means.T)
        if len(self._references):
            weights = self._members @ np.exp(_SHARPNESS * product(self._references, points.T))
            counts = np.maximum(self._members.sum(1), 1)
            scores += np.log(np.maximum(weights.T / counts, 1e-30)) / _SHARPNESS
        return np.where(self._present, scores, _ABSENT_CLASS_SCORE)


def _posterior(scores: HeldOutScores, y: np.ndarray, parents: np.ndarray) -> LabelScores:
    """P(true class c | image, label) ∝ softmax(scores / T)[c] P(label | c).

    A label is flipped to one of its class's siblings at one rate, and to some other class at another. T and both rates
    are fitted by maximum likelihood, so nothing is assumed of how this dataset's labels go wrong.
    """
    scored = np.flatnonzero(np.isfinite(scores.given))
    p_wrong = np.zeros(len(y))
    suggested = scores.rivals[:, 0].copy()
    answers = np.where(scores.margins <= 0, y, suggested)
    if not len(scored):
        return LabelScores(p_wrong, suggested, answers)

    rivals = scores.rivals[scored]
    family = np.unique(parents, return_inverse=True)[1]
    family_sizes = np.bincount(family)[family]
    is_sibling = family[rivals] == family[y[scored], None]
    n_ways = np.where(is_sibling, family_sizes[rivals] - 1, len(parents) - family_sizes[rivals])
    all_scores = np.column_stack([scores.given[scored], scores.rival_scores[scored]]).astype(np.float64)
    n_rest = len(parents) - all_scores.shape[1]
    rest = scores.rest[scored]

    def log_joint(settings: np.ndarray, rows: slice) -> np.ndarray:
        temperature, near, far = np.exp(settings)
        flips = np.where(is_sibling[rows], near, far) / n_ways[rows]
        probabilities = np.column_stack([np.full(len(flips), 1 - near - far), flips])
        logits = all_scores[rows] / temperature
        total = logsumexp(logits, axis=1)
        if n_rest:
            total = np.logaddexp(total, np.log(n_rest) + rest[rows] / temperature)
        return logits - total[:, None] + np.log(probabilities)

    sample = slice(None, None, rivals.size // _CELLS_TO_CALIBRATE + 1)
    start = np.log([0.05, 0.02, 0.02])
    best = minimize(lambda settings: -logsumexp(log_joint(settings, sample), axis=1).mean(), start, bounds=_BOUNDS).x
    posterior = log_softmax(log_joint(best, slice(None)), axis=1)
    p_wrong[scored] = -np.expm1(posterior[:, 0]) * _NEVER_CERTAIN
    suggested[scored] = rivals[np.arange(len(scored)), posterior[:, 1:].argmax(1)]
    return LabelScores(p_wrong, suggested, answers)
