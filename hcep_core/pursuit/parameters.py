"""The parameters of hierarchical pursuit: class means, whitening, the shaping of prototypes and the temperature.

``fitting`` learns them, and ``solving`` uses them.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import to_unit
from hcep_core.linalg.whitening import Whitening
from hcep_core.pursuit.dictionary import Dictionary

_PARENT_WEIGHT = 0.5  # the most that did no harm under a random tree, on Grocery's and CIFAR-100's training images
_ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class Temperature:
    """The softmax temperature of path scores. It may vary with an image's best score, as the gaps between scores do.

    It is ``base`` for a best score of ``typical``. Its logarithm changes by ``slope`` for each unit more, to ``reach``.
    """

    base: float = 1.0
    slope: float = 0.0
    typical: float = 0.0
    reach: float = 0.0

    def at(self, best: Any, xp: Any = np) -> Any:
        return self.base * xp.exp(self.slope * xp.clip(best - self.typical, -self.reach, self.reach))


@dataclass(frozen=True)
class Shaping:
    """How a class with few images borrows from its parent and its name.

    With u the direction of its whitened mean and n its images, its prototype points along
    u + parent / 2n + name_weight * name / √n.
    """

    counts: np.ndarray
    """(classes,): n."""
    names: np.ndarray | None = None
    """(classes, d): text embeddings of their names, with a row of zeros where there is none."""
    name_weight: float = 0.0
    even: bool = True
    """All prototypes have length one. Otherwise each keeps its mean's, which noise makes longer for small classes."""

    def in_order(self, order: list[int]) -> Self:
        return replace(self, counts=self.counts[order], names=None if self.names is None else self.names[order])

    def dictionary(self, tree: Hierarchy, means: np.ndarray, whitening: Whitening) -> Dictionary:
        """The dictionary in whitened space, from the leaves' means (classes, d) in the tree's order."""
        points = whitening(means)
        directions = to_unit(points, _ROUNDING_ERROR)
        counts = self.counts[:, None]
        parents = tree.parents[tree.leaves]
        of_parents = np.where(parents[:, None] >= 0, Dictionary.from_leaves(tree, directions).prototypes[parents], 0)
        blend = directions + _PARENT_WEIGHT / counts * of_parents
        if self.names is not None and self.name_weight:
            names = to_unit(centred_names(self.names) @ whitening.matrix, _ROUNDING_ERROR)
            blend += self.name_weight / np.sqrt(counts) * names
        lengths = 1.0 if self.even else np.linalg.norm(points, axis=1, keepdims=True)
        return Dictionary.from_leaves(tree, lengths * to_unit(blend, _ROUNDING_ERROR))


@dataclass(frozen=True)
class Fit:
    """All that is learnt from data. It names classes and no groups, so it serves any tree over the same classes."""

    classes: list[str]
    means: np.ndarray
    """(classes, d): means of unit embeddings, or unit text embeddings."""
    ridge: float
    """How strongly `exact` pulls each coefficient towards ``prior``."""
    temperature: Temperature
    familiar: float
    """An image whose cosine with every class is below this resembles nothing in the tree."""
    prior: float = 1.0
    shrinkage: float = 1.0
    whitening: Whitening | None = None
    shaping: Shaping | None = None
    """If None, the prototypes are the whitened means themselves."""

    def names_of(self, classes: list[str]) -> np.ndarray | None:
        """(classes, d): the text embeddings of some classes' names, with zeros for a class that this fit lacks."""
        if self.shaping is None or self.shaping.names is None:
            return None
        known = dict(zip(self.classes, self.shaping.names, strict=True))
        return np.stack([known.get(label, np.zeros(self.means.shape[1], np.float32)) for label in classes])


def centred_names(names: np.ndarray) -> np.ndarray:
    """Text embeddings (classes, d) less their mean, which no image shares. Rows of zeros stay so."""
    is_named = names.any(1, keepdims=True)
    return np.where(is_named, names - names.sum(0) / max(is_named.sum(), 1), 0)
