"""The path to the nearest class mean after whitening: linear discriminant analysis, which makes no use of the tree."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver


class WhitenedMean(Solver):
    whitens = True
    is_sparse_code = False

    def __init__(self, problem: Problem) -> None:
        whitening = problem.fit.whitening
        points = whitening(problem.means) if whitening else problem.means
        weights = points
        bias = -(points**2).sum(1) / 2
        if whitening:  # folded into the weights, so that embeddings need no product of their own
            weights = points @ whitening.matrix.T
            bias -= weights @ whitening.centre
        self._tree = problem.tree
        self._backend = problem.backend
        self._weights = problem.backend.put(weights, np.float32)
        self._bias = problem.backend.put(bias, np.float32)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        scores = self._backend.put(x, np.float32) @ self._weights.T + self._bias
        nearest = self._backend.get(self._backend.xp.argmax(scores, axis=1))
        return Codes.along(self._tree, self._tree.leaves[nearest])
