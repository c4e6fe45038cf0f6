"""Hierarchical orthogonal matching pursuit (OMP): a beam search down the tree (Algorithms 1 to 4), batched."""

from dataclasses import dataclass

import numpy as np

from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.runtime.devices import Array, Backend
from hcep_core.runtime.errors import HcepError


@dataclass(frozen=True)
class Hypothesis:
    """A path that the search considered at one step, named by its last node."""

    node: int
    residual: float
    kept: bool


class BeamSolver:
    """Residuals and correlations come from ``PathSolver``'s one product, so no least squares is solved per image."""

    def __init__(self, dictionary: Dictionary, backend: Backend | None = None) -> None:
        self.tree = dictionary.tree
        self._paths = PathSolver(dictionary, backend=backend)
        self.backend = self._paths.backend
        put = self.backend.put
        norms = np.maximum(np.linalg.norm(dictionary.atoms, axis=1), 1e-300)
        self._sines = put(self._paths.pivots / norms, self._paths.dtype)
        self._parents = put(self.tree.parents)
        self._is_leaf = put(self.tree.n_children == 0)
        _, starts, sizes = np.unique(self.tree.parents, return_index=True, return_counts=True)
        # Sets of siblings, gathered by their size: each is (parents, size).
        self._families = [put(starts[sizes == size, None] + np.arange(size)) for size in np.unique(sizes)]

    def solve(self, x: np.ndarray, beam: int, tolerance: float = 0.0, max_steps: int | None = None) -> Codes:
        """The best path that the search finds for each row of x (n, d)."""
        projections = self._paths.project(x)
        ends = self._search(x, projections, beam, tolerance, max_steps)
        answers = self.backend.get(ends)
        coefficients = self._paths.coefficients(projections, ends)
        found = answers[:, None] >= 0  # an input shorter than the tolerance keeps the null hypothesis
        return Codes(np.where(found, self.tree.paths[answers], -1), coefficients * found, answers)

    def trace(self, x: np.ndarray, beam: int) -> list[list[Hypothesis]]:
        """For one embedding (d,): each step's hypotheses, best first."""
        steps: list[list[Hypothesis]] = []
        self._search(x[None], self._paths.project(x[None]), beam, trace=steps)
        return steps

    def _shortlist(self, projections: Array, beam: int) -> Array:
        """(n, nodes) booleans: lines 7 and 8, each parent's ``beam`` children of highest absolute correlation."""
        xp = self.backend.xp
        listed = xp.ones(projections.shape, dtype=xp.bool, device=self.backend.device)
        for family in self._families:
            if family.shape[1] > beam:
                inner = projections[:, family] * self._sines[family]
                order = xp.argsort(-abs(inner) - self._paths.tie_break * inner, axis=2, stable=True)
                listed[:, family] = xp.argsort(order, axis=2, stable=True) < beam
        return listed

    def _search(
        self,
        x: np.ndarray,
        projections: Array,
        beam: int,
        tolerance: float = 0.0,
        max_steps: int | None = None,
        trace: list[list[Hypothesis]] | None = None,
    ) -> Array:
        """(n,): the node at which each row's best hypothesis ends. The first row's steps are added to ``trace``."""
        if beam < 1 or (max_steps is not None and max_steps < 1):
            raise HcepError("The beam and the step limit must each be at least 1.")
        xp = self.backend.xp
        device = self.backend.device
        n = len(x)
        energy = self.backend.put(np.einsum("nd,nd->n", x, x, dtype=np.float64), self._paths.dtype)
        scores = self._paths.score(projections).T
        listed = self._shortlist(projections.T, beam)
        rows = xp.arange(n, device=device)[:, None]
        # The last column stands for the root, which is node -1.
        in_beam = xp.zeros((n, len(self.tree) + 1), dtype=xp.bool, device=device)
        in_beam[:, -1] = True
        best = xp.full((n,), -1, device=device)
        kept = best[:, None]
        kept_scores = xp.full_like(energy[:, None], -xp.inf)
        running = energy >= tolerance**2
        for level in self.tree.levels[:max_steps]:
            extended = in_beam[:, self._parents[level]] & listed[:, level]
            if not xp.any(extended & running[:, None]):
                break
            numbers = xp.broadcast_to(xp.arange(level.start, level.stop, device=device), extended.shape)
            nodes = xp.concat([kept, numbers], axis=1)
            finished = xp.where(self._is_leaf[kept], kept_scores, -xp.inf)
            values = xp.concat([finished, xp.where(extended, scores[:, level], -xp.inf)], axis=1)
            order = xp.argsort(-values, axis=1, stable=True)
            kept = nodes[rows, order[:, :beam]]
            kept_scores = values[rows, order[:, :beam]]
            in_beam[rows, kept] = kept_scores > -xp.inf
            best = xp.where(running, kept[:, 0], best)
            if tolerance:
                running = running & (energy - kept_scores[:, 0] >= tolerance**2)
            if trace is not None:
                trace.append(_hypotheses(nodes[0, order[0]], energy[0] - values[0, order[0]], beam))
        return best


def _hypotheses(nodes: Array, squared_residuals: Array, beam: int) -> list[Hypothesis]:
    """From one step's candidates, best first. Those that the search did not reach have an infinite residual."""
    hypotheses = []
    for rank, (node, squared) in enumerate(zip(nodes.tolist(), squared_residuals.tolist(), strict=True)):
        if squared < np.inf:
            hypotheses.append(Hypothesis(node, residual=max(squared, 0) ** 0.5, kept=rank < beam))
    return hypotheses


class HierarchicalOMP(Solver):
    has_beam = True

    def __init__(self, problem: Problem) -> None:
        self.search = BeamSolver(problem.dictionary, problem.backend)
        self._default_beam = problem.default_beam

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        beam = self._default_beam if limits.beam is None else limits.beam
        return self.search.solve(x, beam, limits.tolerance, limits.max_steps)
