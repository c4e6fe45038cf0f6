"""Each image's likeness to the classes, by a model that has seen neither it nor a copy of it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array

from hcep_core.progress import Progress, silent
from hcep_core.sampling import shuffled_ranks
from hcep_core.spans import basis_of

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
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9)

    def score(self, x: np.ndarray) -> np.ndarray:
        """(n, classes)."""
        points = self._directions(x)
        scores = points @ self._means.T
        if len(self._references):
            weights = self._members @ np.exp(_SHARPNESS * (self._references @ points.T))
            counts = np.maximum(self._members.sum(1), 1)
            scores += np.log(np.maximum(weights.T / counts, 1e-30)) / _SHARPNESS
        return np.where(self._present, scores, self._ABSENT)
