"""The two-level HiCEM."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from hcep_core.concepts.networks.base import NEAR_CERTAIN, ConceptNetwork, Decision, Encoding, probabilities_of, uniform

_SHARPNESS = 200
_LEAST_EXPONENT = -25  # smaller weights lead to subnormal gradients, which slow a CPU tenfold


class HiCEM(ConceptNetwork):
    """A child has one embedding, a parent's probability comes from its children's, and siblings exclude."""

    kind = "hicem"

    def _build(self, generator: torch.Generator) -> None:
        m = self.size
        slots = self._slots(1) if len(self.tree.levels) > 1 else np.zeros(0, np.int64)
        self._keep("slots", slots)
        self._keep("childless", ~np.isin(np.arange(2 * self.n_top), slots)[:, None])
        self.scorer = uniform(generator, m, m)
        self.scorer_bias = uniform(generator, m, 1)
        self.generators = uniform(generator, m, len(slots), m, m)
        self.generator_bias = uniform(generator, m, len(slots), 1, m)

    def _total(self, values: Tensor) -> Tensor:
        return values.new_zeros(2 * self.n_top, *values.shape[1:]).index_add(0, self.get_buffer("slots"), values)

    def _largest(self, values: Tensor) -> Tensor:
        """For each child, the largest value among it and its siblings."""
        slots = self.get_buffer("slots")
        tops = values.new_zeros(2 * self.n_top, values.shape[1])
        return tops.scatter_reduce(0, slots[:, None].expand_as(values), values, "amax")[slots]

    def encode(self, x: Tensor) -> Encoding:
        top = self._top_embeddings(x)
        children = leaky_relu(torch.baddbmm(self.generator_bias, top[self.get_buffer("slots")], self.generators))
        child_logits = children @ self.scorer + self.scorer_bias
        probabilities = child_logits.sigmoid()
        weights = (
            (_SHARPNESS * (probabilities - self._largest(probabilities.detach()))).clamp_min(_LEAST_EXPONENT).exp()
        )
        soft_maximum = self._total(weights * probabilities) / self._total(weights).clamp_min(1)
        own = (top @ self.scorer + self.scorer_bias).sigmoid()
        positive, negative = torch.where(self.get_buffer("childless"), own, soft_maximum).chunk(2)
        top_logits = torch.logit((positive + 1 - negative) / 2, NEAR_CERTAIN)
        return Encoding(torch.cat([top_logits, child_logits]), [top, children])

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        top, child_embeddings = encoding.embeddings
        probabilities = probabilities_of(encoding.logits, overrides)
        parents = probabilities[: self.n_top]
        children = self._silence_siblings(probabilities[self.n_top :])
        grown = self._total(children[..., None] * child_embeddings)
        positive, negative = torch.where(self.get_buffer("childless")[..., None], top, grown).chunk(2)
        mixed = torch.lerp(negative, positive, parents[..., None])
        return Decision(self._classify(mixed), torch.cat([parents, children]))

    def _silence_siblings(self, children: Tensor) -> Tensor:
        """In a family with some child set present, the last such child alone is."""
        numbers = torch.arange(1.0, len(children) + 1, device=children.device)[:, None]
        ranks = torch.where(children == 1, numbers, 0)
        last = self._largest(ranks)
        return torch.where(last > 0, (ranks == last).float(), children)
