"""Parts of a class, and whole classes, on which answers are wrong far more often than on the rest."""

from collections.abc import Callable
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


def find_weak_classes(y: np.ndarray, wrong: np.ndarray, left: np.ndarray, n_tried: int) -> list[WeakGroup]:
    """The same for whole classes (n,) against all others. ``left`` (n,) marks the images in no weak part of a class."""
    groups: list[WeakGroup] = []
    left = left.copy()

    def weakest() -> WeakGroup | None:
        errors = np.bincount(y[left], wrong[left]).astype(np.int64)
        return _standing_out(
            np.bincount(y[left]), errors, wrong[left], _FALSE_ALARMS / n_tried, lambda k: left & (y == k)
        )

    while group := weakest():
        groups.append(group)
        left &= ~group.members
    return groups


def _weakest(candidates: np.ndarray, wrong: np.ndarray, left: np.ndarray, level: float) -> WeakGroup | None:
    sizes = (candidates & left).sum(1)
    errors = (candidates & (left & wrong)).sum(1)
    return _standing_out(sizes, errors, wrong[left], level, lambda number: candidates[number] & left)


def _standing_out(
    sizes: np.ndarray, errors: np.ndarray, wrong: np.ndarray, level: float, members: Callable[[int], np.ndarray]
) -> WeakGroup | None:
    """The candidate that stands out most, by its size and its errors among images whose own are ``wrong``."""
    total = np.array(len(wrong))
    all_errors = wrong.sum()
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
        members=members(best),
        n_wrong=int(errors[best]),
        n_others=int(other_sizes[best]),
        n_others_wrong=int(other_errors[best]),
        evidence=float(evidence[best]),
    )
