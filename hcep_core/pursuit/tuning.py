"""Choosing the `exact` solver's settings on held-out folds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress
from hcep_core.pursuit.arrays import Backend
from hcep_core.pursuit.calibration import Temperature, calibrate
from hcep_core.pursuit.folds import Trial
from hcep_core.pursuit.shaping import Shaping
from hcep_core.pursuit.solvers.exact import PathSolver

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


class Verdict(NamedTuple):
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

    def judge(self, settings: Settings, sloped: bool = False) -> Verdict:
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
        return Verdict(loss, temperature, float(np.average(scores.argmax(1) != self._targets, weights=self.weights)))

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
