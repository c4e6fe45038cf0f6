"""Possible sub-concepts, from an autoencoder's latents."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.autoencoders.active import Active

LEAST_IMAGES = 10


@dataclass(frozen=True)
class Candidates:
    """Possible sub-concepts of one side of one concept, as labels (candidates, images)."""

    labels: np.ndarray
    runs: np.ndarray
    """Which autoencoder found each."""
    parents: np.ndarray
    """The candidate that gates each in its HiSAE, or -1."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def join(cls, runs: list[np.ndarray]) -> "Candidates":
        numbers = np.repeat(np.arange(len(runs)), [len(labels) for labels in runs])
        return cls(np.concatenate(runs), numbers, np.full(len(numbers), -1))


class Firing(NamedTuple):
    latents: np.ndarray
    strengths: np.ndarray
    """(latents, images)."""


def firing_of(active: Active, n_images: int) -> Firing:
    """The latents of one level that fire on enough images."""
    examples, latents, values = (tensor.detach().cpu().numpy() for tensor in active)
    kept = np.flatnonzero(np.bincount(latents) >= LEAST_IMAGES // 2)
    used = np.isin(latents, kept)
    strengths = np.zeros((len(kept), n_images), np.float32)
    strengths[np.searchsorted(kept, latents[used]), examples[used]] = values[used]
    return Firing(kept, strengths)
