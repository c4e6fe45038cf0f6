"""The deep hierarchical concept embedding model (Deep-HiCEM) as an ordinary module, for anyone's tensors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.networks.layers import ConceptNetwork, DeepNetwork, Shape
from hcep_core.concepts.networks.training import CLEAN_LABELS, train_network
from hcep_core.concepts.tensors import as_inputs, as_training_inputs, load_module, save_module
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run

Interventions = Mapping[str, Any] | Tensor


class DeepHiCEMOutput(NamedTuple):
    logits: Tensor
    """(n, classes)."""
    concepts: Tensor
    """(n, concepts): probabilities, after any interventions."""
    concept_logits: Tensor
    """(n, concepts): the model's own view, for a concept loss."""


class DeepHiCEM(nn.Module):
    """Predicts classes through a tree of concepts, any of which can be set by hand.

    Args:
        concepts: Paths such as ``Fruit`` and ``Fruit/Apple``. Every tensor of concepts has its columns in this order.
        width: The length of an input.
        n_classes: The number of classes.
        size: The length of a concept's embedding.
        capped: Keep each sub-concept's probability within its parent's.
        normalise: Scale inputs to unit length first, as a workspace's model does.
        seed: Seeds the weights, and ``fit``.

    Attributes:
        classes: The label of each column of the logits, for a model that came from a workspace; otherwise None.
    """

    def __init__(
        self,
        concepts: Sequence[str],
        width: int,
        n_classes: int,
        *,
        size: int = 16,
        capped: bool = True,
        normalise: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if min(width, n_classes, size) < 1:
            raise HcepError("The width, the number of classes and the size must each be 1 or more.")
        self.concepts = [str(path) for path in concepts]
        self.normalise = normalise
        self.seed = seed
        self.classes: list[str] | None = None
        self.network: ConceptNetwork = DeepNetwork(
            ConceptTree.from_paths(self.concepts), width, n_classes, size, capped, seed
        )

    @classmethod
    def _around(
        cls,
        network: ConceptNetwork,
        concepts: Sequence[str],
        normalise: bool,
        seed: int = 0,
        classes: list[str] | None = None,
    ) -> Self:
        """With layers that exist already. ``concepts`` are their tree's titles, in any order."""
        model = cls(["placeholder"], 1, 1, normalise=normalise, seed=seed)
        model.concepts = list(concepts)
        model.classes = classes
        model.network = network
        return model

    @property
    def _numbers(self) -> list[int]:
        """For each column, its concept's number in the tree."""
        number_of = {title: number for number, title in enumerate(self.network.tree.titles)}
        return [number_of[path] for path in self.concepts]

    def forward(self, x: Tensor, interventions: Interventions | None = None) -> DeepHiCEMOutput:
        """Predict for inputs (n, width).

        ``interventions`` maps concepts to a value from 0 to 1, or to one for each input; later ones win. Or it is a
        tensor (n, concepts) or (concepts,). NaN leaves a concept to the model. A 0 or 1 also sets what it implies.
        """
        x = as_inputs(x, self.network.shape["width"], self.network.entry)
        encoding = self.network.encode(normalize(x) if self.normalise else x)
        overrides = None if interventions is None else self._overrides(interventions, x).T
        decision = self.network.decide(encoding, overrides)
        numbers = self._numbers
        return DeepHiCEMOutput(decision.class_logits, decision.probabilities[numbers].T, encoding.logits[numbers].T)

    def _overrides(self, interventions: Interventions, x: Tensor) -> Tensor:
        """(n, concepts), in the tree's order."""
        tree = self.network.tree
        implications = torch.as_tensor(tree.implications).to(x)
        if not isinstance(interventions, Mapping):
            given = _as_values(interventions, x, (len(x), len(tree)))[:, np.argsort(self._numbers)]
            return torch.where(given.isnan(), _implied(given, implications), given)
        overrides = x.new_full((len(x), len(tree)), torch.nan)
        for name, values in interventions.items():
            concept = tree.find(name)
            column = _as_values(values, x, (len(x),))[:, None]
            for state in (0, 1):
                forced = implications[concept, state]
                overrides = torch.where((column == state) & ~forced.isnan(), forced, overrides)
            is_own = torch.arange(len(tree), device=x.device) == concept
            overrides = torch.where(is_own & ~column.isnan(), column, overrides)
        return overrides

    def fit(self, x: Tensor, y: Tensor, concepts: Tensor, *, epochs: int = 90, progress: Progress = silent) -> Self:
        """Train from the start on inputs (n, width), class numbers (n,) and concept labels (n, concepts).

        Labels are 0, 1, or NaN for unknown. To train on from the present weights, use an optimiser of your own.
        """
        shape = self.network.shape
        given = as_training_inputs(x, shape["width"], self.network.entry)
        inputs = (normalize(given) if self.normalise else given).float().cpu().numpy()
        classes = _as_classes(y, len(inputs), shape["n_classes"])
        labels = _as_values(concepts, torch.zeros(0), (len(inputs), len(self.concepts))).detach().numpy()
        if epochs < 1:
            raise HcepError("The epochs must be 1 or more.")

        no_rows = np.zeros(0, np.int64)
        data = ConceptData(inputs, classes, shape["n_classes"], np.arange(len(inputs)), no_rows, no_rows, {})
        found = ConceptLabels(self.network.tree, labels[:, np.argsort(self._numbers)])
        least_steps = CLEAN_LABELS.schedule.least_steps * epochs // CLEAN_LABELS.schedule.epochs
        schedule = replace(CLEAN_LABELS.schedule, epochs=epochs, least_steps=least_steps)
        plan = replace(CLEAN_LABELS, schedule=schedule, size=shape["size"], capped=shape["capped"])
        run = Run(self.seed, str(self.network.entry.device), progress)
        trained = train_network(DeepNetwork, found, data, plan, run, "Training the Deep-HiCEM")
        self.network = trained.to(self.network.entry.dtype).requires_grad_(True)
        return self

    def save(self, file: str | Path) -> None:
        """As one safetensors file."""
        tree = [asdict(concept) for concept in self.network.tree.concepts]
        own = {"concepts": self.concepts, "normalise": self.normalise, "seed": self.seed, "classes": self.classes}
        save_module(self, {"tree": tree, "shape": self.network.shape, **own}, file)

    @classmethod
    def load(cls, file: str | Path) -> Self:
        """What ``save`` wrote, on the CPU."""

        def make(tree: list[Any], shape: Shape, **own: Any) -> Any:
            return cls._around(DeepNetwork(ConceptTree(Concept(**concept) for concept in tree), **shape), **own)

        return load_module(cls.__name__, make, file)


def own_copy(network: ConceptNetwork, tree: ConceptTree, classes: list[str]) -> DeepHiCEM:
    """A workspace's network under the names of ``tree``, for a caller to train or move as they like."""
    layers = copy.deepcopy(network).requires_grad_(True)
    layers.tree = tree
    return DeepHiCEM._around(layers, tree.titles, normalise=True, classes=classes)


def _as_values(values: Any, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    try:
        tensor = values if isinstance(values, Tensor) else torch.tensor(np.asarray(values, np.float64))
        tensor = tensor.to(like).expand(shape)
    except (RuntimeError, TypeError, ValueError) as error:
        raise HcepError(f"Concept values must be numbers that fit the shape {shape}.") from error
    if ((tensor < 0) | (tensor > 1)).any():
        raise HcepError("Concept values must lie from 0 to 1, or be NaN.")
    return tensor


def _as_classes(y: Any, count: int, n_classes: int) -> np.ndarray:
    classes = y.cpu().numpy() if isinstance(y, Tensor) else np.asarray(y)
    if classes.shape != (count,) or classes.dtype.kind not in "iu" or classes.min() < 0 or classes.max() >= n_classes:
        raise HcepError(f"The classes must be {count} whole numbers from 0 to {n_classes - 1}.")
    return classes


def _implied(given: Tensor, implications: Tensor) -> Tensor:
    """(n, concepts): what the zeros and ones of ``given`` force. Where they disagree, present wins."""
    settings = torch.stack([given == 0, given == 1], dim=2).flatten(1).to(given)
    forced = implications.flatten(0, 1)
    present = settings @ (forced == 1).to(given) > 0
    absent = settings @ (forced == 0).to(given) > 0
    return torch.where(present, 1.0, torch.where(absent, 0.0, torch.nan)).to(given)
