"""Choosing the `exact` solver's settings, and calibrating its probabilities, on held-out folds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.whitening import Matrix, Scatter, Whitening
from hcep_core.pursuit.parameters import Shaping, Temperature
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.progress import Progress

DEFAULT_RIDGE = 0.3
_RIDGES = (0.03, 0.1, 0.3, 1.0, 10.0)
_SHRINKAGES = (0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
_NAME_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0)
_FEWEST_FOR_SLOPE = 300


class Fold(NamedTuple):
    """One fold's unit embeddings (n, k), with the class means (classes, k) and the scatter of the other folds."""

    held_out: np.ndarray
    means: np.ndarray
    scatter: Scatter


class Settings(NamedTuple):
    shrinkage: float
    ridge: float
    even: bool = True
    name_weight: float = 0.0

    def applied_to(self, shaping: Shaping) -> Shaping:
        return replace(shaping, even=self.even, name_weight=self.name_weight)


class Tuning(NamedTuple):
    """All that a fit takes from held-out images. The last two are as in ``Fit``."""

    settings: Settings
    temperature: Temperature
    familiar: float


class Calibration(NamedTuple):
    """The held-out log loss at the best temperature, that temperature, and the share of wrong answers."""

    loss: float
    temperature: Temperature
    error_rate: float


@dataclass(frozen=True)
class CrossValidation:
    tree: Hierarchy
    folds: list[Fold]
    targets: np.ndarray
    """(n,): the classes of the held-out images, fold after fold."""
    weights: np.ndarray
    shaping: Shaping
    """With its names in the folds' coordinates."""
    backend: Backend
    progress: Progress

    def tune(self, ridge: float | None) -> Settings:
        """The best settings, found one at a time. A ``ridge`` that is given stays."""
        score = cache(self.score)

        def best_of(options: Iterable[Settings]) -> Settings:
            return min(options, key=lambda settings: score(settings).loss)

        first_ridge = DEFAULT_RIDGE if ridge is None else ridge
        best = best_of(Settings(shrinkage, first_ridge) for shrinkage in _SHRINKAGES)
        # By mistakes, as log loss favours uneven prototypes even where they make more.
        best = min(best, best._replace(even=False), key=lambda settings: score(settings).error_rate)
        if self.shaping.names is not None:
            best = best_of(best._replace(name_weight=weight) for weight in _NAME_WEIGHTS)
        if ridge is None:
            best = best_of(best._replace(ridge=value) for value in _RIDGES)
        return best

    def score(self, settings: Settings, sloped: bool = False) -> Calibration:
        """Solve each fold with the other folds' prototypes, and calibrate all the scores together."""
        self.progress("Tuning the solver", 0, 0)
        shaping = settings.applied_to(self.shaping)
        scores = []
        for fold in self.folds:
            whitening = scaled_whitening(fold.means, fold.scatter.whitening_in_span(settings.shrinkage))
            dictionary = shaping.dictionary(self.tree, fold.means, whitening)
            solver = PathSolver(dictionary, settings.ridge, whitening=whitening, backend=self.backend)
            scores.append(solver.leaf_scores(fold.held_out))
        return calibrate(np.concatenate(scores), self.targets, sloped, self.weights)


def scaled_whitening(means: np.ndarray, matrix: Matrix) -> Whitening:
    """A whitening that centres the class means, and gives them unit length on average, which the ridge assumes."""
    centre = means.mean(0)
    length = float(np.linalg.norm((means - centre) @ matrix, axis=1).mean())
    return Whitening(centre, matrix / (length if length > 1e-6 else 1.0))


def calibrate(
    scores: np.ndarray, targets: np.ndarray, sloped: bool = False, weights: np.ndarray | None = None
) -> Calibration:
    """Temperature scaling of held-out scores (n, classes). With ``sloped`` it may vary with the best score."""
    from scipy.optimize import minimize, minimize_scalar

    best = scores.max(1)
    gaps = (scores - best[:, None]).astype(np.float32)
    wanted = _smoothed_target_gaps(gaps, targets)
    typical = float(np.average(best, weights=weights))
    spread = max(weighted_deviation(best, weights), 1e-6)
    error_rate = float(np.average(scores.argmax(1) != targets, weights=weights))

    def temperature(log_base: float, slope: float = 0.0) -> Temperature:
        return Temperature(float(np.exp(log_base)), float(slope / spread), typical, 2 * spread)

    def loss(*settings: float) -> float:
        sharpness = (1 / temperature(*settings).at(best)).astype(np.float32)
        logits = np.maximum(gaps * sharpness[:, None], -60)  # denormal numbers are slow
        losses = np.log(np.exp(logits).sum(1)) - wanted * sharpness
        return float(np.average(losses, weights=weights))

    flat = minimize_scalar(loss, bounds=(-10, 6), method="bounded", options={"xatol": 0.01})
    if not sloped or len(scores) < _FEWEST_FOR_SLOPE:
        return Calibration(float(flat.fun), temperature(flat.x), error_rate)
    start = [[flat.x, 0], [flat.x + 0.2, 0], [flat.x, 0.2]]
    options = {"initial_simplex": start, "xatol": 0.01}
    found = minimize(lambda p: loss(*p), start[0], method="Nelder-Mead", bounds=[(-11, 7), (0, 0.7)], options=options)
    return Calibration(float(found.fun), temperature(*found.x), error_rate)


def _smoothed_target_gaps(gaps: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(n,): the true class's gap from the best score, mixed with a little of its strongest rival's.

    As in Platt scaling, this allows for one unseen mistake, or separable data would drive the temperature to zero.
    """
    rows = np.arange(len(gaps))
    rivals = gaps.copy()
    rivals[rows, targets] = -np.inf
    smoothing = 1 / (len(gaps) + 2)
    return (1 - smoothing) * gaps[rows, targets] + smoothing * rivals.max(1)


def weighted_deviation(values: np.ndarray, weights: np.ndarray | None) -> float:
    mean = np.average(values, weights=weights)
    return float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
