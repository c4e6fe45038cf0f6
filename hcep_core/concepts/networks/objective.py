"""The loss that concept networks are trained on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.plans import Plan

_HEAVIEST = 20.0


class Batch(NamedTuple):
    x: Tensor
    y: Tensor
    labels: Tensor
    """(n, concepts), with NaN where unknown."""
    answers: Tensor
    """The same, as a corrector would give them."""


class Objective:
    """The task loss under RandInt, the weighted concept loss, and the task loss on misleading inputs."""

    def __init__(self, network: ConceptNetwork, plan: Plan, training: Batch) -> None:
        self._network = network
        self._plan = plan
        n_classes = network.shape["n_classes"]
        class_sizes = training.y.bincount(minlength=n_classes).clamp_min(1)
        self._class_weights = (len(training.y) / n_classes / class_sizes).clamp_max(_HEAVIEST)
        odds = ((training.labels == 0).sum(0) + 1) / ((training.labels == 1).sum(0) + 1)
        # Full balancing makes rare concepts fire too readily, which misleads the suggestions of what to check.
        self._concept_weights = odds.sqrt() if plan.whiten else odds
        self._provided = torch.tensor(np.flatnonzero(~network.tree.discovered), device=training.y.device)
        self._reach = torch.tensor(~np.isnan(network.tree.implications), device=training.y.device).float()

    def __call__(self, batch: Batch, generator: torch.Generator, intervention_rate: float) -> Tensor:
        chosen = _draw(generator, batch.x, *batch.labels.shape) < intervention_rate
        x = batch.x
        if self._plan.doubt:
            batch = batch._replace(answers=self._doubtful(batch, generator))
        overrides = self._reveal(batch.answers, chosen)
        if self._plan.blend:
            misleading, corrections = self._mislead(batch, generator)
            x = torch.cat([x, misleading])
            overrides = torch.cat([overrides, corrections], dim=1)

        encoding = self._network.encode(x)
        class_logits = self._network.decide(encoding, overrides).class_logits
        copies = len(x) // len(batch.x)
        task_loss = cross_entropy(class_logits, batch.y.repeat(copies), self._class_weights) * copies
        return task_loss + self._concept_loss(encoding.logits[:, : len(batch.x)].T, batch.labels)

    def _doubtful(self, batch: Batch, generator: torch.Generator) -> Tensor:
        """The answers, with those of some images swapped for those of another with the same provided concepts.

        A person's idea of a discovered concept never quite matches the labels that it was trained on.
        """
        count = len(batch.x)
        provided = batch.labels[:, self._provided].nan_to_num(-1)
        alike = torch.cdist(provided, provided) < 0.5
        others = (alike * _draw(generator, batch.x, count, count)).argmax(1)
        is_wrong = _draw(generator, batch.x, count, 1) < self._plan.doubt
        return torch.where(is_wrong, batch.answers[others], batch.answers)

    def _mislead(self, batch: Batch, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Each input blended with another, and overrides that correct half to all of its concepts."""
        count = len(batch.x)
        others = batch.x[torch.randperm(count, generator=generator, device=batch.x.device)]
        blended = torch.lerp(batch.x, others, self._plan.blend * _draw(generator, batch.x, count, 1))
        lots = _draw(generator, batch.x, *batch.labels.shape)
        shares = 0.5 + _draw(generator, batch.x, count, 1) / 2
        return blended, self._reveal(batch.answers, lots < shares)

    def _reveal(self, labels: Tensor, chosen: Tensor) -> Tensor:
        """Overrides (concepts, n) holding the labels of the chosen concepts and of all that those imply."""
        by_absent = (chosen & (labels == 0)).float() @ self._reach[:, 0]
        by_present = (chosen & (labels == 1)).float() @ self._reach[:, 1]
        return torch.where(by_absent + by_present > 0, labels, torch.nan).T

    def _concept_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        known = ~labels.isnan()
        misses = binary_cross_entropy_with_logits(
            logits, labels.nan_to_num(), known.float(), reduction="sum", pos_weight=self._concept_weights
        )
        return self._plan.concept_weight * misses / known.sum().clamp_min(1)


def _draw(generator: torch.Generator, like: Tensor, *shape: int) -> Tensor:
    return torch.rand(*shape, generator=generator, device=like.device)
