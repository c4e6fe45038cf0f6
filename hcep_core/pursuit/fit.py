"""What is learnt from data."""

from dataclasses import dataclass

import numpy as np

from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.shaping import Shaping
from hcep_core.pursuit.whitening import Whitening


@dataclass(frozen=True)
class Fit:
    """All that is learnt from data. It names classes and no groups, so it serves any tree over the same classes."""

    classes: list[str]
    means: np.ndarray
    """(classes, d): means of unit embeddings, or unit text embeddings."""
    ridge: float
    temperature: Temperature
    familiar: float
    """An image whose cosine with every class is below this resembles nothing in the tree."""
    prior: float = 1.0
    shrinkage: float = 1.0
    whitening: Whitening | None = None
    shaping: Shaping | None = None
    """None for text prototypes, and in what release 1.0.0 fitted."""

    def names_of(self, classes: list[str]) -> np.ndarray | None:
        """(classes, d): the text embeddings that it has, with zeros for a class that is new to it."""
        if self.shaping is None or self.shaping.names is None:
            return None
        known = dict(zip(self.classes, self.shaping.names, strict=True))
        return np.stack([known.get(label, np.zeros(self.means.shape[1], np.float32)) for label in classes])
