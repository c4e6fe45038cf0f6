"""What concept networks share.

Each works in two halves. ``encode`` does all that interventions cannot change, and ``decide`` the rest, so that a
toggle repeats only the second. Tensors are laid out (concepts, n, ...), and a level is one batched product.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.whitening import Matrix

NEAR_CERTAIN = 1e-6
"""The model never says exactly 0 or 1, which are kept for interventions."""


class Encoding(NamedTuple):
    logits: Tensor
    """(concepts, n)."""
    embeddings: list[Tensor]
    """For each level, (embeddings, n, size). The top level's positive ones come first, then its negative ones."""


class Decision(NamedTuple):
    class_logits: Tensor
    """(n, classes)."""
    probabilities: Tensor
    """(concepts, n)."""


class Shape(TypedDict):
    """With its tree, all that makes a network again."""

    width: int
    n_classes: int
    size: int
    capped: bool


def uniform(generator: torch.Generator, fan_in: int, *shape: int) -> nn.Parameter:
    """PyTorch's usual start for a linear layer, from a generator of the caller's own."""
    return nn.Parameter((2 * torch.rand(*shape, generator=generator) - 1) / fan_in**0.5)


def probabilities_of(logits: Tensor, overrides: Tensor | None) -> Tensor:
    """Probabilities, replaced wherever an override is not NaN."""
    own = logits.sigmoid().clamp(NEAR_CERTAIN, 1 - NEAR_CERTAIN)
    return own if overrides is None else torch.where(overrides.isnan(), own, overrides)


class ConceptNetwork(nn.Module, ABC):
    """``width`` is that of the image embeddings and ``size`` that of concept embeddings (m in the paper)."""

    kind: ClassVar[str]

    def __init__(
        self, tree: ConceptTree, width: int, n_classes: int, size: int = 16, capped: bool = False, seed: int = 0
    ) -> None:
        super().__init__()
        self.tree = tree
        self.size = size
        self.capped = capped
        self.n_top = tree.levels[0].stop
        self.shape = Shape(width=int(width), n_classes=int(n_classes), size=int(size), capped=bool(capped))
        generator = torch.Generator().manual_seed(seed)
        outputs, features = self._widths()
        self.entry = uniform(generator, width, width, outputs)
        self.entry_bias = uniform(generator, width, outputs)
        self.head = uniform(generator, features, features, n_classes)
        self.head_bias = uniform(generator, features, n_classes)
        self._build(generator)

    def _widths(self) -> tuple[int, int]:
        """Of the first layer's output and of the last layer's input."""
        return 2 * self.n_top * self.size, self.n_top * self.size

    def _build(self, generator: torch.Generator) -> None:
        """Make the parameters between the first layer and the last."""

    @abstractmethod
    def encode(self, x: Tensor) -> Encoding: ...

    @abstractmethod
    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        """``overrides`` is (concepts, n), with NaN where there are none."""

    @torch.no_grad()
    def absorb(self, centre: np.ndarray, matrix: Matrix) -> None:
        """Having been trained on ``(x - centre) @ matrix``, take x itself from now on."""
        self.entry.copy_(self.entry.new_tensor(matrix @ self.entry.detach().cpu().numpy()))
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
        above = self.tree.levels[depth - 1]
        level = self.tree.levels[depth]
        to_negative = np.where(self.tree.positive[level], 0, above.stop - above.start)
        return self.tree.parents[level] - above.start + to_negative
