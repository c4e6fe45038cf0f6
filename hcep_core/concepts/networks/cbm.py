"""The concept bottleneck model."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from hcep_core.concepts.networks.base import ConceptNetwork, Decision, Encoding, probabilities_of, uniform

_HIDDEN = 128


class CBM(ConceptNetwork):
    """The class is predicted from the provided concepts' probabilities alone.

    Its head has two hidden layers, as in the authors' scripts, though their paper speaks of a single layer.
    """

    kind = "cbm"

    def _widths(self) -> tuple[int, int]:
        return self.n_top, _HIDDEN

    def _build(self, generator: torch.Generator) -> None:
        self.first = uniform(generator, self.n_top, self.n_top, _HIDDEN)
        self.first_bias = uniform(generator, self.n_top, _HIDDEN)
        self.second = uniform(generator, _HIDDEN, _HIDDEN, _HIDDEN)
        self.second_bias = uniform(generator, _HIDDEN, _HIDDEN)

    def encode(self, x: Tensor) -> Encoding:
        return Encoding(torch.addmm(self.entry_bias, x, self.entry).T, [])

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        probabilities = probabilities_of(encoding.logits, overrides)
        hidden = leaky_relu(torch.addmm(self.first_bias, probabilities.T, self.first))
        hidden = leaky_relu(torch.addmm(self.second_bias, hidden, self.second))
        return Decision(torch.addmm(self.head_bias, hidden, self.head), probabilities)
