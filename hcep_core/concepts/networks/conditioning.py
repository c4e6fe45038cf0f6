"""Bayes' rule for corrections, over the concept labels of some training images of each class.

An image is taken to have the labels of one of these examples. Corrections make those that agree with them likelier,
which moves both the class and the concepts that go with the corrected ones.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hcep_core.concepts.tree import ConceptTree

_LIKENESS = 0.3
"""How far the model's own view of the concepts chooses among the examples of a class."""
_TRUST = 8.0
_UNSEEN = 0.02  # the chance of a label that none of the likely examples has
_LEAST_EXPONENT = -25  # smaller weights can be subnormal, which slows a CPU tenfold


class Evidence(NamedTuple):
    """What corrections add to the logits."""

    classes: Tensor
    """(n, classes)."""
    concepts: Tensor
    """(concepts, n)."""


class Conditioning(nn.Module):
    labels: Tensor
    """(classes, examples, concepts)."""
    unused: Tensor
    """(concepts,) booleans: those that are kept from the task head."""
    trust: Tensor
    """The log odds for the examples that agree with a correction, where the model was sure of the opposite."""

    def __init__(self, n_classes: int, n_examples: int, n_concepts: int) -> None:
        super().__init__()
        self.register_buffer("labels", torch.zeros(n_classes, n_examples, n_concepts))
        self.register_buffer("unused", torch.zeros(n_concepts, dtype=torch.bool))
        self.register_buffer("trust", torch.tensor(_TRUST))

    def heeded(self, overrides: Tensor, tree: ConceptTree) -> Tensor:
        """The overrides (concepts, n), less those of unused concepts and of the discovered ones that they imply."""
        own = overrides[self.unused]
        states = torch.stack([own == 0, own == 1], dim=1).flatten(0, 1).float()
        implies = ~np.isnan(tree.implications[self.unused.cpu().numpy()]) & tree.discovered
        implied = states.new_tensor(implies).flatten(0, 1).T @ states > 0
        return torch.where(implied | self.unused[:, None], torch.nan, overrides)

    def rule_out(self, class_logits: Tensor, overrides: Tensor, tree: ConceptTree) -> Tensor:
        """The logits (n, classes), with the classes that contradict most corrections put below the best of the others.

        Only provided concepts that follow from the class count, such as groups of classes. A model that is sure enough
        would otherwise go on saying "banana" when it is told that there is no fruit.
        """
        of_class = self.labels[:, 0]
        follows = (self.labels == of_class[:, None]).all(dim=(0, 1)) & ~self.unused.new_tensor(tree.discovered)
        absent, present = (((overrides == state) & follows[:, None]).float() for state in (0, 1))
        contradictions = (of_class @ absent + (1 - of_class) @ present).T
        is_out = contradictions > contradictions.amin(1, keepdim=True)
        ceiling = class_logits.masked_fill(is_out, -torch.inf).amax(1, keepdim=True) - self.trust
        return torch.where(is_out, class_logits.minimum(ceiling), class_logits)

    def forward(self, class_logits: Tensor, probabilities: Tensor, overrides: Tensor) -> Evidence:
        """From the model's own classes (n, classes) and concepts p (concepts, n), and the corrections a.

        Within its class, an example with labels l has the prior weight softmax(likeness * logit(p) . l). Its likelihood
        is exp(trust * (a - p) . l) over the corrected concepts, so what the model already believes is no news.
        """
        labels = self.labels.flatten(0, 1)

        def agreement(values: Tensor) -> Tensor:
            return (values.T @ labels.T).unflatten(1, self.labels.shape[:2])

        def concept_logits(within_class: Tensor) -> Tensor:
            joint = (within_class + class_logits[..., None]).flatten(1).log_softmax(1)
            expected = joint.clamp_min(_LEAST_EXPONENT).exp() @ labels
            return torch.logit(_UNSEEN + (1 - 2 * _UNSEEN) * expected).T

        prior = agreement(_LIKENESS * torch.logit(probabilities, 0.01)).log_softmax(2)
        surprise = torch.where(overrides.isnan(), 0, overrides.nan_to_num() - probabilities)
        posterior = prior + agreement(self.trust * surprise)
        return Evidence(posterior.logsumexp(2) - prior.logsumexp(2), concept_logits(posterior) - concept_logits(prior))
