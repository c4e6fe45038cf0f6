"""The trained rivals: a linear probe, the paper's concept bottleneck, and its linear head on codes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Codes

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
_BATCH, _SATURATED = 4096, 20.0


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias


def fit_probe(x: np.ndarray, y: np.ndarray, held_out: np.ndarray, n_classes: int, device: str = "cpu") -> Linear:
    """Multinomial logistic regression. Its L2 penalty is chosen on the ``held_out`` rows; then all rows train it."""
    inputs, targets = torch.tensor(x, dtype=torch.float32, device=device), torch.tensor(y, device=device)
    centre = inputs.mean(0)
    _, spread, axes = torch.linalg.svd((inputs - centre).cpu(), full_matrices=False)
    # A rotation leaves the L2 penalty as it is, and lets each axis be scaled so that L-BFGS converges quickly.
    basis = (axes.T / (spread.square().sum() / len(x)).sqrt().clamp_min(1e-6)).to(device)
    features = (inputs - centre) @ basis
    weights, bias = features.new_zeros(features.shape[1], n_classes), features.new_zeros(n_classes)

    def descend(rows: torch.Tensor, penalty: float, start: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        part, wanted = features[rows], targets[rows]
        scale = (part.square().sum(0) * 0.1 / n_classes + penalty).rsqrt()[:, None]
        free, offset = (start[0] / scale).requires_grad_(), start[1].clone().requires_grad_()
        optimiser = torch.optim.LBFGS([free, offset], max_iter=40, history_size=8, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            value = functional.cross_entropy(part @ (free * scale) + offset, wanted, reduction="sum")
            value = value + penalty / 2 * (free * scale).square().sum()
            value.backward()
            return value

        optimiser.step(loss)
        return (free * scale).detach(), offset.detach()

    checking, chosen, state = torch.tensor(held_out, device=device), 0.1, (weights, bias)
    if held_out.any():
        best, latest = (-1.0, 0.0), state
        for penalty in _PENALTIES:
            weights, bias = descend(~checking, penalty, latest)
            latest, logits = (weights, bias), features[checking] @ weights + bias
            accuracy = (logits.argmax(1) == targets[checking]).float().mean().item()
            if (merit := (accuracy, -functional.cross_entropy(logits, targets[checking]).item())) > best:
                best, chosen, state = merit, penalty, latest
    weights, bias = descend(torch.ones_like(checking), chosen, state)
    return Linear((basis @ weights).cpu().numpy(), (bias - centre @ basis @ weights).cpu().numpy())


def _descend(
    x: np.ndarray,
    wanted: np.ndarray,
    link: Callable[[torch.Tensor], torch.Tensor],
    decay: float,
    epochs: int,
    device: str,
) -> Linear:
    """Appendix D.2: AdamW at 0.1. Cross-entropy's gradient is ``link(logits) - wanted``."""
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


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    """Floored, here and in the bottleneck, because denormal numbers are slow."""
    weights = logits.sub_(logits.amax(1, keepdim=True)).clamp_min_(-_SATURATED).exp_()
    return weights.div_(weights.sum(1, keepdim=True))


def fit_head(codes: np.ndarray, y: np.ndarray, n_classes: int, epochs: int, device: str = "cpu") -> Linear:
    """The paper's classifier on dense codes (n, nodes)."""
    return _descend(codes, y[:, None] == np.arange(n_classes), _softmax, 1e-4, epochs, device)


def fit_bottleneck(tree: Hierarchy, x: np.ndarray, leaves: np.ndarray, device: str = "cpu") -> Linear:
    """The paper's CBM: one logistic unit for each node, on when the node is on the image's path."""
    on_path = Codes.along(tree, leaves).dense(len(tree))
    return _descend(x, on_path, lambda logits: logits.clamp_min_(-_SATURATED).sigmoid_(), 0.0, 500, device)


def bottleneck_codes(tree: Hierarchy, logits: np.ndarray, n_atoms: int | None = None) -> Codes:
    """The nodes that are on, strongest first, or the ``n_atoms`` strongest. The answer is the likeliest leaf."""
    count = n_atoms or max(int((logits > 0).sum(1).max()), 1)
    nodes = np.argsort(-logits, axis=1, kind="stable")[:, :count]
    strengths = np.take_along_axis(logits, nodes, axis=1)
    on = (strengths > 0) | bool(n_atoms)
    answers = tree.leaves[logits[:, tree.leaves].argmax(1)]
    return Codes(np.where(on, nodes, -1), on * (1 + np.tanh(strengths / 2)) / 2, answers)
