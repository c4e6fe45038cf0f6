"""Choosing the `exact` solver's settings on held-out folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import shuffled_by_class
from hcep_core.linalg.vectors import batches, unit_rows
from hcep_core.linalg.whitening import Matrix, Scatter, Whitening
from hcep_core.pursuit.parameters import Shaping, Temperature, calibrate
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.progress import Progress

# MERGED Folds of labelled embeddings: what each holds out, and what the others teach.
FOLDS = 10
HELD_OUT_ROWS = 600
_HELD_OUT_CELLS = 800_000
_CELLS_AT_ONCE = 1 << 24
_MOST_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Images:
    embeddings: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    basis: np.ndarray | None = None
    """(d, k), if the embeddings are coordinates along its axes."""

    @property
    def width(self) -> int:
        return self.embeddings.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Images":
        weights = None if self.weights is None else self.weights[rows]
        return Images(self.embeddings[rows], self.targets[rows], weights, self.basis)

    def unit(self, first: int = 0) -> "Images":
        return replace(self, embeddings=unit_rows(self.embeddings, first))


@dataclass(frozen=True)
class ClassStatistics:
    """Class means (classes, k), and the scatter about them."""

    means: np.ndarray
    scatter: Scatter

    def whitening(self, shrinkage: float) -> Whitening:
        return _scaled(self.means, self.scatter.whitening_in_span(shrinkage))

    def lifted_means(self) -> np.ndarray:
        return self.means if self.scatter.basis is None else self.means @ self.scatter.basis.T

    def lifted_whitening(self, shrinkage: float) -> Whitening:
        return _scaled(self.lifted_means(), self.scatter.whitening(shrinkage, np.float64))


def _scaled(means: np.ndarray, matrix: Matrix) -> Whitening:
    centre = means.mean(0)
    length = float(np.linalg.norm((means - centre) @ matrix, axis=1).mean())
    return Whitening(centre, matrix / (length if length > 1e-6 else 1.0))


class Moments:
    """Weighted sums over each fold's unit embeddings, from which the scatter of any set of folds follows."""

    def __init__(self, n_classes: int, width: int, basis: np.ndarray | None) -> None:
        self.n_classes = n_classes
        self._basis = basis
        self._sums = np.zeros((FOLDS + 1, n_classes, width))
        self._sizes = np.zeros((FOLDS + 1, n_classes))
        self._grams = np.zeros((FOLDS + 1, width, width))

    def add(self, fold: int, images: Images, backend: Backend) -> None:
        """The images must be in order of class."""
        x = images.embeddings.astype(np.float64)
        classes, starts, counts = np.unique(images.targets, return_index=True, return_counts=True)
        if images.weights is None:
            self._sums[fold, classes] += np.add.reduceat(x, starts)
            self._sizes[fold, classes] += counts
        else:
            self._sums[fold, classes] += np.add.reduceat(x * images.weights[:, None], starts)
            self._sizes[fold, classes] += np.add.reduceat(images.weights, starts)
            x *= np.sqrt(images.weights)[:, None]
        on_device = backend.put(x, backend.precise)
        self._grams[fold] += backend.get(on_device.T @ on_device)

    def scatter(self, without: int | None = None) -> ClassStatistics:
        """Of all the folds, or all but one."""
        folds = [fold for fold in range(FOLDS + 1) if fold != without]
        total = _sum_of(self._sums, folds)
        means = total / self._sizes[folds].sum(0)[:, None]
        return ClassStatistics(means, Scatter(_sum_of(self._grams, folds) - total.T @ means, self._basis, noise=1e-4))


