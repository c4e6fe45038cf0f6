"""The path to the leaf whose prototype has the highest cosine."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver


class Nearest(Solver):
    is_sparse_code = False  # it picks a whole path at once

    def __init__(self, problem: Problem) -> None:
        self._tree = problem.tree
        self._backend = problem.backend
        self._leaves = problem.backend.put(problem.dictionary.directions[problem.tree.leaves], np.float32)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        cosines = self._backend.put(x, np.float32) @ self._leaves.T
        nearest = self._backend.get(self._backend.xp.argmax(cosines, axis=1))
        return Codes.along(self._tree, self._tree.leaves[nearest])
