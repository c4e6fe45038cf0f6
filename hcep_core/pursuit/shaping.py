"""From whitened class means to the prototypes that `exact` uses, which borrow from each class's group and name."""

from dataclasses import dataclass

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.whitening import Whitening

_PULL = 0.5  # the most that did no harm under a random tree, on Grocery's and CIFAR-100's training images


@dataclass(frozen=True)
class Shaping:
    """With u a class's direction and n its images, its prototype points along u + parent / 2n + weight * name / √n."""

    counts: np.ndarray
    """(classes,): n."""
    names: np.ndarray | None = None
    """(classes, d): text embeddings of their names, with a row of zeros where there is none."""
    name_weight: float = 0.0
    even: bool = True
    """All prototypes have length one. Otherwise each keeps its mean's, which noise makes longer for small classes."""

    def in_order(self, order: list[int]) -> "Shaping":
        names = None if self.names is None else self.names[order]
        return Shaping(self.counts[order], names, self.name_weight, self.even)

    def dictionary(self, tree: Hierarchy, means: np.ndarray, whitening: Whitening) -> Dictionary:
        """From the leaves' means (classes, d), in the tree's order."""
        points = whitening(means)
        directions = _unit(points)
        counts = self.counts[:, None]
        blend = directions + _PULL / counts * _parents(tree, directions)
        if self.names is not None and self.name_weight:
            blend += self.name_weight / np.sqrt(counts) * _unit(_centred(self.names) @ whitening.matrix)
        lengths = 1.0 if self.even else np.linalg.norm(points, axis=1, keepdims=True)
        return Dictionary.from_leaves(tree, lengths * _unit(blend))


def named_share(means: np.ndarray, names: np.ndarray) -> float:
    """The share of classes that are nearer to their own name than to any other, beyond chance."""
    nearest = ((means - means.mean(0)) @ _centred(names).T).argmax(1)
    return max(float((nearest == np.arange(len(means))).mean()) - 1 / len(means), 0.0)


def _parents(tree: Hierarchy, directions: np.ndarray) -> np.ndarray:
    """(classes, d): each leaf's parent's prototype, or zero at the top."""
    parents = tree.parents[tree.leaves]
    return np.where(parents[:, None] >= 0, Dictionary.from_leaves(tree, directions).prototypes[parents], 0)


def _centred(names: np.ndarray) -> np.ndarray:
    """Less what all text shares, which no image has. Rows of zeros stay so."""
    is_named = names.any(1, keepdims=True)
    return np.where(is_named, names - names.sum(0) / max(is_named.sum(), 1), 0)


def _unit(rows: np.ndarray) -> np.ndarray:
    """A row that is only rounding error has no direction, and becomes zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-6, lengths, np.inf)
