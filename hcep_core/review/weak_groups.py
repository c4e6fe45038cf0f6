"""Parts of a class, and whole classes, on which answers are wrong far more often than on the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy
from scipy.stats import binomtest, hypergeom

from hcep_core.linalg.vectors import membership

FEWEST_ERRORS = 4
_FALSE_ALARMS = 0.02
_LEAST_RATIO = 2.0
_FEWEST_OUTSIDE = 5


@dataclass(frozen=True)
class WeakGroup:
    candidate: int
    members: np.ndarray
    """(n,) booleans, over the images that were searched."""
    n_wrong: int
    n_others: int
    """The rest of those images, less any weaker groups."""
    n_others_wrong: int
    evidence: float
    """The log-likelihood ratio of two error rates against one."""

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of its accuracy."""
        size = int(self.members.sum())
        low, high = binomtest(size - self.n_wrong, size).proportion_ci(method="wilson")
        return float(low), float(high)


def find_weak_groups(
    candidates: np.ndarray | csr_array, wrong: np.ndarray, n_tried: int, left: np.ndarray | None = None
) -> list[WeakGroup]:
    """Disjoint weak groups, weakest first, among candidates (k, n) for images whose errors are ``wrong`` (n,).

    Each must pass Fisher's exact test at a level shared among the ``n_tried`` candidates of all classes, so that
    errors which fall at random give a group in at most one review of fifty. Only images that are ``left`` (n,) count.
    """
    members = csr_array(candidates, dtype=bool)
    left = np.ones(len(wrong), bool) if left is None else left
    groups = []
    while group := _weakest(members, wrong, left, _FALSE_ALARMS / max(n_tried, 1)):
        groups.append(group)
        left = left & ~group.members
    return groups


def find_weak_classes(y: np.ndarray, wrong: np.ndarray, left: np.ndarray, n_tried: int) -> list[WeakGroup]:
    """The same, with the classes (n,) as candidates."""
    return find_weak_groups(membership(y, y.max(initial=0) + 1), wrong, n_tried, left)


def _weakest(candidates: csr_array, wrong: np.ndarray, left: np.ndarray, level: float) -> WeakGroup | None:
    """Of the candidates that pass the test at ``level``, the one with the most evidence."""
    total = left.sum()
    all_errors = (left & wrong).sum()
    sizes = candidates @ left.astype(int)
    errors = candidates @ (left & wrong).astype(int)
    other_sizes = total - sizes
    other_errors = all_errors - errors

    passes = (errors >= FEWEST_ERRORS) & (other_sizes >= _FEWEST_OUTSIDE)
    passes &= errors * other_sizes >= _LEAST_RATIO * other_errors * sizes
    passes[passes] = hypergeom.sf(errors[passes] - 1, total, all_errors, sizes[passes]) <= level
    if not passes.any():
        return None
    apart = _log_likelihood(errors, sizes) + _log_likelihood(other_errors, other_sizes)
    evidence = apart - _log_likelihood(all_errors, total)
    best = int(np.where(passes, evidence, -np.inf).argmax())
    return WeakGroup(
        candidate=best,
        members=candidates[[best]].toarray()[0] & left,
        n_wrong=int(errors[best]),
        n_others=int(other_sizes[best]),
        n_others_wrong=int(other_errors[best]),
        evidence=float(evidence[best]),
    )


def _log_likelihood(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rate = errors / np.maximum(sizes, 1)
    return xlogy(errors, rate) + xlogy(sizes - errors, 1 - rate)
