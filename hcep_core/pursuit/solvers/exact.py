"""Fitting every path at once.

Along a path with atoms D, minimise |x - D z|^2 + ridge * |z - prior|^2. With L L' = D'D + ridge * I, the minimum is
|x|^2 minus the sum over the path of (u^2 - ridge * prior^2), where u = inv(L) (D'x + ridge * prior). A node's row of
inv(L) depends only on its ancestors, so one matrix product gives every u and a sum down the tree scores every path.
"""

import numpy as np

from hcep_core.pursuit.arrays import Array, Backend
from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.pursuit.whitening import Whitening

_DEPENDENT = 1e-11
_PRECISE_BELOW = 1e-3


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
        self.tree, self.backend, self.temperature = dictionary.tree, backend or Backend(), temperature or Temperature()
        directions, offsets, inverse, self.pivots = _factorise(dictionary, ridge, prior)
        shifts = np.zeros(len(self.tree))
        if whitening:
            directions = directions @ whitening.matrix.T
            shifts = -directions @ whitening.centre
        self.dtype = self.backend.precise if ridge < _PRECISE_BELOW else np.float32
        # Two siblings' atoms are exact negatives, so without a ridge they tie. The positive coefficient wins.
        self.tie_break = 0.0 if ridge >= _PRECISE_BELOW else 1e-8 if self.dtype is np.float64 else 1e-5
        put = self.backend.put
        self._directions, self._inverse = put(directions, self.dtype), put(inverse, self.dtype)
        self._shifts, self._offsets = put(shifts[:, None], self.dtype), put(offsets[:, None], self.dtype)
        self._constants = put(offsets[:, None] ** 2 - ridge * prior**2, self.dtype)
        self._parents, self._leaves, self._paths = map(put, (self.tree.parents, self.tree.leaves, self.tree.paths))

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
        xp, nodes = self.backend.xp, self._paths[ends]
        rows = xp.arange(len(ends), device=self.backend.device)[:, None]
        u = (projections[nodes, rows] + self._offsets[nodes, 0]) * (nodes >= 0)
        return self.backend.get((u[:, None, :] @ self._inverse[nodes])[:, 0])

    def solve(self, x: np.ndarray) -> Codes:
        """The best path to a leaf for each row of x (n, d), with its probability."""
        xp, get = self.backend.xp, self.backend.get
        projections = self.project(x)
        scores = self.score(projections)[self._leaves]
        scores -= (best := xp.max(scores, axis=0))
        ends = self._leaves[xp.argmax(scores, axis=0)]
        scores *= 1 / self.temperature.at(best, xp)
        confidence = 1 / xp.sum(xp.exp(xp.clip(scores, -60.0, None)), axis=0)  # denormal numbers are slow
        return Codes(self.tree.paths[get(ends)], self.coefficients(projections, ends), get(ends), get(confidence))


def _factorise(dictionary: Dictionary, ridge: float, prior: float) -> tuple[np.ndarray, ...]:
    """Each node's row of inv(L) D', of inv(L) (ridge * prior) and of inv(L), and its diagonal entry of L."""
    tree, atoms = dictionary.tree, dictionary.atoms
    directions, offsets = atoms.copy(), np.full(len(tree), ridge * prior, float)
    inverse, pivots = np.zeros((len(tree), tree.depth)), np.zeros(len(tree))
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
    return directions, offsets, inverse, pivots


class Exact(Solver):
    """The default: every path is scored, in whitened space."""

    whitens = True

    def __init__(self, problem: Problem) -> None:
        fit = problem.fit
        self.paths = PathSolver(problem.whitened, fit.ridge, fit.prior, fit.temperature, fit.whitening, problem.backend)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return self.paths.solve(x)
