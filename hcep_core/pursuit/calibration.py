"""Turning path scores into probabilities, by a temperature fitted on held-out images."""

from dataclasses import dataclass
from typing import Any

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


def calibrate(scores: np.ndarray, targets: np.ndarray, sloped: bool = False) -> tuple[float, Temperature]:
    """The least log loss of held-out scores (n, classes), and the temperature that gives it."""
    from scipy.optimize import minimize, minimize_scalar

    best, rows = scores.max(1), np.arange(len(scores))
    gaps = (scores - best[:, None]).astype(np.float32)
    rivals = gaps.copy()
    rivals[rows, targets] = -np.inf
    # As in Platt scaling, allow for one unseen mistake, or separable data would drive the temperature to zero.
    doubt = 1 / (len(scores) + 2)
    wanted = (1 - doubt) * gaps[rows, targets] + doubt * rivals.max(1)
    typical, spread = float(best.mean()), max(float(best.std()), 1e-6)

    def temperature(log_base: float, slope: float = 0.0) -> Temperature:
        return Temperature(float(np.exp(log_base)), float(slope / spread), typical, 2 * spread)

    def loss(*settings: float) -> float:
        sharpness = (1 / temperature(*settings).at(best)).astype(np.float32)
        return float((np.log(np.exp(np.maximum(gaps * sharpness[:, None], -60)).sum(1)) - wanted * sharpness).mean())

    flat = minimize_scalar(loss, bounds=(-10, 6), method="bounded", options={"xatol": 0.01})
    if not sloped or len(scores) < _FEWEST_FOR_SLOPE:
        return float(flat.fun), temperature(flat.x)
    start = [[flat.x, 0], [flat.x + 0.2, 0], [flat.x, 0.2]]
    options = {"initial_simplex": start, "xatol": 0.01}
    found = minimize(lambda p: loss(*p), start[0], method="Nelder-Mead", bounds=[(-11, 7), (0, 0.7)], options=options)
    return float(found.fun), temperature(*found.x)
