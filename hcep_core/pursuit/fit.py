"""What is learnt from data."""

from dataclasses import dataclass

import numpy as np

from hcep_core.pursuit.calibration import Temperature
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
