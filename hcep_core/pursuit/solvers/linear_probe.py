"""Logistic regression on the embeddings. Its path is the one to the class that it names.

It is in PyTorch, as scikit-learn's cannot use a GPU. That is imported late, so that listing the solvers stays quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.linear import Linear
from hcep_core.pursuit.solvers.base import Limits, Problem, TrainedSolver, TrainingSet

if TYPE_CHECKING:
    from torch import Tensor

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
_DEFAULT_PENALTY = 0.1


class LinearProbe(TrainedSolver):
    is_sparse_code = False

    @staticmethod
    def train(problem: Problem, training: TrainingSet) -> Linear:
        n_classes = len(problem.tree.leaves)
        return fit_probe(training.embeddings, training.targets, training.validation, n_classes, problem.backend.device)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        return Codes.along(self.tree, self.tree.leaves[self.weights(x).argmax(1)])


class _Probe(NamedTuple):
    weights: Tensor
    bias: Tensor


def fit_probe(x: np.ndarray, y: np.ndarray, held_out: np.ndarray, n_classes: int, device: str = "cpu") -> Linear:
    """Multinomial logistic regression. Its L2 penalty is chosen on the ``held_out`` rows; then all rows train it."""
    import torch

    inputs = torch.tensor(x, dtype=torch.float32, device=device)
    targets = torch.tensor(y, device=device)
    centre = inputs.mean(0)
    basis = _principal_axes(inputs - centre)
    features = (inputs - centre) @ basis
    start = _Probe(features.new_zeros(features.shape[1], n_classes), features.new_zeros(n_classes))
    penalty = _DEFAULT_PENALTY
    if held_out.any():
        penalty, start = _choose_penalty(features, targets, torch.tensor(held_out, device=device), start)
    weights, bias = _descend(features, targets, penalty, start)
    return Linear((basis @ weights).cpu().numpy(), (bias - centre @ basis @ weights).cpu().numpy())


def _principal_axes(centred: Tensor) -> Tensor:
    """(d, axes), scaled to a total variance of one.

    A rotation leaves the L2 penalty as it is, and lets each axis be scaled so that L-BFGS converges quickly.
    """
    import torch

    _, spread, axes = torch.linalg.svd(centred.cpu(), full_matrices=False)
    deviation = (spread.square().sum() / len(centred)).sqrt().clamp_min(1e-6)
    return (axes.T / deviation).to(centred.device)


def _choose_penalty(features: Tensor, targets: Tensor, held_out: Tensor, start: _Probe) -> tuple[float, _Probe]:
    """The penalty of best held-out accuracy, then least log loss, and its probe. Each fit starts from the last."""
    from torch.nn.functional import cross_entropy

    chosen = (_DEFAULT_PENALTY, start)
    best_merit = (-1.0, 0.0)
    probe = start
    for penalty in _PENALTIES:
        probe = _descend(features[~held_out], targets[~held_out], penalty, probe)
        logits = features[held_out] @ probe.weights + probe.bias
        accuracy = (logits.argmax(1) == targets[held_out]).float().mean().item()
        merit = (accuracy, -cross_entropy(logits, targets[held_out]).item())
        if merit > best_merit:
            best_merit = merit
            chosen = (penalty, probe)
    return chosen


def _descend(features: Tensor, targets: Tensor, penalty: float, start: _Probe) -> _Probe:
    """L-BFGS on summed cross-entropy + penalty / 2 * |weights|^2, with each axis scaled by its curvature."""
    import torch
    from torch.nn.functional import cross_entropy

    n_classes = len(start.bias)
    scale = (features.square().sum(0) * 0.1 / n_classes + penalty).rsqrt()[:, None]
    free = (start.weights / scale).requires_grad_()
    bias = start.bias.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([free, bias], max_iter=40, history_size=8, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = cross_entropy(features @ (free * scale) + bias, targets, reduction="sum")
        value = value + penalty / 2 * (free * scale).square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return _Probe((free * scale).detach(), bias.detach())
