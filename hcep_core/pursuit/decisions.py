"""Which steps of a path decided something, and where another class parts from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy

_REAL_RIVAL = 0.02
_FEWEST_SHOWN = 3
_MOST_SHOWN = 4


class Fork(NamedTuple):
    """Two siblings, and the probability of each."""

    node: int
    rival: int
    chance: float
    rival_chance: float

    @property
    def rival_share(self) -> float:
        return self.rival_chance / max(self.chance + self.rival_chance, 1e-300)

    @property
    def is_real(self) -> bool:
        return self.rival_share >= _REAL_RIVAL


def _fork(node: int, rival: int, chances: np.ndarray) -> Fork:
    return Fork(node, rival, float(chances[node]), float(chances[rival]))


def forks_along(tree: Hierarchy, path: Sequence[int], chances: np.ndarray) -> list[Fork]:
    """Each step against its likeliest sibling, closest first. ``chances`` is (nodes,)."""
    forks = []
    for node in path:
        if rivals := [sibling for sibling in tree.children(tree.parents[node]) if sibling != node]:
            forks.append(_fork(node, max(rivals, key=lambda rival: chances[rival]), chances))
    return sorted(forks, key=lambda fork: -fork.rival_share)


def steps_worth_showing(tree: Hierarchy, path: Sequence[int], chances: np.ndarray) -> set[int]:
    """The answer and the closest steps that had a real rival. The deepest of the rest make up the number."""
    contested = [fork.node for fork in forks_along(tree, path, chances) if fork.is_real]
    chosen = list(dict.fromkeys([*path[-1:], *contested]))[:_MOST_SHOWN]
    others = [node for node in reversed(path) if node not in chosen]
    return {*chosen, *others[: max(_FEWEST_SHOWN - len(chosen), 0)]}


def parting(tree: Hierarchy, answer: int, other: int, chances: np.ndarray) -> Fork:
    """The first step at which the paths to two different leaves differ."""
    pairs = zip(tree.path(answer), tree.path(other), strict=False)
    return next(_fork(node, rival, chances) for node, rival in pairs if node != rival)
