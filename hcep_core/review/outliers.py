"""Images that lie far from all the others."""

import numpy as np

from hcep_core.linalg.neighbours import Neighbours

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
