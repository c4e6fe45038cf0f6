"""Flat orthogonal matching pursuit (OMP) over the whole dictionary (Algorithm 5), batched."""

from functools import cached_property
from typing import Any

import numpy as np

from hcep_core.linalg.vectors import batches
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver
from hcep_core.runtime.devices import Array, Backend
from hcep_core.runtime.errors import HcepError

_LARGEST_GRAM = 6000
_FEWEST_TO_COMPILE = 128


class FlatSolver:
    """Updates correlations through the Gram matrix and never forms a residual.

    scikit-learn's ``orthogonal_mp_gram`` takes 19 times as long on the ImageNet tree, and cannot use a GPU.
    """

    def __init__(self, dictionary: Dictionary, backend: Backend | None = None, dtype: Any = np.float32) -> None:
        self.tree = dictionary.tree
        self.backend = backend or Backend()
        self._dtype = dtype
        self._noise = 30 * float(np.finfo(dtype).eps)
        self._twins = _twins(dictionary)
        self._nodes = np.setdiff1d(np.arange(len(self.tree)), self._twins)
        norms = np.linalg.norm(dictionary.atoms, axis=1)
        self._norms = np.where(norms > 1e-12, norms, np.inf)[self._nodes]
        unit = dictionary.atoms[self._nodes] / self._norms[:, None]
        self._unit = self.backend.put(unit, dtype)
        self._gram = self.backend.put(unit @ unit.T, dtype) if len(unit) <= _LARGEST_GRAM else None
        leaves = dictionary.prototypes[self.tree.leaves]
        self._leaves = self.backend.put(leaves, dtype)
        self._half_norms = self.backend.put((leaves**2).sum(1) / 2, dtype)

    @cached_property
    def _to_leaves(self) -> np.ndarray:
        return self._unit @ self._leaves.T

    def solve(self, x: np.ndarray, n_atoms: int) -> Codes:
        """The answer is the leaf whose prototype is nearest to the reconstruction."""
        if n_atoms < 1:
            raise HcepError("The number of atoms must be at least 1.")
        xp = self.backend.xp
        n_atoms = min(n_atoms, *self._unit.shape)
        correlations = self.backend.put(x, self._dtype) @ self._unit.T
        if xp is np and self._gram is not None and self._dtype == np.float32 and len(x) >= _FEWEST_TO_COMPILE:
            from scipy.sparse import csr_array

            from hcep_core.pursuit.solvers.omp_kernel import pursue

            chosen, weights = pursue(correlations, self._gram, n_atoms, self._noise)
            starts = n_atoms * np.arange(len(x) + 1)
            scores = csr_array((weights.ravel(), chosen.ravel(), starts), correlations.shape) @ self._to_leaves
        else:
            size = self.backend.batch_size(n_atoms * len(self._nodes), at_least=32)
            parts = [self._pursue(correlations[rows], n_atoms) for rows in batches(len(x), size)]
            chosen, weights = (xp.concat(arrays) for arrays in zip(*parts, strict=True))
            scores = (weights[:, None, :] @ self._unit[chosen])[:, 0] @ self._leaves.T
        nearest = xp.argmax(scores - self._half_norms, axis=1)
        get = self.backend.get
        return self._codes(get(chosen), get(weights), self.tree.leaves[get(nearest)])

    def _codes(self, chosen: np.ndarray, weights: np.ndarray, answers: np.ndarray) -> Codes:
        """From weights on unit atoms to coefficients on nodes. A negative one goes to the twin, where there is one."""
        nodes = self._nodes[chosen]
        coefficients = weights / self._norms[chosen]
        flip = (coefficients < 0) & (self._twins[nodes] >= 0)
        nodes = np.where(flip, self._twins[nodes], nodes)
        nodes[coefficients == 0] = -1
        return Codes(nodes, np.where(flip, -coefficients, coefficients), answers)

    def _pursue(self, correlations: Array, n_atoms: int) -> tuple[Array, Array]:
        """The unit atoms chosen and their weights, each (n, n_atoms). ``correlations`` (n, atoms) is overwritten."""
        xp = self.backend.xp
        device = self.backend.device
        n = len(correlations)
        like = {"dtype": correlations.dtype, "device": device}
        rows = xp.arange(n, device=device)
        basis = xp.empty((n, n_atoms, len(self._nodes)), **like)  # orthonormalised atoms, against every atom
        inverse = xp.zeros((n, n_atoms, n_atoms), **like)
        projections = xp.zeros((n, n_atoms), **like)
        chosen = xp.zeros((n, n_atoms), dtype=xp.int64, device=device)
        noise = self._noise
        floor = noise * xp.max(abs(correlations), axis=1)
        for step in range(n_atoms):
            best = xp.argmax(abs(correlations), axis=1)
            chosen[:, step] = best
            row = self._unit[best] @ self._unit.T if self._gram is None else self._gram[best]
            inverse[:, step, step] = 1
            if step:
                links = basis[rows, :step, best][:, None, :]
                row -= (links @ basis[:, :step])[:, 0]
                inverse[:, step] -= (links @ inverse[:, :step])[:, 0]
            left = row[rows, best]
            peak = correlations[rows, best]
            useful = (left > noise) & (abs(peak) > floor)  # false once x is fitted
            scale = useful / xp.sqrt(xp.clip(left, noise, None))
            xp.multiply(row, scale[:, None], out=basis[:, step])
            inverse[:, step] *= scale[:, None]
            projections[:, step] = peak * scale
            row *= (peak * scale * scale)[:, None]
            correlations -= row
        return chosen, (projections[:, None, :] @ inverse)[:, 0]


def _twins(dictionary: Dictionary) -> np.ndarray:
    """(nodes,): for the first of two siblings whose atoms are exact negatives, the second; for other nodes, -1.

    The first stands for both, and the sign of its coefficient says which is meant.
    """
    parents, starts, sizes = np.unique(dictionary.tree.parents, return_index=True, return_counts=True)
    firsts = starts[(sizes == 2) & (parents >= 0)]
    opposite = np.abs(dictionary.atoms[firsts] + dictionary.atoms[firsts + 1]).max(1, initial=0) < 1e-12
    twins = np.full(len(dictionary.tree), -1)
    twins[firsts[opposite]] = firsts[opposite] + 1
    return twins


class OMP(Solver):
    """By default it takes as many atoms as the tree is deep."""

    gives_path = False

    def __init__(self, problem: Problem) -> None:
        self._flat = FlatSolver(problem.dictionary, problem.backend)
        self._depth = problem.tree.depth

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return self._flat.solve(x, self._depth if limits.max_steps is None else limits.max_steps)
