"""The Deep-HiCEM's layers (section 4). On a flat tree it is a CEM."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hcep_core.concepts.networks.base import ConceptNetwork, Decision, Encoding, probabilities_of, uniform

_LARGEST_LOGIT = 13.8  # that of 1 - NEAR_CERTAIN


class DeepNetwork(ConceptNetwork):
    """When ``capped``, no sub-concept is likelier than its parent allows."""

    kind = "deep-hicem"

    def _build(self, generator: torch.Generator) -> None:
        m = self.size
        self.scorer = uniform(generator, 2 * m, 2, m, 1)
        self.scorer_bias = uniform(generator, 2 * m, 1)
        self.generators = nn.ParameterList()
        self.generator_biases = nn.ParameterList()
        self.compressors = nn.ParameterList()
        self.compressor_biases = nn.ParameterList()
        self._keep("kin", self.tree.families)
        self._keep("exclusive", self.tree.exclusive[:, None])
        for depth in range(1, len(self.tree.levels)):
            slots = self._slots(depth)
            filled, families, sizes = np.unique(slots, return_inverse=True, return_counts=True)
            self._keep(f"slots{depth}", slots)
            self._keep(f"filled{depth}", filled)
            self._keep(f"families{depth}", families)
            self.generators.append(uniform(generator, m, 2 * len(slots), m, m))
            self.generator_biases.append(uniform(generator, m, 2 * len(slots), 1, m))
            # A layer over concatenated children is a sum of one block for each child.
            self.compressors.append(uniform(generator, m * int(sizes.mean()), len(slots), m, m))
            self.compressor_biases.append(uniform(generator, m, len(filled), 1, m))

    def encode(self, x: Tensor) -> Encoding:
        levels = [self._top_embeddings(x)]
        for depth, (weights, bias) in enumerate(zip(self.generators, self.generator_biases, strict=True), 1):
            sources = levels[-1].index_select(0, self.get_buffer(f"slots{depth}").repeat(2))
            levels.append(leaky_relu(torch.baddbmm(bias, sources, weights)))
        logits = [(level.view(2, -1, self.size) @ self.scorer).sum(0).view(-1, len(x)) for level in levels]
        return Encoding(torch.cat(logits) + self.scorer_bias, levels)

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        probabilities = probabilities_of(encoding.logits, overrides)
        if self.tree.exclusive.any():
            probabilities = self._exclude(encoding.logits, probabilities, overrides)
        by_level = [probabilities[level] for level in self.tree.levels]
        if self.capped:
            by_level = self._cap(by_level)
        return Decision(self._classify(self._mix(encoding.embeddings, by_level)), torch.cat(by_level))

    def _exclude(self, logits: Tensor, probabilities: Tensor, overrides: Tensor | None) -> Tensor:
        """Condition each exclusive family on at most one member being present.

        Those that are not overridden share what the others leave: p = (1 - taken) * odds / (1 + their summed odds).
        """
        kin = self.get_buffer("kin")

        def family_total(values: Tensor) -> Tensor:
            return torch.zeros_like(values).index_add(0, kin, values).index_select(0, kin)

        free = torch.ones_like(logits, dtype=torch.bool) if overrides is None else overrides.isnan().expand_as(logits)
        odds = torch.where(free, logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp(), 0)
        left = (1 - family_total(torch.where(free, 0, probabilities))).clamp_min(0)
        return torch.where(free & self.get_buffer("exclusive"), left * odds / (1 + family_total(odds)), probabilities)

    def _cap(self, by_level: list[Tensor]) -> list[Tensor]:
        capped = [by_level[0]]
        for depth, probabilities in enumerate(by_level[1:], 1):
            room = torch.cat([capped[-1], 1 - capped[-1]]).index_select(0, self.get_buffer(f"slots{depth}"))
            capped.append(torch.minimum(probabilities, room))
        return capped

    def _mix(self, embeddings: list[Tensor], by_level: list[Tensor]) -> Tensor:
        """From the deepest level up, each family's mixed embeddings replace the one that they grew from."""
        current = embeddings[-1]
        for depth in reversed(range(len(by_level))):
            positive, negative = current.chunk(2)
            mixed = torch.lerp(negative, positive, by_level[depth][..., None])
            if depth:
                bias = self.compressor_biases[depth - 1].expand(-1, mixed.shape[1], -1)
                summed = bias.index_add(0, self.get_buffer(f"families{depth}"), mixed @ self.compressors[depth - 1])
                current = embeddings[depth - 1].index_copy(0, self.get_buffer(f"filled{depth}"), leaky_relu(summed))
        return mixed
