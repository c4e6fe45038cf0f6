"""Embeddings laid out in a plane."""

import warnings
from dataclasses import dataclass

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy

FEWEST_FOR_UMAP = 30


@dataclass(frozen=True)
class Map:
    """Places (·, 2) of some images and of every node. A group is drawn at the mean of its children."""

    method: str
    rows: np.ndarray
    images: np.ndarray
    nodes: np.ndarray

    def neighbour_agreement(self, tree: Hierarchy, level: int) -> tuple[float, float]:
        """How often a class's nearest class on the map shares its group at a level; and the same when shuffled."""
        places = self.nodes[tree.leaves]
        groups = tree.at_level(tree.leaves, level)
        sample = np.arange(0, len(places), len(places) // 1000 + 1)
        nearest = np.array([np.argpartition(((places - places[n]) ** 2).sum(1), 1)[1] for n in sample])
        shuffled = np.random.default_rng(0).permutation(groups)
        return float((groups[sample] == groups[nearest]).mean()), float((shuffled[sample] == shuffled[nearest]).mean())


def umap_plane(points: np.ndarray) -> np.ndarray:
    """(n, 2). UMAP is slow to start and unsafe on threads."""
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        return np.nan_to_num(UMAP(metric="cosine", min_dist=0.3, init="pca", random_state=0).fit_transform(points))
