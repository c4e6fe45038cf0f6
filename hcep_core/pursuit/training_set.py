"""Labelled embeddings to train on."""

from dataclasses import dataclass

import numpy as np

from hcep_core.errors import HcepError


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
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(self.targets >= 0))
        rows = rows[np.argsort(self.targets[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.searchsorted(self.targets[rows], self.targets[rows])
        rows, ranks = rows[ranks < shots], ranks[ranks < shots]
        return Training(self.embeddings[rows], self.targets[rows], ranks % 4 == 1)
