"""The hierarchical dictionary (equation 5), and sparse codes over it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import to_unit

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Dictionary:
    """``prototypes`` (nodes, d), and ``atoms`` (nodes, d): each prototype less its parent's."""

    def __init__(self, tree: Hierarchy, prototypes: np.ndarray) -> None:
        self.tree = tree
        self.prototypes = np.asarray(prototypes, np.float64)
        self.atoms = self.prototypes.copy()
        inner = slice(tree.levels[0].stop, None)
        self.atoms[inner] -= self.prototypes[tree.parents[inner]]

    @property
    def directions(self) -> np.ndarray:
        """(nodes, d): the prototypes at unit length."""
        return to_unit(self.prototypes)

    @classmethod
    def from_leaves(cls, tree: Hierarchy, vectors: np.ndarray) -> Dictionary:
        """From the leaves' prototypes (leaves, d), in the tree's order. A parent is the mean of its children."""
        prototypes = np.zeros((len(tree), vectors.shape[1]))
        prototypes[tree.leaves] = vectors
        for level in tree.levels[:0:-1]:
            parents, starts = np.unique(tree.parents[level], return_index=True)
            prototypes[parents] = np.add.reduceat(prototypes[level], starts) / tree.n_children[parents, None]
        return cls(tree, prototypes)


@dataclass(frozen=True)
class Codes:
    """Sparse codes of n embeddings. Rows are padded with node -1 and coefficient 0."""

    nodes: np.ndarray
    """(n, k): a path from the top down, or flat OMP's atoms in the order chosen."""
    coefficients: np.ndarray
    answers: np.ndarray
    """(n,): the node that the method answers with. It is a leaf, unless a search was cut short."""
    confidence: np.ndarray | None = None
    """(n,): the method's own, for evaluation and review. An explanation always shows ``exact``'s probabilities."""

    @classmethod
    def along(cls, tree: Hierarchy, ends: np.ndarray) -> Codes:
        """The paths to some nodes, with coefficients of one as in equation 6."""
        nodes = tree.paths[ends]
        return cls(nodes, (nodes >= 0).astype(np.float32), ends)

    def first(self, n_atoms: int | None) -> Codes:
        """Each code cut to its first atoms. The answers stay."""
        return replace(self, nodes=self.nodes[:, :n_atoms], coefficients=self.coefficients[:, :n_atoms])

    def dense(self, n_nodes: int) -> np.ndarray:
        """(n, nodes). Padding lands in a spare last column, which is dropped."""
        matrix = np.zeros((len(self.nodes), n_nodes + 1), np.float32)
        np.put_along_axis(matrix, self.nodes, self.coefficients, axis=1)
        return matrix[:, :-1]

    def sparse(self, n_nodes: int) -> csr_array:
        """(n, nodes), as ``dense``."""
        from scipy.sparse import csr_array

        used = self.nodes >= 0
        places = (np.nonzero(used)[0], self.nodes[used])
        return csr_array((self.coefficients[used], places), shape=(len(self.nodes), n_nodes), dtype=np.float32)
