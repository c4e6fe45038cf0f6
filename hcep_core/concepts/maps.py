"""Concepts' maps, learnt from the stored patches of a workspace's own images.

A direction among whole embeddings misses small things, which the backbone's pooling hardly keeps.
"""

import numpy as np

from hcep_core.concepts.exemplars import Exemplars, added_by_each
from hcep_core.linalg.whitening import whitening_of
from hcep_core.patches.codes import PatchCodes
from hcep_core.patches.heatmaps import heat_of, median_and_spread

_SAMPLE = 3000
_FEWEST_OTHERS = 50
_SHRINKAGE = 0.02


class PatchSpace:
    """What every cut of the concepts needs of the codes."""

    def __init__(self, codes: PatchCodes) -> None:
        self.rows = codes.rows
        self.means = codes.mean_points()
        places = np.random.default_rng(0).integers(codes.codes.shape[:3], size=(_SAMPLE, 3))
        self.sample = codes.book.points(codes.codes[tuple(places.T)])
        self.sample_rows = codes.rows[places[:, 0]]
        whitening = whitening_of(np.cov(self.sample.T), _SHRINKAGE)
        self.precision = whitening @ whitening.T


class ConceptMaps:
    """Each concept's linear discriminant among patches, in deviations of the patches of images without it.

    With ``whole_path`` a concept's ancestors count too: the whole red apple, not what makes it redder than others.
    """

    def __init__(self, space: PatchSpace, exemplars: Exemplars, whole_path: bool) -> None:
        tree = exemplars.tree
        _, among_exemplars, among_codes = np.intersect1d(exemplars.rows, space.rows, return_indices=True)
        own = exemplars.members[:, among_exemplars]
        added = added_by_each(space.means[among_codes], own.T)
        self._directions = (tree.along_paths(added) if whole_path else added) @ space.precision
        self._levels = np.full(len(tree), np.inf)
        self._spreads = np.ones(len(tree))
        for concept, scores in enumerate(self._directions @ space.sample.T):
            others = scores[np.isin(space.sample_rows, space.rows[among_codes][~own[concept]])]
            if len(others) >= _FEWEST_OTHERS:
                self._levels[concept], self._spreads[concept] = median_and_spread(others)

    def heat(self, points: np.ndarray, concepts: list[int]) -> np.ndarray:
        """(concepts, rows, columns) for an image's points (rows, columns, m). Empty for what every image has."""
        scores = (points @ self._directions[concepts].T - self._levels[concepts]) / self._spreads[concepts]
        return heat_of(np.moveaxis(scores, -1, 0))
