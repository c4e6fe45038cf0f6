"""The layers of the concept embedding model (CEM), and of its hierarchical forms, the HiCEM and the Deep-HiCEM.

Each works in two halves. ``encode`` does all that interventions cannot change, and ``decide`` the rest, so that a
toggle repeats only the second. Tensors are laid out (concepts, n, ...), and a level is one batched product.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hcep_core.concepts.networks.conditioning import Conditioning
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.whitening import Matrix
from hcep_core.runtime.training import Random

_NEAR_CERTAIN = 1e-6
"""The model never says exactly 0 or 1, which are kept for interventions."""
_LARGEST_LOGIT = 13.8  # that of 1 - _NEAR_CERTAIN
_SHARPNESS = 200
_LEAST_EXPONENT = -25  # smaller weights lead to subnormal gradients, which slow a CPU tenfold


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
    """The arguments that, with its tree, make a network again."""

    width: int
    n_classes: int
    size: int
    capped: bool
    n_examples: NotRequired[int]
    """Of each class, for a Deep-HiCEM that conditions on corrections."""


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
        random = Random(seed)
        outputs, features = self._widths()
        self.entry = uniform(random, width, width, outputs)
        self.entry_bias = uniform(random, width, outputs)
        self.head = uniform(random, features, features, n_classes)
        self.head_bias = uniform(random, features, n_classes)
        self._build(random)

    @property
    def unused(self) -> list[int]:
        """The concepts that are kept from the task head."""
        return []

    def _widths(self) -> tuple[int, int]:
        """Of the first layer's output and of the last layer's input."""
        return 2 * self.n_top * self.size, self.n_top * self.size

    def _build(self, random: Random) -> None:
        """Make the parameters between the first layer and the last."""

    @abstractmethod
    def encode(self, x: Tensor) -> Encoding: ...

    @abstractmethod
    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        """``overrides`` is (concepts, n), with NaN where there are none."""

    @torch.no_grad()
    def absorb(self, centre: np.ndarray, matrix: Matrix) -> None:
        """Fold ``(x - centre) @ matrix``, the inputs of training, into the first layer, which then takes x itself."""
        self.entry.copy_(self.entry.new_tensor(matrix @ self.entry.detach().cpu().numpy()))
        self.entry_bias.sub_(self.entry.new_tensor(centre) @ self.entry)

    def _add_buffer(self, name: str, array: np.ndarray) -> None:
        self.register_buffer(name, torch.tensor(array), persistent=False)

    def _top_embeddings(self, x: Tensor) -> Tensor:
        """(2 * top concepts, n, size): all the positive embeddings, then all the negative ones."""
        hidden = leaky_relu(torch.addmm(self.entry_bias, x, self.entry))
        return hidden.view(len(x), 2 * self.n_top, self.size).transpose(0, 1).contiguous()

    def _classify(self, mixed: Tensor) -> Tensor:
        return torch.addmm(self.head_bias, mixed.transpose(0, 1).flatten(1), self.head)

    def _slots(self, depth: int) -> np.ndarray:
        """For each concept of a level, the row of the level above's embeddings that it is made from."""
        above = self.tree.levels[depth - 1]
        level = self.tree.levels[depth]
        to_negative = np.where(self.tree.positive[level], 0, above.stop - above.start)
        return self.tree.parents[level] - above.start + to_negative


