"""Linear maps trained as in Appendix D.2, and the paper's head on codes. PyTorch loads only when one is trained.

The gradients are written out, on fixed batches. With autograd in ``runtime.training.optimise``, a head takes 1.7 to 4
times as long and `cbm` 1.5 times, and these are most of an evaluation's time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hcep_core.linalg.vectors import batches

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray
    from torch import Tensor

SATURATED = 20.0
"""Logits are floored this far down, because denormal numbers are slow."""
_BATCH = 4096
_MOST_HEAD_WORK = 1e9  # rows x classes x epochs
_FEWEST_HEAD_STEPS = 200


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray | csr_array) -> np.ndarray:
        return x @ self.weights + self.bias


def _with_ones(x: np.ndarray | csr_array, device: str) -> Tensor | csr_array:
    """(n, d + 1), whose last column is for the bias. Sparse rows stay so on the CPU, where zeros cost time."""
    import torch
    from scipy.sparse import hstack

    ones = np.ones((x.shape[0], 1), np.float32)
    if isinstance(x, np.ndarray):
        return torch.tensor(np.hstack([x, ones]), dtype=torch.float32, device=device)
    if device == "cpu":
        return hstack([x, ones], format="csr")
    return _with_ones(x.toarray(), device)


def fit_linear(
    x: np.ndarray | csr_array,
    wanted: np.ndarray,
    n_outputs: int,
    error: Callable[[Tensor, Tensor], Tensor],
    decay: float,
    epochs: int,
    device: str,
) -> Linear:
    """From x (n, d), by AdamW at 0.1. ``error(logits, wanted)`` is the loss's gradient in the logits of some rows."""
    import torch

    from hcep_core.runtime.training import Random

    weights = torch.zeros(x.shape[1] + 1, n_outputs, dtype=torch.float32, device=device)
    optimiser = torch.optim.AdamW([weights], lr=0.1, weight_decay=decay, fused=True)
    order = Random(0).permutation(len(wanted)).numpy()
    parts = []
    for batch in batches(len(order), _BATCH):
        rows = order[batch]
        parts.append((_with_ones(x[rows], device), torch.tensor(wanted[rows], device=device)))

    def product(left: Tensor | sparray, right: Tensor) -> Tensor:
        return left @ right if isinstance(left, torch.Tensor) else torch.from_numpy(left @ right.numpy())

    for _ in range(epochs):
        for part, target in parts:
            weights.grad = product(part.T, error(product(part, weights), target)).div_(len(target))
            optimiser.step()
    found = weights.cpu().numpy()
    return Linear(found[:-1], found[-1])


def fit_head(codes: csr_array, y: np.ndarray, n_classes: int, epochs: int, device: str = "cpu") -> Linear:
    """The paper's classifier on codes (n, nodes). A large set has many steps an epoch, so it gets fewer epochs."""
    affordable = int(_MOST_HEAD_WORK / (len(y) * n_classes))
    needed = math.ceil(_FEWEST_HEAD_STEPS / math.ceil(len(y) / _BATCH))
    epochs = min(epochs, max(affordable, needed))
    return fit_linear(codes, y.astype(np.int64), n_classes, _softmax_error, decay=1e-4, epochs=epochs, device=device)


def _softmax_error(logits: Tensor, classes: Tensor) -> Tensor:
    """The gradient of cross-entropy: the softmax, less one at the true class."""
    weights = logits.sub_(logits.amax(1, keepdim=True)).clamp_min_(-SATURATED).exp_()
    probabilities = weights.div_(weights.sum(1, keepdim=True))
    return probabilities.scatter_add_(1, classes[:, None], probabilities.new_full((len(classes), 1), -1))
