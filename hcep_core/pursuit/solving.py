"""A fit and a tree together: every untrained solver behind one call."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hcep_core.linalg.vectors import batches, check_shape, unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.pursuit.solvers.exact import Exact
from hcep_core.pursuit.solvers.hierarchical_omp import HierarchicalOMP, Hypothesis
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS, check_method, untrained_methods
from hcep_core.runtime.errors import is_out_of_memory

_Solver = TypeVar("_Solver", bound=Solver)


class Pursuit(Problem):
    """Hierarchical Concept Embedding and Pursuit (HCEP), ready to solve. Each solver is prepared when first used."""

    def solve(
        self,
        embeddings: np.ndarray,
        method: str = DEFAULT_METHOD,
        beam: int | None = None,
        max_steps: int | None = None,
        tolerance: float = 0.0,
    ) -> Codes:
        """The codes of embeddings (n, d), in batches that halve if the device runs out of memory."""
        while True:
            try:
                return self._solve(embeddings, self.solver(method), Limits(beam, max_steps, tolerance))
            except RuntimeError as error:
                if not (is_out_of_memory(error) and self.backend.halve_batches()):
                    raise

    def leaf_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """(n, leaves): the softmax of `exact`'s path scores, which serves every method."""
        embeddings = check_shape(embeddings, self.width)
        paths = self._prepared(Exact).paths
        probabilities = np.empty((len(embeddings), len(self.tree.leaves)))
        for rows in batches(len(embeddings), self._batch_size):
            scores = paths.leaf_scores(unit_rows(embeddings[rows], rows.start)).astype(np.float64)
            best = scores.max(1, keepdims=True)
            weights = np.exp((scores - best) / self.fit.temperature.at(best))
            probabilities[rows] = weights / weights.sum(1, keepdims=True)
        return probabilities

    def trace(self, x: np.ndarray, beam: int) -> list[list[Hypothesis]]:
        """Hierarchical OMP's search for one unit embedding (d,): each step's hypotheses, best first."""
        return self._prepared(HierarchicalOMP).search.trace(x, beam)

    def solver(self, method: str) -> Solver:
        return self._prepared(SOLVERS[check_method(method, untrained_methods())])

    def __reduce__(self) -> tuple[type["Pursuit"], tuple[object, ...]]:
        """A pickle leaves the prepared solvers out."""
        return Pursuit, (self.tree, self.fit, self.backend)

    @cached_property
    def _solvers(self) -> dict[type[Solver], Any]:
        return {}

    def _prepared(self, kind: type[_Solver]) -> _Solver:
        if kind not in self._solvers:
            self._solvers[kind] = kind(self)
        return self._solvers[kind]

    @property
    def _batch_size(self) -> int:
        return self.backend.batch_size(max(len(self.tree), self.width))

    def _solve(self, embeddings: np.ndarray, solver: Solver, limits: Limits) -> Codes:
        embeddings = check_shape(embeddings, self.width)
        if not len(embeddings):
            return Codes.along(self.tree, np.zeros(0, np.int64))
        # Filled in place, as joining the batches at the end would hold every code twice.
        whole: dict[str, np.ndarray] = {}
        for rows in batches(len(embeddings), self._batch_size):
            codes = solver.solve(unit_rows(embeddings[rows], rows.start), limits)
            for name, part in vars(codes).items():
                if part is None:
                    continue
                if name not in whole:
                    whole[name] = np.empty((len(embeddings), *part.shape[1:]), part.dtype)
                whole[name][rows] = part
        return Codes(**whole)
