"""Fitting again after labels have changed, without cross-validation if few have.

Cross-validation is nearly all of a fit's time, and a few labels change little of its outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hcep_core.pursuit.cross_validation import Settings, Tuning
from hcep_core.pursuit.parameters import Fit

_MOST_CHANGED = 0.005
"""On Grocery, accuracy holds well beyond this share, but the temperature does not: wrong labels move it."""


class Targets(NamedTuple):
    """What a fit learns from: the classes, sorted, and each image's position (n,) in them, or -1 if it is not used."""

    classes: list[str]
    positions: np.ndarray

    @classmethod
    def of(cls, classes: list[str], positions: np.ndarray) -> Self:
        """From positions in classes of any order."""
        ranks = np.argsort(np.argsort(classes))
        return cls(sorted(classes), np.append(ranks, -1)[positions])

    def are_near(self, later: Self) -> bool:
        """Whether the classes are the same, and few labels differ. Images that were added since count as changes."""
        before = np.pad(self.positions, (0, len(later.positions) - len(self.positions)), constant_values=-1)
        n_changed = int((before != later.positions).sum())
        return self.classes == later.classes and n_changed <= _MOST_CHANGED * int((before >= 0).sum())


@dataclass(frozen=True)
class PastTuning:
    targets: Targets
    tuning: Tuning


def tuning_of(fit: Fit, targets: Targets) -> list[PastTuning]:
    """That of a fit to these targets, if it has one. A fit to names or to one class has none."""
    if fit.shaping is None:
        return []
    settings = Settings(fit.shrinkage, fit.ridge, fit.shaping.even, fit.shaping.name_weight)
    return [PastTuning(targets, Tuning(settings, fit.temperature, fit.familiar))]


def reusable_tuning(past: Sequence[PastTuning], targets: Targets) -> Tuning | None:
    """The oldest that is near. New ones go last, so labels that come back, as after an undo, get the same fit again."""
    return next((each.tuning for each in past if each.targets.are_near(targets)), None)
