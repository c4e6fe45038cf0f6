"""The default solver, which fits every path at once.

Along a path with atoms D, minimise |x - D z|^2 + ridge * |z - prior|^2. With L L' = D'D + ridge * I, the minimum is
|x|^2 minus the sum over the path of (u^2 - ridge * prior^2), where u = inv(L) (D'x + ridge * prior). A node's row of
inv(L) depends only on its ancestors, so one matrix product gives every u and a sum down the tree scores every path.
"""

from dataclasses import dataclass

import numpy as np

from hcep_core.linalg.whitening import Whitening
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.parameters import Temperature
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.runtime.devices import Array, Backend

_DEPENDENT = 1e-11
_PRECISE_BELOW = 1e-3
_TIE_BREAKS = {np.float64: 1e-8, np.float32: 1e-5}
"""Two siblings' atoms are exact negatives, so without a ridge they tie. This lets the positive coefficient win."""


@dataclass(frozen=True)
class _Factors:
    """A row for each node."""

    directions: np.ndarray
    """(nodes, d): inv(L) D'."""
    offsets: np.ndarray
    """(nodes,): inv(L) (ridge * prior)."""
    inverse: np.ndarray
    """(nodes, depth): inv(L)."""
    pivots: np.ndarray
    """(nodes,): the diagonal of L."""


class PathSolver:
    """The `exact` solver. With a ``whitening``, the dictionary is in whitened space and inputs are not."""

    def __init__(
        self,
        dictionary: Dictionary,
        ridge: float = 0.0,
        prior: float = 1.0,
        temperature: Temperature | None = None,
        whitening: Whitening | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.tree = dictionary.tree
        self.backend = backend or Backend()
        self.temperature = temperature or Temperature()
        self.dtype = self.backend.precise if ridge < _PRECISE_BELOW else np.float32
        self.tie_break = _TIE_BREAKS[self.dtype] if ridge < _PRECISE_BELOW else 0.0

        factors = _factorise(dictionary, ridge, prior)
        self.pivots = factors.pivots
        directions = factors.directions
        shifts = np.zeros(len(self.tree))
        if whitening:
            directions = directions @ whitening.matrix.T
            shifts = -directions @ whitening.centre

        put = self.backend.put
        self._directions = put(directions, self.dtype)
        self._shifts = put(shifts[:, None], self.dtype)
        self._inverse = put(factors.inverse, self.dtype)
        self._offsets = put(factors.offsets[:, None], self.dtype)
        self._constants = put(factors.offsets[:, None] ** 2 - ridge * prior**2, self.dtype)
        self._parents = put(self.tree.parents)
        self._leaves = put(self.tree.leaves)
        self._paths = put(self.tree.paths)

    def project(self, x: np.ndarray) -> Array:
        """(nodes, n): u less its offset, which is kept apart because it dwarfs the rest under a large ridge."""
        projections = self._directions @ self.backend.put(x, self.dtype).T
        projections += self._shifts
        return projections

    def score(self, projections: Array) -> Array:
        """(nodes, n): how far the path that ends at each node lowers the objective from |x|^2."""
        scores = projections + 2 * self._offsets
        scores *= projections
        scores += self._constants
        if self.tie_break:
            scores += self.tie_break * projections * abs(projections)
        for level in self.tree.levels[1:]:
            scores[level] += scores[self._parents[level]]
        return scores

    def leaf_scores(self, x: np.ndarray) -> np.ndarray:
        """(n, leaves)."""
        return self.backend.get(self.score(self.project(x))[self._leaves]).T

    def coefficients(self, projections: Array, ends: Array) -> np.ndarray:
        """(n, depth): the best coefficients of the path to each row's end node."""
        nodes = self._paths[ends]
        rows = self.backend.xp.arange(len(ends), device=self.backend.device)[:, None]
        u = (projections[nodes, rows] + self._offsets[nodes, 0]) * (nodes >= 0)
        return self.backend.get((u[:, None, :] @ self._inverse[nodes])[:, 0])

    def solve(self, x: np.ndarray) -> Codes:
        """The best path to a leaf for each row of x (n, d), with its probability."""
        xp = self.backend.xp
        projections = self.project(x)
        scores = self.score(projections)[self._leaves]
        best = xp.max(scores, axis=0)
        scores -= best
        ends = self._leaves[xp.argmax(scores, axis=0)]
        scores *= 1 / self.temperature.at(best, xp)
        confidence = 1 / xp.sum(xp.exp(xp.clip(scores, -60.0, None)), axis=0)  # denormal numbers are slow
        answers = self.backend.get(ends)
        coefficients = self.coefficients(projections, ends)
        return Codes(self.tree.paths[answers], coefficients, answers, self.backend.get(confidence))


def _factorise(dictionary: Dictionary, ridge: float, prior: float) -> _Factors:
    """The Cholesky factorisation of every path, a level at a time."""
    tree = dictionary.tree
    atoms = dictionary.atoms
    directions = atoms.copy()
    offsets = np.full(len(tree), ridge * prior, float)
    inverse = np.zeros((len(tree), tree.depth))
    pivots = np.zeros(len(tree))
    negligible = _DEPENDENT * np.einsum("nd,nd->n", dictionary.prototypes, dictionary.prototypes)
    for column, level in enumerate(tree.levels):
        inverse[level, column] = 1
        left = np.einsum("nd,nd->n", atoms[level], atoms[level]) + ridge
        for ancestors in tree.paths[level, :column].T:
            above = directions[ancestors]
            link = np.einsum("nd,nd->n", above, atoms[level])
            left -= link**2
            directions[level] -= link[:, None] * above
            offsets[level] -= link * offsets[ancestors]
            inverse[level] -= link[:, None] * inverse[ancestors]
        pivots[level] = np.sqrt(np.where(left > negligible[level], left, 0))
        # An atom that its ancestors already span adds nothing, and keeps a coefficient of zero.
        scale = 1 / np.where(pivots[level] > 0, pivots[level], np.inf)
        directions[level] *= scale[:, None]
        offsets[level] *= scale
        inverse[level] *= scale[:, None]
    return _Factors(directions, offsets, inverse, pivots)


class Exact(Solver):
    """The default: every path is scored, in whitened space."""

    whitens = True

    def __init__(self, problem: Problem) -> None:
        fit = problem.fit
        self.paths = PathSolver(
            problem.whitened_dictionary, fit.ridge, fit.prior, fit.temperature, fit.whitening, problem.backend
        )

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return self.paths.solve(x)
