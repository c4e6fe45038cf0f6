"""The probability that each label is wrong, by a model that has seen neither the image nor a copy of it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp

from hcep_core.linalg.neighbours import Neighbours
from hcep_core.linalg.sampling import shuffled_ranks
from hcep_core.linalg.vectors import to_unit
from hcep_core.linalg.whitening import basis_of
from hcep_core.runtime.progress import Progress, silent

# MERGED Each image's likeness to the classes, by a model that has seen neither it nor a copy of it.
_FOLDS = 10
_SHRINKAGE = 0.3
_FEWEST_RIVALS = 8
_SHARPNESS = 20
_MOST_COMPARISONS = 200_000_000
_FEWEST_REFERENCES = 5
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class HeldOutScores:
    given: np.ndarray
    """(n,): for the image's own class. NaN if that has no other image to judge by."""
    rivals: np.ndarray
    """(n, k): the best other classes, best first."""
    rival_scores: np.ndarray
    rest: np.ndarray
    """(n,): the mean score of the classes that there was no room for."""

    @property
    def margins(self) -> np.ndarray:
        """Positive where another class fits better."""
        return self.rival_scores[:, 0] - self.given

    def answers(self, y: np.ndarray) -> np.ndarray:
        return np.where(self.margins <= 0, y, self.rivals[:, 0])


def folds_of(y: np.ndarray, copies: np.ndarray, seed: int) -> np.ndarray:
    """Stratified. ``copies`` (n,) is each image's first copy, whose fold it takes, or they would vouch for it."""
    return ((shuffled_ranks(y, seed) + y) % _FOLDS)[copies]


