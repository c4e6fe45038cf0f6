"""Sparse activations."""

from typing import NamedTuple

from torch import Tensor

DEAD_AFTER = 5
"""Batches without firing."""


class Active(NamedTuple):
    """The active (example, latent) pairs of one level. Latent l's children are l * size to (l + 1) * size - 1."""

    examples: Tensor
    latents: Tensor
    values: Tensor
