"""The two nearest-prototype baselines."""

import numpy as np

from hcep_core.pursuit.arrays import Backend
from hcep_core.pursuit.dictionary import Codes, Dictionary


class NeighbourSolver:
    """Nearness is the cosine with a node's prototype."""

    def __init__(self, dictionary: Dictionary, backend: Backend | None = None) -> None:
        self.tree, self.backend = dictionary.tree, backend or Backend()
        norms = np.maximum(np.linalg.norm(dictionary.prototypes, axis=1, keepdims=True), 1e-300)
        self._unit = self.backend.put(dictionary.prototypes / norms, np.float32)
        self._parents, self._leaves = self.backend.put(self.tree.parents), self.backend.put(self.tree.leaves)

    def nearest(self, x: np.ndarray) -> Codes:
        """The path to the nearest leaf."""
        cosines = self.backend.put(x, np.float32) @ self._unit[self._leaves].T
        return Codes.along(self.tree, self.tree.leaves[self.backend.get(self.backend.xp.argmax(cosines, axis=1))])

    def descend(self, x: np.ndarray) -> Codes:
        """Hierarchical NN: from the root, step to the nearest child until a leaf."""
        xp = self.backend.xp
        cosines = self.backend.put(x, np.float32) @ self._unit.T
        current = xp.full((len(x),), -1, device=self.backend.device)
        for level in self.tree.levels:
            is_child = self._parents[level] == current[:, None]
            best = level.start + xp.argmax(xp.where(is_child, cosines[:, level], -xp.inf), axis=1)
            current = xp.where(xp.any(is_child, axis=1), best, current)
        return Codes.along(self.tree, self.backend.get(current))
