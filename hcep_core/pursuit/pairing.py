"""Whether one classifier is better than another, from their answers to the same images."""

from typing import TypedDict

import numpy as np

from hcep_core.pursuit.metrics import bootstrap_interval

SIGNIFICANT = 0.05


class PairedTest(TypedDict):
    n_fixed: int
    """Images that the first gets wrong and the second right."""
    n_broken: int
    difference: float
    """The second's accuracy less the first's."""
    interval: tuple[float, float]
    """Of the difference, at 95%, by resampling images."""
    p_value: float
    """McNemar's exact test, two-sided: how often a fair coin splits the fixed and broken so unevenly."""


def paired_test(first: np.ndarray, second: np.ndarray) -> PairedTest:
    """From whether each is right about each image, as booleans (n,)."""
    from scipy.stats import binomtest

    gains = second.astype(int) - first
    n_fixed = int((gains > 0).sum())
    n_broken = int((gains < 0).sum())
    return PairedTest(
        n_fixed=n_fixed,
        n_broken=n_broken,
        difference=float(gains.mean()),
        interval=bootstrap_interval(gains),
        p_value=float(binomtest(n_fixed, n_fixed + n_broken).pvalue) if gains.any() else 1.0,
    )
