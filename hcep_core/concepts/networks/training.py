"""Training a concept network on classes and concept labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.loop import Run, optimise
from hcep_core.concepts.networks.base import NETWORKS, ConceptNetwork
from hcep_core.concepts.projections import within_class_whitening
from hcep_core.concepts.recipes import Recipe
from hcep_core.concepts.tree import ConceptTree

_SHRINKAGE = 0.3
_HEAVIEST = 20.0


def train_network(
    kind: str, tree: ConceptTree, labels: np.ndarray, data: ConceptData, recipe: Recipe, run: Run, stage: str
) -> ConceptNetwork:
    """``labels`` is (n, concepts), with NaN where unknown. Only the training and validation rows are read."""
    width, known = data.x.shape[1], data.x[data.train]
    centre, matrix = np.zeros(width, np.float32), np.eye(width, dtype=np.float32) * width**0.5
    if recipe.whiten:
        centre, matrix = known.mean(0), within_class_whitening(known, data.y[data.train], _SHRINKAGE)
    network = NETWORKS[kind](tree, width, data.n_classes, recipe.size, recipe.capped, run.seed).to(run.device)

    def tensors(rows: np.ndarray) -> tuple[Tensor, ...]:
        arrays = ((data.x[rows] - centre) @ matrix, data.y[rows].astype(np.int64), labels[rows])
        return tuple(torch.tensor(array, device=run.device) for array in arrays)

    (x, y, c), held_out, generator = tensors(data.train), tensors(data.val), run.generator()
    objective = _Objective(network, recipe, y, c, data.n_classes)

    def loss(rows: Tensor) -> Tensor:
        inputs = x[rows]
        if recipe.noise:
            inputs = inputs + recipe.noise * torch.randn(inputs.shape, generator=generator).to(run.device)
        return objective(inputs, y[rows], c[rows], generator, recipe.intervention_rate)

    def validate() -> float:
        return objective(held_out[0], held_out[1], held_out[2], run.generator(), 0.0).item()

    # A handful of validation images would stop training by chance.
    optimise(network, loss, len(x), recipe.schedule, run, stage, validate if len(data.val) >= 20 else None)
    network.absorb(centre, matrix)
    return network.requires_grad_(False)


class _Objective:
    """The task loss under RandInt, the weighted concept loss, and the task loss on misleading inputs."""

    def __init__(self, network: ConceptNetwork, recipe: Recipe, y: Tensor, labels: Tensor, n_classes: int) -> None:
        self._network, self._recipe = network, recipe
        self._class_weights = (len(y) / n_classes / y.bincount(minlength=n_classes).clamp_min(1)).clamp_max(_HEAVIEST)
        odds = ((labels == 0).sum(0) + 1) / ((labels == 1).sum(0) + 1)
        # Full balancing makes rare concepts fire too readily, which misleads the suggestions of what to check.
        self._concept_weights = odds.sqrt() if recipe.whiten else odds
        self._reach = torch.tensor(~np.isnan(network.tree.implications), device=y.device).float()

    def _reveal(self, labels: Tensor, chosen: Tensor) -> Tensor:
        """Overrides (concepts, n) holding the labels of the chosen concepts and of all that those imply."""
        absent, present = ((chosen & (labels == state)).float() @ self._reach[:, state] for state in (0, 1))
        return torch.where(absent + present > 0, labels, torch.nan).T

    def __call__(self, x: Tensor, y: Tensor, labels: Tensor, generator: torch.Generator, rate: float) -> Tensor:
        def draw(*shape: int) -> Tensor:
            return torch.rand(*shape, generator=generator).to(x.device)

        recipe, n = self._recipe, len(x)
        overrides = self._reveal(labels, draw(*labels.shape) < rate)
        if recipe.blend:
            others = x[torch.randperm(n, generator=generator).to(x.device)]
            x = torch.cat([x, torch.lerp(x, others, recipe.blend * draw(n, 1))])
            overrides = torch.cat([overrides, self._reveal(labels, draw(*labels.shape) < 0.5 + draw(n, 1) / 2)], dim=1)
        state = self._network.encode(x)
        logits = self._network.decide(state, overrides)[0]
        loss = cross_entropy(logits, y.repeat(len(x) // n), self._class_weights) * (len(x) // n)
        known = ~labels.isnan()
        misses = binary_cross_entropy_with_logits(
            state[0][:, :n].T, labels.nan_to_num(), known.float(), reduction="sum", pos_weight=self._concept_weights
        )
        return loss + recipe.concept_weight * misses / known.sum().clamp_min(1)
