"""A fit and a tree together: every solver behind one call."""

from functools import cached_property
from typing import cast

import numpy as np

from hcep_core.linalg.vectors import batches, check_shape, unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.pursuit.solvers.exact import Exact, PathSolver
from hcep_core.pursuit.solvers.hierarchical_omp import HierarchicalOMP, Hypothesis
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS, check_method
from hcep_core.runtime.devices import is_out_of_memory


class Pursuit(Problem):
    """Solvers are prepared when first used."""

    @cached_property
    def _solvers(self) -> dict[str, Solver]:
        return {}

    def __reduce__(self) -> tuple[type["Pursuit"], tuple[object, ...]]:
        """A pickle leaves the solvers out, so that it outlives changes to them."""
        return Pursuit, (self.tree, self.fit, self.backend, self.training)

    def solver(self, method: str) -> Solver:
        if method not in self._solvers:
            self._solvers[method] = SOLVERS[check_method(method)](self)
        return self._solvers[method]

    @property
    def exact(self) -> PathSolver:
        """The default solver's kernel, from which every method's probabilities come."""
        return cast(Exact, self.solver(DEFAULT_METHOD)).paths

    def trace(self, x: np.ndarray, beam: int) -> list[list[Hypothesis]]:
        """Hierarchical OMP's search for one unit embedding (d,): each step's hypotheses, best first."""
        return cast(HierarchicalOMP, self.solver("hierarchical-omp")).search.trace(x, beam)

    def solve(
        self,
        embeddings: np.ndarray,
        method: str = DEFAULT_METHOD,
        beam: int | None = None,
        max_steps: int | None = None,
        tolerance: float = 0.0,
    ) -> Codes:
        """Codes of embeddings (n, d), a batch at a time. ``max_steps`` limits the two kinds of OMP."""
        while True:
            try:
                return self._solve(embeddings, self.solver(method), Limits(beam, max_steps, tolerance))
            except RuntimeError as error:
                if not (is_out_of_memory(error) and self.backend.halve_batches()):
                    raise

    def _solve(self, embeddings: np.ndarray, solver: Solver, limits: Limits) -> Codes:
        embeddings = check_shape(embeddings, self.width)
        if not len(embeddings):
            return Codes.along(self.tree, np.zeros(0, np.int64))
        # Filled in place, as joining the batches at the end would hold every code twice.
        whole: dict[str, np.ndarray] = {}
        for rows in self._batches(embeddings):
            codes = solver.solve(unit_rows(embeddings[rows], rows.start), limits)
            for name, part in vars(codes).items():
                if part is None:
                    continue
                if name not in whole:
                    whole[name] = np.empty((len(embeddings), *part.shape[1:]), part.dtype)
                whole[name][rows] = part
        return Codes(**whole)

    def leaf_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """(n, leaves): the softmax of `exact`'s path scores."""
        embeddings = check_shape(embeddings, self.width)
        probabilities = np.empty((len(embeddings), len(self.tree.leaves)))
        for rows in self._batches(embeddings):
            scores = self.exact.leaf_scores(unit_rows(embeddings[rows], rows.start)).astype(np.float64)
            best = scores.max(1, keepdims=True)
            weights = np.exp((scores - best) / self.fit.temperature.at(best))
            probabilities[rows] = weights / weights.sum(1, keepdims=True)
        return probabilities

    def energies(self, x: np.ndarray, nodes: list[int], whiten: bool) -> np.ndarray:
        """For a unit embedding (d,): the share of its energy that each atom explains beyond those before it."""
        if whiten and self.fit.whitening:
            x = self.fit.whitening(x)
        dictionary = self.whitened if whiten else self.dictionary
        basis, triangle = np.linalg.qr(dictionary.atoms[nodes].T)
        independent = np.abs(triangle.diagonal()) > 1e-9
        shares = np.where(independent, (x @ basis) ** 2, 0) / max(float(x @ x), 1e-12)
        return np.pad(shares, (0, len(nodes) - len(shares)))

    def resemblance(self, x: np.ndarray) -> np.ndarray:
        """For unit embeddings (n, d): the cosine with the nearest class."""
        return (x @ self.means.T / np.maximum(np.linalg.norm(self.means, axis=1), 1e-12)).max(1)

    def _batches(self, embeddings: np.ndarray) -> list[slice]:
        size = self.backend.batch_size(max(len(self.tree), self.width))
        return list(batches(len(embeddings), size))
