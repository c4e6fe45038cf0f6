"""Flat OMP over the whole dictionary (Algorithm 5), batched."""

from typing import Any

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.pursuit.arrays import Array, Backend, batches
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.solvers.base import Limits, Problem, Solver

_LARGEST_GRAM = 6000


class FlatSolver:
    """Updates correlations through the Gram matrix and never forms a residual."""

    def __init__(self, dictionary: Dictionary, backend: Backend | None = None, dtype: Any = np.float32) -> None:
        self.tree, self.backend, self._dtype = dictionary.tree, backend or Backend(), dtype
        norms = np.linalg.norm(dictionary.atoms, axis=1)
        # Two siblings' atoms are exact negatives. One stands for both, and the sign of its coefficient says which.
        self._twins = np.full(len(self.tree), -1)
        parents, starts, sizes = np.unique(self.tree.parents, return_index=True, return_counts=True)
        firsts = starts[(sizes == 2) & (parents >= 0)]
        firsts = firsts[np.abs(dictionary.atoms[firsts] + dictionary.atoms[firsts + 1]).max(1, initial=0) < 1e-12]
        self._twins[firsts] = firsts + 1
        self._nodes = np.setdiff1d(np.arange(len(self.tree)), firsts + 1)
        self._norms = np.where(norms > 1e-12, norms, np.inf)[self._nodes]
        unit = dictionary.atoms[self._nodes] / self._norms[:, None]
        self._unit = self.backend.put(unit, dtype)
        self._gram = self.backend.put(unit @ unit.T, dtype) if len(unit) <= _LARGEST_GRAM else None
        leaves = dictionary.prototypes[self.tree.leaves]
        self._leaves, self._half_norms = (
            self.backend.put(leaves, dtype),
            self.backend.put((leaves**2).sum(1) / 2, dtype),
        )

    def solve(self, x: np.ndarray, n_atoms: int) -> Codes:
        """The answer is the leaf whose prototype is nearest to the reconstruction."""
        if n_atoms < 1:
            raise HcepError("The number of atoms must be at least 1.")
        xp, get = self.backend.xp, self.backend.get
        n_atoms = min(n_atoms, *self._unit.shape)
        correlations = self.backend.put(x, self._dtype) @ self._unit.T
        size = self.backend.batch_size(n_atoms * len(self._nodes), at_least=32)
        parts = [self._pursue(correlations[rows], n_atoms) for rows in batches(len(x), size)]
        chosen, weights = (xp.concat(arrays) for arrays in zip(*parts, strict=True))
        rebuilt = (weights[:, None, :] @ self._unit[chosen])[:, 0]
        answers = self.tree.leaves[get(xp.argmax(rebuilt @ self._leaves.T - self._half_norms, axis=1))]
        nodes, coefficients = self._nodes[get(chosen)], get(weights) / self._norms[get(chosen)]
        flip = (coefficients < 0) & (self._twins[nodes] >= 0)
        nodes = np.where(coefficients == 0, -1, np.where(flip, self._twins[nodes], nodes))
        return Codes(nodes, np.where(flip, -coefficients, coefficients), answers)

    def _pursue(self, correlations: Array, n_atoms: int) -> tuple[Array, Array]:
        xp, n = self.backend.xp, len(correlations)
        like = {"dtype": correlations.dtype, "device": self.backend.device}
        rows, noise = xp.arange(n, device=self.backend.device), 30 * float(np.finfo(self._dtype).eps)
        basis = xp.empty((n, n_atoms, len(self._nodes)), **like)  # orthonormalised atoms, against every atom
        inverse, projections = xp.zeros((n, n_atoms, n_atoms), **like), xp.zeros((n, n_atoms), **like)
        chosen = xp.zeros((n, n_atoms), dtype=xp.int64, device=self.backend.device)
        floor = noise * xp.max(abs(correlations), axis=1)
        for step in range(n_atoms):
            chosen[:, step] = best = xp.argmax(abs(correlations), axis=1)
            row = self._unit[best] @ self._unit.T if self._gram is None else self._gram[best]
            inverse[:, step, step] = 1
            if step:
                links = basis[rows, :step, best][:, None, :]
                row -= (links @ basis[:, :step])[:, 0]
                inverse[:, step] -= (links @ inverse[:, :step])[:, 0]
            left, peak = row[rows, best], correlations[rows, best]
            scale = ((left > noise) & (abs(peak) > floor)) / xp.sqrt(xp.clip(left, noise, None))  # 0 once x is fitted
            xp.multiply(row, scale[:, None], out=basis[:, step])
            inverse[:, step] *= scale[:, None]
            projections[:, step] = peak * scale
            row *= (peak * scale * scale)[:, None]
            correlations -= row
        return chosen, (projections[:, None, :] @ inverse)[:, 0]


class OMP(Solver):
    """By default it takes as many atoms as the tree is deep."""

    gives_path = False

    def __init__(self, problem: Problem) -> None:
        self._flat = FlatSolver(problem.dictionary, problem.backend)
        self._depth = problem.tree.depth

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return self._flat.solve(x, self._depth if limits.max_steps is None else limits.max_steps)
