"""Groups of one class's images on which answers are wrong far more often than on the rest of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import binomtest, hypergeom

FEWEST_ERRORS = 4
_FALSE_ALARMS = 0.02
_LEAST_RATIO = 2.0
_FEWEST_OUTSIDE = 5


@dataclass(frozen=True)
class WeakGroup:
    candidate: int
    members: np.ndarray
    """(n,) booleans, over the class's images."""
    n_wrong: int
    n_others: int
    """The rest of the class, less any weaker groups."""
    n_others_wrong: int
    evidence: float
    """The log-likelihood ratio of two error rates against one."""

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of its accuracy."""
        size = int(self.members.sum())
        low, high = binomtest(size - self.n_wrong, size).proportion_ci(method="wilson")
        return float(low), float(high)


def find_weak_groups(candidates: np.ndarray, wrong: np.ndarray, n_tried: int) -> list[WeakGroup]:
    """Disjoint ones, weakest first, among candidates (k, n) for a class whose errors are ``wrong`` (n,).

    Each must pass Fisher's exact test at a level shared among the ``n_tried`` candidates of all classes, so that
    errors which fall at random give a group in at most one review of fifty.
    """
    groups: list[WeakGroup] = []
    left = np.ones(len(wrong), bool)
    while group := _weakest(candidates, wrong, left, _FALSE_ALARMS / max(n_tried, 1)):
        groups.append(group)
        left &= ~group.members
    return groups


def _log_likelihood(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rate = errors / np.maximum(sizes, 1)
    return xlogy(errors, rate) + xlogy(sizes - errors, 1 - rate)


def _weakest(candidates: np.ndarray, wrong: np.ndarray, left: np.ndarray, level: float) -> WeakGroup | None:
    sizes = (candidates & left).sum(1)
    errors = (candidates & (left & wrong)).sum(1)
    total = left.sum()
    all_errors = (left & wrong).sum()
    other_sizes = total - sizes
    other_errors = all_errors - errors

    stands_out = (errors >= FEWEST_ERRORS) & (other_sizes >= _FEWEST_OUTSIDE)
    stands_out &= errors * other_sizes >= _LEAST_RATIO * other_errors * sizes
    stands_out[stands_out] = hypergeom.sf(errors[stands_out] - 1, total, all_errors, sizes[stands_out]) <= level
    if not stands_out.any():
        return None
    apart = _log_likelihood(errors, sizes) + _log_likelihood(other_errors, other_sizes)
    evidence = apart - _log_likelihood(all_errors, total)
    best = int(np.where(stands_out, evidence, -np.inf).argmax())
    return WeakGroup(
        candidate=best,
        members=candidates[best] & left,
        n_wrong=int(errors[best]),
        n_others=int(other_sizes[best]),
        n_others_wrong=int(other_errors[best]),
        evidence=float(evidence[best]),
    )
