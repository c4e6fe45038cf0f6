"""Hierarchical nearest neighbour: from the root, step to the child of highest cosine until a leaf."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver


class HierarchicalNN(Solver):
    def __init__(self, problem: Problem) -> None:
        self._tree = problem.tree
        self._backend = problem.backend
        self._directions = problem.backend.put(problem.dictionary.directions, np.float32)
        self._parents = problem.backend.put(problem.tree.parents)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        xp = self._backend.xp
        cosines = self._backend.put(x, np.float32) @ self._directions.T
        current = xp.full((len(x),), -1, device=self._backend.device)
        for level in self._tree.levels:
            is_child = self._parents[level] == current[:, None]
            best = level.start + xp.argmax(xp.where(is_child, cosines[:, level], -xp.inf), axis=1)
            current = xp.where(xp.any(is_child, axis=1), best, current)
        return Codes.along(self._tree, self._backend.get(current))