def _sum_of(arrays: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Of ``arrays[chosen]``, without the copy that indexing would make."""
    total = np.zeros_like(arrays[0])
    for number in chosen:
        total += arrays[number]
    return total


@dataclass(frozen=True)
class Trial:
    """Unit embeddings from one fold, and what the other folds teach."""

    held_out: Images
    scatter: ClassStatistics


def batches_of(embeddings: np.ndarray) -> Iterator[slice]:
    size = min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // embeddings.shape[1] + 1)
    return batches(len(embeddings), size)


def assign_folds(targets: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Stratified folds. A class's only image is in a fold of its own, never held out; -1 marks unused rows."""
    rows, _ = shuffled_by_class(targets, seed)
    folds = np.full(len(targets), -1)
    used = int(np.clip(np.median(counts), 4, FOLDS))  # more folds than a class has images would add only time
    folds[rows] = np.where(counts[targets[rows]] > 1, np.arange(len(rows)) % used, FOLDS)
    return folds


def sum_moments(images: Images, folds: np.ndarray, n_classes: int, backend: Backend, progress: Progress) -> Moments:
    moments = Moments(n_classes, images.width, images.basis)
    for rows in batches_of(images.embeddings):
        progress("Fitting prototypes", rows.start, len(folds))
        batch = images.take(rows).unit(rows.start)
        fold_of = folds[rows]
        for fold in np.unique(fold_of[fold_of >= 0]):
            members = np.flatnonzero(fold_of == fold)
            members = members[np.argsort(batch.targets[members], kind="stable")]
            moments.add(fold, batch.take(members), backend)
    return moments


def hold_out(images: Images, folds: np.ndarray, moments: Moments, seed: int) -> list[Trial]:
    """A trial for each fold that has images, on few enough of them that tuning stays quick."""
    rng = np.random.default_rng(seed)
    limit = min(HELD_OUT_ROWS, _HELD_OUT_CELLS // moments.n_classes + 1)
    trials = []
    for fold in range(FOLDS):
        rows = np.sort(rng.permutation(np.flatnonzero(folds == fold))[:limit])
        if len(rows):
            trials.append(Trial(images.take(rows).unit(), moments.scatter(without=fold)))
    return trials


# MERGED Choosing the `exact` solver's settings on held-out folds.
SHRINKAGES = (0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
RIDGES = (0.03, 0.1, 0.3, 1.0, 10.0)
NAME_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0)
FIRST_RIDGE = 0.3
"""In use while the shrinkage is chosen."""


@dataclass(frozen=True)
class Settings:
    shrinkage: float
    ridge: float
    even: bool = True
    name_weight: float = 0.0

    def applied_to(self, shaping: Shaping) -> Shaping:
        return replace(shaping, even=self.even, name_weight=self.name_weight)


class Validation(NamedTuple):
    loss: float
    """The held-out log loss, at the ``temperature`` that suits the settings."""
    temperature: Temperature
    error_rate: float


class CrossValidation:
    """``shaping`` has the counts, and the names in the trials' coordinates."""

    def __init__(
        self, tree: Hierarchy, trials: list[Trial], shaping: Shaping, backend: Backend, progress: Progress
    ) -> None:
        self._tree = tree
        self._trials = trials
        self._shaping = shaping
        self._backend = backend
        self._progress = progress
        self._targets = np.concatenate([trial.held_out.targets for trial in trials])
        weights = [trial.held_out.weights for trial in trials if trial.held_out.weights is not None]
        self.weights = np.concatenate(weights) if weights else None

    def judge(self, settings: Settings, sloped: bool = False) -> Validation:
        self._progress("Tuning the solver", 0, 0)
        shaping = settings.applied_to(self._shaping)
        parts = []
        for trial in self._trials:
            whitening = trial.scatter.whitening(settings.shrinkage)
            dictionary = shaping.dictionary(self._tree, trial.scatter.means, whitening)
            solver = PathSolver(dictionary, settings.ridge, whitening=whitening, backend=self._backend)
            parts.append(solver.leaf_scores(trial.held_out.embeddings))
        scores = np.concatenate(parts)
        loss, temperature = calibrate(scores, self._targets, sloped, self.weights)
        return Validation(loss, temperature, float(np.average(scores.argmax(1) != self._targets, weights=self.weights)))

    def tune(self, ridge: float | None) -> Settings:
        """One setting at a time. A ``ridge`` that is given stays."""
        judge = cache(self.judge)

        def best_of(options: Iterable[Settings]) -> Settings:
            return min(options, key=lambda settings: judge(settings).loss)

        first_ridge = FIRST_RIDGE if ridge is None else ridge
        best = best_of(Settings(shrinkage, first_ridge) for shrinkage in SHRINKAGES)
        # By mistakes, as log loss favours uneven prototypes even where they make more.
        best = min(best, replace(best, even=False), key=lambda settings: judge(settings).error_rate)
        if self._shaping.names is not None:
            best = best_of(replace(best, name_weight=weight) for weight in NAME_WEIGHTS)
        if ridge is None:
            best = best_of(replace(best, ridge=value) for value in RIDGES)
        return best