def score_out_of_fold(
    x: np.ndarray, y: np.ndarray, folds: np.ndarray, trusted: np.ndarray, progress: Progress = silent
) -> HeldOutScores:
    """For unit embeddings (n, d) in two classes or more. Only the ``trusted`` images teach.

    A score is the cosine with the class's mean plus that with its nearest images, both after whitening within classes.
    The second serves a class with several looks, as a coarse label is.
    """
    width = x.shape[1]
    if len(x) < width:
        x = (x @ basis_of(x)).astype(np.float32)
    n_classes = int(y.max()) + 1
    n_rivals = min(max(_CELLS_AT_ONCE // len(y), _FEWEST_RIVALS), n_classes - 1)
    given = np.full(len(y), np.nan, np.float32)
    rivals = np.zeros((len(y), n_rivals), np.int32)
    rival_scores = np.zeros((len(y), n_rivals), np.float32)
    rest = np.zeros(len(y), np.float32)

    whole = _Moments.of(x[trusted], y[trusted], n_classes)
    per_class = _MOST_COMPARISONS // (len(y) * n_classes)
    if per_class < _FEWEST_REFERENCES:
        per_class = 0
    for fold in np.unique(folds):
        progress("Checking the labels", int(fold), _FOLDS)
        inside = folds == fold
        teachers = np.flatnonzero(trusted & ~inside)
        if not len(teachers):
            continue
        references = teachers[shuffled_ranks(y[teachers], 0) < per_class]
        moments = whole.without(_Moments.of(x[trusted & inside], y[trusted & inside], n_classes))
        judge = _Judge(moments, x[references], y[references], width)
        rows = np.flatnonzero(inside)
        for batch in np.array_split(rows, len(rows) * (n_classes + len(references)) // _CELLS_AT_ONCE + 1):
            scores = judge.score(x[batch])
            own = (np.arange(len(batch)), y[batch])
            given[batch] = np.where(moments.sizes[y[batch]] > 0, scores[own], np.nan)
            others = scores.sum(1) - scores[own]
            scores[own] = -np.inf
            rivals[batch], rival_scores[batch] = _best(scores, n_rivals)
            rest[batch] = (others - rival_scores[batch].sum(1)) / max(n_classes - 1 - n_rivals, 1)
    return HeldOutScores(given, rivals, rival_scores, rest)


def _best(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    columns = np.argpartition(-scores, count - 1)[:, :count]
    order = np.argsort(-np.take_along_axis(scores, columns, 1))
    columns = np.take_along_axis(columns, order, 1)
    return columns, np.take_along_axis(scores, columns, 1)


def _membership(y: np.ndarray, n_classes: int) -> csr_array:
    """(classes, n)."""
    return csr_array((np.ones(len(y), np.float32), (y, np.arange(len(y)))), shape=(n_classes, len(y)))


@dataclass(frozen=True)
class _Moments:
    sizes: np.ndarray
    sums: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, n_classes: int) -> "_Moments":
        sums = _membership(y, n_classes) @ x
        return cls(np.bincount(y, minlength=n_classes), sums.astype(np.float64), (x.T @ x).astype(np.float64))

    def without(self, part: "_Moments") -> "_Moments":
        return _Moments(self.sizes - part.sizes, self.sums - part.sums, self.gram - part.gram)


class _Judge:
    """What the other folds teach. ``width`` is that of the embeddings, which may be given as fewer coordinates."""

    _ABSENT = -2.0

    def __init__(self, moments: _Moments, references: np.ndarray, classes: np.ndarray, width: int) -> None:
        self._present = moments.sizes > 0
        means = moments.sums / np.maximum(moments.sizes, 1)[:, None]
        scatter = moments.gram - moments.sums.T @ means
        identity = np.eye(len(scatter))
        spread = max(np.trace(scatter), 1e-4 * moments.sizes.sum()) / width  # identical images have none
        factor = cholesky((1 - _SHRINKAGE) * scatter / spread + _SHRINKAGE * identity)
        self._whitening = solve_triangular(factor, identity).astype(np.float32)
        self._centre = means[self._present].mean(0).astype(np.float32)
        self._means = self._directions(means.astype(np.float32))
        self._references = self._directions(references)
        self._members = _membership(classes, len(means))

    def _directions(self, x: np.ndarray) -> np.ndarray:
        points = (x - self._centre) @ self._whitening
        return to_unit(points)

    def score(self, x: np.ndarray) -> np.ndarray:
        """(n, classes)."""
        points = self._directions(x)
        scores = points @ self._means.T
        if len(self._references):
            weights = self._members @ np.exp(_SHARPNESS * (self._references @ points.T))
            counts = np.maximum(self._members.sum(1), 1)
            scores += np.log(np.maximum(weights.T / counts, 1e-30)) / _SHARPNESS
        return np.where(self._present, scores, self._ABSENT)


# MERGED The chance that each label is wrong.
PROBABLY_WRONG = 0.5
_MOST_FOR_TWO_ROUNDS = 30_000
_NEVER_CERTAIN = 0.9999
_CELLS_TO_CALIBRATE = 400_000
_BOUNDS = [(np.log(0.005), np.log(1.0)), (np.log(1e-3), np.log(0.3)), (np.log(1e-3), np.log(0.3))]


@dataclass(frozen=True)
class LabelScores:
    """Each is (n,)."""

    p_wrong: np.ndarray
    """The chance that the label is wrong. It is 0 for a class's only image."""
    suggested: np.ndarray
    """The likeliest other class."""
    answers: np.ndarray
    """The class that fits best, with no regard to the label."""


def score_labels(
    x: np.ndarray, y: np.ndarray, parents: np.ndarray, copies: np.ndarray, seed: int = 0, progress: Progress = silent
) -> LabelScores:
    """For unit embeddings (n, d) and their classes. ``parents`` (classes,) is equal for siblings.

    Wrong labels teach wrongly, so a small set is scored again without those that the first round doubts.
    """
    folds = folds_of(y, copies, seed)
    everyone = np.ones(len(y), bool)
    first = _weigh(score_out_of_fold(x, y, folds, everyone, progress), y, parents)
    if len(y) > _MOST_FOR_TWO_ROUNDS:
        return first
    second = _weigh(score_out_of_fold(x, y, folds, first.p_wrong < PROBABLY_WRONG, progress), y, parents)
    return LabelScores((first.p_wrong + second.p_wrong) / 2, first.suggested, first.answers)


def _weigh(scores: HeldOutScores, y: np.ndarray, parents: np.ndarray) -> LabelScores:
    """P(true class c | image, label) ∝ softmax(scores / T)[c] P(label | c).

    A label slips to one of its class's siblings at one rate, and to some other class at another. T and both rates are
    those under which the labels are likeliest, so nothing is assumed of how this dataset's labels go wrong.
    """
    judged = np.flatnonzero(np.isfinite(scores.given))
    doubt = np.zeros(len(y))
    suggested = scores.rivals[:, 0].copy()
    if not len(judged):
        return LabelScores(doubt, suggested, scores.answers(y))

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
        probabilities = np.column_stack([np.full(len(slips), 1 - near - far), slips])
        logits = all_scores[rows] / temperature
        total = logsumexp(logits, axis=1)
        if n_rest:
            total = np.logaddexp(total, np.log(n_rest) + rest[rows] / temperature)
        return logits - total[:, None] + np.log(probabilities)

    sample = slice(None, None, rivals.size // _CELLS_TO_CALIBRATE + 1)
    start = np.log([0.05, 0.02, 0.02])
    best = minimize(lambda settings: -logsumexp(log_joint(settings, sample), axis=1).mean(), start, bounds=_BOUNDS).x
    posterior = log_softmax(log_joint(best, slice(None)), axis=1)
    doubt[judged] = -np.expm1(posterior[:, 0]) * _NEVER_CERTAIN
    suggested[judged] = rivals[np.arange(len(judged)), posterior[:, 1:].argmax(1)]
    return LabelScores(doubt, suggested, scores.answers(y))


_FEWEST_IMAGES = 20
_DEVIATIONS = 3.5
_LEAST_RATIO = 1.5
_DEVIATION_PER_MAD = 1.4826


def find_outliers(neighbours: Neighbours) -> dict[int, float]:
    """Furthest first, each with its mean distance to its neighbours as a multiple of the usual one.

    An outlier lies over 3.5 robust deviations beyond the median, and half as far again.
    """
    if len(neighbours.rows) < _FEWEST_IMAGES:
        return {}
    distances = np.minimum(neighbours.distances, 2).mean(1)
    ratios = distances / max(float(np.median(distances)), 1e-4)
    bound = max(1 + _DEVIATIONS * _DEVIATION_PER_MAD * np.median(np.abs(ratios - 1)), _LEAST_RATIO)
    order = np.argsort(-ratios, kind="stable")[: np.count_nonzero(ratios > bound)]
    return dict(zip(order.tolist(), ratios[order].tolist(), strict=True))
