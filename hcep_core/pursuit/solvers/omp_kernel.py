"""Flat OMP's steps for one embedding at a time, compiled. Its rows stay in the cache, as a batch's do not.

On the ImageNet tree the batched code takes 2.6 times as long, which would put `omp` behind SPAMS on a CPU.
"""

import numba
import numpy as np

_FAST = {"reassoc", "contract"}


@numba.njit(cache=True, nogil=True, fastmath=_FAST)
def _strongest(correlations: np.ndarray) -> int:
    """As integers without their sign bit, floats keep their order, and the search can use vector instructions."""
    bits = correlations.view(np.int32)
    most = np.int32(0)
    for atom in range(len(bits)):
        most = max(most, np.int32(bits[atom] & 0x7FFFFFFF))
    first = np.int32(len(bits))
    for atom in range(len(bits)):
        first = min(first, np.int32(atom) if np.int32(bits[atom] & 0x7FFFFFFF) == most else np.int32(len(bits)))
    return int(first)


@numba.njit(cache=True, nogil=True, fastmath=_FAST)
def pursue(all_correlations: np.ndarray, gram: np.ndarray, n_atoms: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """As ``FlatSolver._pursue``, for float32 correlations (n, atoms), which are overwritten."""
    n, size = all_correlations.shape
    chosen = np.zeros((n, n_atoms), np.int64)
    weights = np.zeros((n, n_atoms), np.float32)
    basis = np.empty((n_atoms, size), np.float32)
    inverse = np.empty((n_atoms, n_atoms), np.float32)
    for image in range(n):
        correlations = all_correlations[image]
        floor = noise * abs(correlations[_strongest(correlations)])
        for step in range(n_atoms):
            best = _strongest(correlations)
            row = basis[step]
            own = gram[best]
            for atom in range(size):
                row[atom] = own[atom]
            inverse[step] = 0
            inverse[step, step] = 1
            for earlier in range(step):
                link = basis[earlier, best]
                other = basis[earlier]
                for atom in range(size):
                    row[atom] -= link * other[atom]
                for column in range(earlier + 1):
                    inverse[step, column] -= link * inverse[earlier, column]
            if row[best] <= noise or abs(correlations[best]) <= floor:
                break
            scale = np.float32(1 / np.sqrt(row[best]))
            projection = correlations[best] * scale
            for atom in range(size):
                row[atom] *= scale
                correlations[atom] -= projection * row[atom]
            for column in range(step + 1):
                inverse[step, column] *= scale
                weights[image, column] += projection * inverse[step, column]
            chosen[image, step] = best
    return chosen, weights
