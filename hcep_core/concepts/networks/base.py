"""Concept networks: Deep-HiCEM, which on a flat tree is a CEM; the two-level HiCEM; and the CBM.

Each works in two halves. ``encode`` does all that interventions cannot change, and ``decide`` the rest, so that a
toggle repeats only the second. Tensors are laid out (concepts, n, ...), and a level is one batched product.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hcep_core.concepts.tree import ConceptTree

State = tuple[Tensor, ...]
"""The concepts' logits (concepts, n), then whatever else ``decide`` needs, each with n as its second dimension."""
_NEAR_CERTAIN = 1e-6  # the model never says exactly 0 or 1, which are kept for interventions


def uniform(generator: torch.Generator, fan_in: int, *shape: int) -> nn.Parameter:
    """PyTorch's usual start for a linear layer, from a generator of the caller's own."""
    return nn.Parameter((2 * torch.rand(*shape, generator=generator) - 1) / fan_in**0.5)


def _override(probabilities: Tensor, overrides: Tensor | None) -> Tensor:
    return probabilities if overrides is None else torch.where(overrides.isnan(), probabilities, overrides)


def _chances(logits: Tensor) -> Tensor:
    return logits.sigmoid().clamp(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)


class ConceptNetwork(nn.Module, ABC):
    """``width`` is that of the image embeddings and ``size`` that of concept embeddings (m in the paper)."""

    kind: str

    def __init__(
        self, tree: ConceptTree, width: int, n_classes: int, size: int = 16, capped: bool = False, seed: int = 0
    ) -> None:
        super().__init__()
        self.tree, self.size, self.capped, self.n_top = tree, size, capped, tree.levels[0].stop
        self.settings = {"width": width, "n_classes": n_classes, "size": size, "capped": capped}
        generator = torch.Generator().manual_seed(seed)
        outputs, features = (self.n_top,) * 2 if self.kind == "cbm" else (2 * self.n_top * size, self.n_top * size)
        self.entry, self.entry_bias = uniform(generator, width, width, outputs), uniform(generator, width, outputs)
        self.head, self.head_bias = (
            uniform(generator, features, features, n_classes),
            uniform(generator, features, n_classes),
        )
        self._build(generator)

    def _build(self, generator: torch.Generator) -> None:
        """Make the parameters between the first layer and the last."""

    @abstractmethod
    def encode(self, x: Tensor) -> State: ...

    @abstractmethod
    def decide(self, state: State, overrides: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Class logits (n, classes) and concept probabilities (concepts, n). Overrides are NaN where there are none."""

    def absorb(self, centre: np.ndarray, matrix: np.ndarray) -> None:
        """Having been trained on ``(x - centre) @ matrix``, take x itself from now on."""
        with torch.no_grad():
            self.entry.copy_(self.entry.new_tensor(matrix) @ self.entry)
            self.entry_bias.sub_(self.entry.new_tensor(centre) @ self.entry)

    def _keep(self, name: str, array: np.ndarray) -> None:
        self.register_buffer(name, torch.tensor(array), persistent=False)

    def _top_embeddings(self, x: Tensor) -> Tensor:
        """(2 * top concepts, n, size): all the positive embeddings, then all the negative ones."""
        hidden = leaky_relu(torch.addmm(self.entry_bias, x, self.entry))
        return hidden.view(len(x), 2 * self.n_top, self.size).transpose(0, 1).contiguous()

    def _classify(self, mixed: Tensor) -> Tensor:
        return torch.addmm(self.head_bias, mixed.transpose(0, 1).flatten(1), self.head)

    def _slots(self, depth: int) -> np.ndarray:
        """For each concept of a level, the row of the level above's embeddings that it grows from."""
        above, level = self.tree.levels[depth - 1], self.tree.levels[depth]
        return self.tree.parents[level] - above.start + (above.stop - above.start) * ~self.tree.positive[level]


class DeepHiCEM(ConceptNetwork):
    """Section 4. When ``capped``, no sub-concept is likelier than its parent allows."""

    kind = "deep-hicem"

    def _build(self, generator: torch.Generator) -> None:
        m = self.size
        self.scorer, self.scorer_bias = uniform(generator, 2 * m, 2, m, 1), uniform(generator, 2 * m, 1)
        self.generators, self.generator_biases = nn.ParameterList(), nn.ParameterList()
        self.compressors, self.compressor_biases = nn.ParameterList(), nn.ParameterList()
        for depth in range(1, len(self.tree.levels)):
            slots = self._slots(depth)
            filled, families, sizes = np.unique(slots, return_inverse=True, return_counts=True)
            for name, array in (("slots", slots), ("filled", filled), ("families", families)):
                self._keep(f"{name}{depth}", array)
            self.generators.append(uniform(generator, m, 2 * len(slots), m, m))
            self.generator_biases.append(uniform(generator, m, 2 * len(slots), 1, m))
            # A layer over concatenated children is a sum of one block for each child.
            self.compressors.append(uniform(generator, m * int(sizes.mean()), len(slots), m, m))
            self.compressor_biases.append(uniform(generator, m, len(filled), 1, m))

    def encode(self, x: Tensor) -> State:
        levels = [self._top_embeddings(x)]
        for depth, (weights, bias) in enumerate(zip(self.generators, self.generator_biases, strict=True), 1):
            sources = levels[-1].index_select(0, self.get_buffer(f"slots{depth}").repeat(2))
            levels.append(leaky_relu(torch.baddbmm(bias, sources, weights)))
        logits = [(level.view(2, -1, self.size) @ self.scorer).sum(0).view(-1, len(x)) for level in levels]
        return torch.cat(logits) + self.scorer_bias, *levels

    def decide(self, state: State, overrides: Tensor | None = None) -> tuple[Tensor, Tensor]:
        chances = _override(_chances(state[0]), overrides)
        by_level = [chances[level] for level in self.tree.levels]
        for depth in range(1, len(by_level) if self.capped else 0):
            room = torch.cat([by_level[depth - 1], 1 - by_level[depth - 1]]).index_select(
                0, self.get_buffer(f"slots{depth}")
            )
            by_level[depth] = torch.minimum(by_level[depth], room)
        embeddings = state[-1]
        for depth in reversed(range(len(by_level))):
            positive, negative = embeddings.chunk(2)
            mixed = torch.lerp(negative, positive, by_level[depth][..., None])
            if depth:
                bias = self.compressor_biases[depth - 1].expand(-1, mixed.shape[1], -1)
                summed = bias.index_add(0, self.get_buffer(f"families{depth}"), mixed @ self.compressors[depth - 1])
                embeddings = state[depth].index_copy(0, self.get_buffer(f"filled{depth}"), leaky_relu(summed))
        return self._classify(mixed), torch.cat(by_level)


class HiCEM(ConceptNetwork):
    """Two levels. A child has one embedding, a parent's probability comes from its children's, and siblings exclude."""

    kind = "hicem"

    def _build(self, generator: torch.Generator) -> None:
        m = self.size
        slots = self._slots(1) if len(self.tree.levels) > 1 else np.zeros(0, np.int64)
        self._keep("slots", slots)
        self._keep("childless", ~np.isin(np.arange(2 * self.n_top), slots)[:, None])
        self.scorer, self.scorer_bias = uniform(generator, m, m), uniform(generator, m, 1)
        self.generators, self.generator_bias = (
            uniform(generator, m, len(slots), m, m),
            uniform(generator, m, len(slots), 1, m),
        )

    def _total(self, values: Tensor) -> Tensor:
        return values.new_zeros(2 * self.n_top, *values.shape[1:]).index_add(0, self.get_buffer("slots"), values)

    def _largest(self, values: Tensor) -> Tensor:
        """For each child, the largest value among it and its siblings."""
        slots = self.get_buffer("slots")
        tops = values.new_zeros(2 * self.n_top, values.shape[1])
        return tops.scatter_reduce(0, slots[:, None].expand_as(values), values, "amax")[slots]

    def encode(self, x: Tensor) -> State:
        top = self._top_embeddings(x)
        children = leaky_relu(torch.baddbmm(self.generator_bias, top[self.get_buffer("slots")], self.generators))
        logits = children @ self.scorer + self.scorer_bias
        chances = logits.sigmoid()
        weights = (200 * (chances - self._largest(chances.detach()))).clamp_min(-60).exp()
        soft_maximum = self._total(weights * chances) / self._total(weights).clamp_min(1)
        own = (top @ self.scorer + self.scorer_bias).sigmoid()
        positive, negative = torch.where(self.get_buffer("childless"), own, soft_maximum).chunk(2)
        return torch.cat([torch.logit((positive + 1 - negative) / 2, _NEAR_CERTAIN), logits]), top, children

    def decide(self, state: State, overrides: Tensor | None = None) -> tuple[Tensor, Tensor]:
        chances = _override(_chances(state[0]), overrides)
        parents, children = chances[: self.n_top], chances[self.n_top :]
        ranks = (children == 1) * torch.arange(1.0, len(children) + 1, device=children.device)[:, None]
        last = self._largest(ranks)
        children = torch.where(last > 0, (ranks == last).float(), children)
        grown = self._total(children[..., None] * state[2])
        positive, negative = torch.where(self.get_buffer("childless")[..., None], state[1], grown).chunk(2)
        return self._classify(torch.lerp(negative, positive, parents[..., None])), torch.cat([parents, children])


class CBM(ConceptNetwork):
    """The class is predicted from the provided concepts' probabilities alone."""

    kind = "cbm"

    def encode(self, x: Tensor) -> State:
        return (torch.addmm(self.entry_bias, x, self.entry).T,)

    def decide(self, state: State, overrides: Tensor | None = None) -> tuple[Tensor, Tensor]:
        chances = _override(_chances(state[0]), overrides)
        return self._classify(chances[..., None]), chances


NETWORKS: dict[str, type[ConceptNetwork]] = {"deep-hicem": DeepHiCEM, "hicem": HiCEM, "cbm": CBM}
