"""Turning path scores into probabilities, by a temperature fitted on held-out images."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_FEWEST_FOR_SLOPE = 300


@dataclass(frozen=True)
class Temperature:
    """Images that lie far out have larger gaps between all their scores, so it may vary with an image's best score.

    It is ``base`` for a best score of ``typical``. Its logarithm changes by ``slope`` for each unit more, to ``reach``.
    """

    base: float = 1.0
    slope: float = 0.0
    typical: float = 0.0
    reach: float = 0.0

    def at(self, best: Any, xp: Any = np) -> Any:
        return self.base * xp.exp(self.slope * xp.clip(best - self.typical, -self.reach, self.reach))


class Calibration(NamedTuple):
    loss: float
    temperature: Temperature


def deviation(values: np.ndarray, weights: np.ndarray | None) -> np.floating:
    """The weighted standard deviation."""
    mean = np.average(values, weights=weights)
    return np.sqrt(np.average((values - mean) ** 2, weights=weights))


def calibrate(
    scores: np.ndarray, targets: np.ndarray, sloped: bool = False, weights: np.ndarray | None = None
) -> Calibration:
    """The least mean log loss of held-out scores (n, classes), and the temperature that gives it."""
    from scipy.optimize import minimize, minimize_scalar

    best = scores.max(1)
    gaps = (scores - best[:, None]).astype(np.float32)
    wanted = _wanted_gaps(gaps, targets)
    typical = float(np.average(best, weights=weights))
    spread = max(float(deviation(best, weights)), 1e-6)

    def temperature(log_base: float, slope: float = 0.0) -> Temperature:
        return Temperature(float(np.exp(log_base)), float(slope / spread), typical, 2 * spread)

    def loss(*settings: float) -> float:
        sharpness = (1 / temperature(*settings).at(best)).astype(np.float32)
        logits = np.maximum(gaps * sharpness[:, None], -60)  # denormal numbers are slow
        losses = np.log(np.exp(logits).sum(1)) - wanted * sharpness
        return float(np.average(losses, weights=weights))

    flat = minimize_scalar(loss, bounds=(-10, 6), method="bounded", options={"xatol": 0.01})
    if not sloped or len(scores) < _FEWEST_FOR_SLOPE:
        return Calibration(float(flat.fun), temperature(flat.x))
    start = [[flat.x, 0], [flat.x + 0.2, 0], [flat.x, 0.2]]
    options = {"initial_simplex": start, "xatol": 0.01}
    found = minimize(lambda p: loss(*p), start[0], method="Nelder-Mead", bounds=[(-11, 7), (0, 0.7)], options=options)
    return Calibration(float(found.fun), temperature(*found.x))


def _wanted_gaps(gaps: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(n,): the true class's gap from the best score, mixed with a little of its strongest rival's.

    As in Platt scaling, this allows for one unseen mistake, or separable data would drive the temperature to zero.
    """
    rows = np.arange(len(gaps))
    rivals = gaps.copy()
    rivals[rows, targets] = -np.inf
    doubt = 1 / (len(gaps) + 2)
    return (1 - doubt) * gaps[rows, targets] + doubt * rivals.max(1)
