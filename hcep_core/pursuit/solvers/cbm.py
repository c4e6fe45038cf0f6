"""The first paper's concept bottleneck: one logistic unit for each node, on when the node is on the image's path."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver


class Bottleneck(Solver):
    needs_training = True
    gives_path = False

    def __init__(self, problem: Problem) -> None:
        from hcep_core.pursuit.linear import fit_bottleneck  # only now, as it loads PyTorch

        training = problem.require_training()
        self._tree = problem.tree
        leaves = problem.tree.leaves[training.targets]
        self._units = fit_bottleneck(problem.tree, training.embeddings, leaves, problem.backend.device)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        from hcep_core.pursuit.linear import bottleneck_codes

        return bottleneck_codes(self._tree, self._units(x), limits.max_steps)
