"""Linear maps trained as in Appendix D.2, and the paper's head on codes. PyTorch loads only when one is trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

SATURATED = 20.0
"""Logits are floored this far down, because denormal numbers are slow."""
_BATCH = 4096


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias


def fit_linear(
    x: np.ndarray, wanted: np.ndarray, link: Callable[[Tensor], Tensor], decay: float, epochs: int, device: str
) -> Linear:
    """From x (n, d) to ``wanted`` (n, k), by AdamW at 0.1. Cross-entropy's gradient is ``link(logits) - wanted``."""
    import torch

    inputs = torch.tensor(np.pad(x, ((0, 0), (0, 1)), constant_values=1), dtype=torch.float32, device=device)
    targets = torch.tensor(wanted, dtype=torch.float32, device=device)
    weights = inputs.new_zeros(inputs.shape[1], targets.shape[1])
    optimiser = torch.optim.AdamW([weights], lr=0.1, weight_decay=decay, fused=True)
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0)).to(device)
    parts = [(inputs[rows], targets[rows]) for rows in order.split(_BATCH)]
    for _ in range(epochs):
        for part, target in parts:
            weights.grad = part.T @ link(part @ weights).sub_(target) / len(part)
            optimiser.step()
    found = weights.cpu().numpy()
    return Linear(found[:-1], found[-1])


def fit_head(codes: np.ndarray, y: np.ndarray, n_classes: int, epochs: int, device: str = "cpu") -> Linear:
    """The paper's classifier on dense codes (n, nodes)."""
    one_hot = y[:, None] == np.arange(n_classes)
    return fit_linear(codes, one_hot, _softmax, decay=1e-4, epochs=epochs, device=device)


def _softmax(logits: Tensor) -> Tensor:
    weights = logits.sub_(logits.amax(1, keepdim=True)).clamp_min_(-SATURATED).exp_()
    return weights.div_(weights.sum(1, keepdim=True))
