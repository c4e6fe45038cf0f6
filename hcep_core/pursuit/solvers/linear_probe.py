"""Logistic regression on the embeddings. Its path is the one to the class that it names."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver


class LinearProbe(Solver):
    needs_training = True
    is_sparse_code = False

    def __init__(self, problem: Problem) -> None:
        from hcep_core.pursuit.linear import fit_probe  # only now, as it loads PyTorch

        training = problem.require_training()
        self._tree = problem.tree
        n_classes = len(problem.tree.leaves)
        device = problem.backend.device
        self._probe = fit_probe(training.embeddings, training.targets, training.validation, n_classes, device)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return Codes.along(self._tree, self._tree.leaves[self._probe(x).argmax(1)])