class DeepNetwork(ConceptNetwork):
    """The Deep-HiCEM (section 4), which on a flat tree is a CEM.

    When ``capped``, no sub-concept is likelier than its parent allows. With ``n_examples``, overrides also count as
    evidence about the other concepts and the class.
    """

    kind = "deep-hicem"

    def __init__(
        self,
        tree: ConceptTree,
        width: int,
        n_classes: int,
        size: int = 16,
        capped: bool = False,
        seed: int = 0,
        n_examples: int = 0,
    ) -> None:
        super().__init__(tree, width, n_classes, size, capped, seed)
        self.conditioning = Conditioning(n_classes, n_examples, len(tree)) if n_examples else None
        if n_examples:
            self.shape["n_examples"] = n_examples

    @property
    def unused(self) -> list[int]:
        return self.conditioning.unused.nonzero().flatten().tolist() if self.conditioning else []

    def _build(self, random: Random) -> None:
        m = self.size
        self.scorer = uniform(random, 2 * m, 2, m, 1)
        self.scorer_bias = uniform(random, 2 * m, 1)
        self.generators = nn.ParameterList()
        self.generator_biases = nn.ParameterList()
        self.compressors = nn.ParameterList()
        self.compressor_biases = nn.ParameterList()
        self._add_buffer("family_of", self.tree.families)
        self._add_buffer("exclusive", self.tree.exclusive[:, None])
        for depth in range(1, len(self.tree.levels)):
            slots = self._slots(depth)
            filled, families, sizes = np.unique(slots, return_inverse=True, return_counts=True)
            self._add_buffer(f"slots{depth}", slots)
            self._add_buffer(f"filled{depth}", filled)
            self._add_buffer(f"families{depth}", families)
            self.generators.append(uniform(random, m, 2 * len(slots), m, m))
            self.generator_biases.append(uniform(random, m, 2 * len(slots), 1, m))
            # A layer over concatenated children is a sum of one block for each child.
            self.compressors.append(uniform(random, m * int(sizes.mean()), len(slots), m, m))
            self.compressor_biases.append(uniform(random, m, len(filled), 1, m))

    def encode(self, x: Tensor) -> Encoding:
        levels = [self._top_embeddings(x)]
        for depth, (weights, bias) in enumerate(zip(self.generators, self.generator_biases, strict=True), 1):
            sources = levels[-1].index_select(0, self.get_buffer(f"slots{depth}").repeat(2))
            levels.append(leaky_relu(torch.baddbmm(bias, sources, weights)))
        logits = [(level.view(2, -1, self.size) @ self.scorer).sum(0).view(-1, len(x)) for level in levels]
        return Encoding(torch.cat(logits) + self.scorer_bias, levels)

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        if self.conditioning is None or overrides is None or overrides.isnan().all():
            return self._through_head(encoding, overrides)
        unaided = self._through_head(encoding, None)
        heeded = self.conditioning.heeded(overrides, self.tree)
        evidence = self.conditioning(*unaided, heeded)
        logits = encoding.logits + evidence.concepts
        head = self._through_head(Encoding(logits, encoding.embeddings), heeded)
        # The head and Bayes' rule each estimate the corrected class. Their mean is harmed less often than either.
        class_logits = (head.class_logits + unaided.class_logits + evidence.classes) / 2
        class_logits = self.conditioning.rule_out(class_logits, heeded, self.tree)
        return Decision(class_logits, torch.cat(self._probabilities(logits, overrides)))

    def _through_head(self, encoding: Encoding, overrides: Tensor | None) -> Decision:
        by_level = self._probabilities(encoding.logits, overrides)
        return Decision(self._classify(self._mix(encoding.embeddings, by_level)), torch.cat(by_level))

    def _probabilities(self, logits: Tensor, overrides: Tensor | None) -> list[Tensor]:
        """For each level, (concepts, n)."""
        probabilities = probabilities_of(logits, overrides)
        if self.tree.exclusive.any():
            probabilities = self._exclude(logits, probabilities, overrides)
        by_level = [probabilities[level] for level in self.tree.levels]
        return self._cap(by_level) if self.capped else by_level

    def _exclude(self, logits: Tensor, probabilities: Tensor, overrides: Tensor | None) -> Tensor:
        """Condition each exclusive family on at most one member being present.

        Those that are not overridden share what the others leave: p = (1 - taken) * odds / (1 + their summed odds).
        """
        family_of = self.get_buffer("family_of")

        def family_total(values: Tensor) -> Tensor:
            return torch.zeros_like(values).index_add(0, family_of, values).index_select(0, family_of)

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
        """From the deepest level up, each family's mixed embeddings replace the one that they were made from."""
        current = embeddings[-1]
        for depth in reversed(range(len(by_level))):
            positive, negative = current.chunk(2)
            mixed = torch.lerp(negative, positive, by_level[depth][..., None])
            if depth:
                bias = self.compressor_biases[depth - 1].expand(-1, mixed.shape[1], -1)
                summed = bias.index_add(0, self.get_buffer(f"families{depth}"), mixed @ self.compressors[depth - 1])
                current = embeddings[depth - 1].index_copy(0, self.get_buffer(f"filled{depth}"), leaky_relu(summed))
        return mixed


class HiCEM(ConceptNetwork):
    """The two-level HiCEM.

    A child has one embedding, a parent's probability comes from its children's, and siblings exclude each other.
    """

    kind = "hicem"

    def _build(self, random: Random) -> None:
        m = self.size
        slots = self._slots(1) if len(self.tree.levels) > 1 else np.zeros(0, np.int64)
        self._add_buffer("slots", slots)
        self._add_buffer("childless", ~np.isin(np.arange(2 * self.n_top), slots)[:, None])
        self.scorer = uniform(random, m, m)
        self.scorer_bias = uniform(random, m, 1)
        self.generators = uniform(random, m, len(slots), m, m)
        self.generator_bias = uniform(random, m, len(slots), 1, m)

    def _total(self, values: Tensor) -> Tensor:
        """For each top embedding, the sum of its children's values."""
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
        top_logits = torch.logit((positive + 1 - negative) / 2, _NEAR_CERTAIN)
        return Encoding(torch.cat([top_logits, child_logits]), [top, children])

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        top, child_embeddings = encoding.embeddings
        probabilities = probabilities_of(encoding.logits, overrides)
        parents = probabilities[: self.n_top]
        children = self._exclude_siblings(probabilities[self.n_top :])
        summed = self._total(children[..., None] * child_embeddings)
        positive, negative = torch.where(self.get_buffer("childless")[..., None], top, summed).chunk(2)
        mixed = torch.lerp(negative, positive, parents[..., None])
        return Decision(self._classify(mixed), torch.cat([parents, children]))

    def _exclude_siblings(self, children: Tensor) -> Tensor:
        """In a family with some child set present, the last such child alone is."""
        numbers = torch.arange(1.0, len(children) + 1, device=children.device)[:, None]
        ranks = torch.where(children == 1, numbers, 0)
        last = self._largest(ranks)
        return torch.where(last > 0, (ranks == last).float(), children)


NETWORKS: dict[str, type[ConceptNetwork]] = {network.kind: network for network in (DeepNetwork, HiCEM)}
"""By the names under which they are stored."""


def uniform(random: Random, fan_in: int, *shape: int) -> nn.Parameter:
    """PyTorch's usual start for a linear layer."""
    return nn.Parameter((2 * random.uniform(*shape) - 1) / fan_in**0.5)


def probabilities_of(logits: Tensor, overrides: Tensor | None) -> Tensor:
    """Probabilities, replaced wherever an override is not NaN."""
    own = logits.sigmoid().clamp(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)
    return own if overrides is None else torch.where(overrides.isnan(), own, overrides)
