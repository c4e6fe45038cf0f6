"""The concept bottleneck model."""

import torch
from torch import Tensor

from hcep_core.concepts.networks.base import ConceptNetwork, Decision, Encoding, chances_of


class CBM(ConceptNetwork):
    """The class is predicted from the provided concepts' probabilities alone."""

    kind = "cbm"

    def _widths(self) -> tuple[int, int]:
        return self.n_top, self.n_top

    def encode(self, x: Tensor) -> Encoding:
        return Encoding(torch.addmm(self.entry_bias, x, self.entry).T, [])

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        chances = chances_of(encoding.logits, overrides)
        return Decision(self._classify(chances[..., None]), chances)
