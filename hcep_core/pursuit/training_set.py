"""Labelled embeddings to train on."""

from dataclasses import dataclass

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.sampling import shuffled_ranks


@dataclass(frozen=True)
class Training:
    """Embeddings (n, d), their positions in ``tree.classes`` or -1 where not for training, and the validation rows."""

    embeddings: np.ndarray
    targets: np.ndarray
    validation: np.ndarray

    def few(self, shots: int, seed: int = 0) -> "Training":
        """At most ``shots`` rows a class, of which every fourth is for validation."""
        if shots < 1:
            raise HcepError("The number of images a class must be at least 1.")
        rows, ranks = shuffled_by_class(self.targets, seed)
        kept = ranks < shots
        return Training(self.embeddings[rows[kept]], self.targets[rows[kept]], ranks[kept] % 4 == 1)


def shuffled_by_class(targets: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a target, class by class and shuffled within each, and each one's place in its class."""
    rows = np.flatnonzero(targets >= 0)
    ranks = shuffled_ranks(targets[rows], seed)
    order = np.lexsort((ranks, targets[rows]))
    return rows[order], ranks[order]
