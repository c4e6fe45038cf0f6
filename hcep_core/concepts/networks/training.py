"""Training a concept network, as the paper does or so that it follows corrections: the settings and the loss."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.networks.layers import ConceptNetwork, DeepNetwork, HiCEM
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.linalg.whitening import LowRankScaling, Matrix, within_class_whitening
from hcep_core.runtime.training import Random, Run, Schedule, optimise

_MOST_CLASS_WEIGHT = 20.0
_SHRINKAGE = 0.3
FEWEST_TO_VALIDATE = 20  # a handful of images would stop training by chance


@dataclass(frozen=True)
class Plan:
    """How a concept network is built and trained."""

    schedule: Schedule
    size: int = 16
    concept_weight: float = 10.0
    intervention_rate: float = 0.25
    """RandInt: how often in training a concept's probability is replaced by its label."""
    whiten: bool = False
    noise: float = 0.0
    """The deviation of noise added to whitened inputs in training."""
    blend: float = 0.0
    """The largest share of another image in the blended inputs that teach the model to follow corrections."""
    wrong_corrections: float = 0.0
    """The share of training images whose discovered concepts are corrected wrongly, so that corrections are weighed."""
    bank_corrects: bool = False
    """In training, a matched concept is corrected by its true labels, though it still learns its discovered ones."""
    capped: bool = False
    excludes: bool = False
    """Siblings that exclude each other in the labels do so in the model."""
    conditions: bool = False
    """Once trained, a discovery's Deep-HiCEM weighs corrections by Bayes' rule, and leaves out harmful concepts."""

    def answers(self, found: ConceptLabels, data: ConceptData) -> np.ndarray:
        """(n, concepts): the values that the concepts are corrected to in training."""
        if not self.bank_corrects:
            return found.labels
        truth = data.truth(found.tree)
        return np.where(np.isnan(truth), found.labels, truth)


AS_PUBLISHED = Plan(Schedule(300, 256, 1e-3, 75))
CLEAN_LABELS = Plan(
    Schedule(90, 256, 4e-3, weight_decay=0.3, anneal=True, least_steps=300),
    whiten=True,
    noise=1.6,
    blend=1.0,
    capped=True,
    excludes=True,
    conditions=True,
)
# The strong blend makes a model trust its labels, which is unwise unless they are known to be good.
NOISY_LABELS = replace(CLEAN_LABELS, blend=0.6, wrong_corrections=0.15)
# The CEM has fewer parameters and no blended inputs, and does best with less of everything.
FOR_CEM = replace(
    CLEAN_LABELS,
    schedule=replace(CLEAN_LABELS.schedule, epochs=60, weight_decay=0.05),
    noise=0.7,
    blend=0.0,
    excludes=False,
)


def train_network(
    kind: type[ConceptNetwork], found: ConceptLabels, data: ConceptData, plan: Plan, run: Run, stage: str
) -> ConceptNetwork:
    """A network for the concepts of ``found``, frozen once trained. Only the training and validation rows are read."""
    tree = found.with_exclusions().tree if plan.excludes else found.tree
    network = kind(tree, data.x.shape[1], data.n_classes, plan.size, plan.capped, run.seed).to(run.device)
    centre, matrix = _input_map(data, plan)
    answers = plan.answers(found, data)

    def batch_of(rows: np.ndarray) -> Batch:
        arrays = ((data.x[rows] - centre) @ matrix, data.y[rows].astype(np.int64), found.labels[rows], answers[rows])
        return Batch(*map(run.tensor, arrays))

    training = batch_of(data.train)
    held_out = batch_of(data.val)
    objective = Objective(network, plan, training)
    random = run.random()

    def loss(rows: Tensor) -> Tensor:
        x = training.x[rows]
        if plan.noise:
            x = x + plan.noise * random.normal(*x.shape)
        batch = Batch(x, training.y[rows], training.labels[rows], training.answers[rows])
        return objective(batch, random, plan.intervention_rate)

    def validate() -> float:
        return objective(held_out, run.random(), 0.0).item()

    can_validate = len(data.val) >= FEWEST_TO_VALIDATE
    optimise(network, loss, len(data.train), plan.schedule, run, stage, validate if can_validate else None)
    network.absorb(centre, matrix)
    return network.requires_grad_(False)


def train_cem(data: ConceptData, plan: Plan, run: Run) -> ConceptNetwork:
    """On the provided concepts, as a flat list."""
    flat = ConceptTree(Concept(concept.id, concept.name) for concept in data.provided.concepts)
    return train_network(DeepNetwork, ConceptLabels(flat, data.truth(flat)), data, plan, run, "Training the CEM")


def train_hicem(found: ConceptLabels, data: ConceptData, plan: Plan, run: Run) -> ConceptNetwork:
    """On the first two levels."""
    count = found.tree.levels[:2][-1].stop
    upper = ConceptLabels(ConceptTree(found.tree.concepts[:count]), found.labels[:, :count])
    return train_network(HiCEM, upper, data, plan, run, "Training the HiCEM")


def _input_map(data: ConceptData, plan: Plan) -> tuple[np.ndarray, Matrix]:
    """The centre and matrix that bring embeddings to a variance of about one."""
    width = data.x.shape[1]
    if not plan.whiten:
        evenly = LowRankScaling(np.zeros((width, 0), np.float32), np.zeros(0, np.float32), width**0.5)
        return np.zeros(width, np.float32), evenly
    known = data.x[data.train]
    return known.mean(0), within_class_whitening(known, data.y[data.train], _SHRINKAGE)


class Batch(NamedTuple):
    x: Tensor
    y: Tensor
    labels: Tensor
    """(n, concepts), with NaN where unknown."""
    answers: Tensor
    """(n, concepts): the values that a person would correct the concepts to."""


class Objective:
    """The task loss under RandInt, the weighted concept loss, and the task loss on blended inputs."""

    def __init__(self, network: ConceptNetwork, plan: Plan, training: Batch) -> None:
        self._network = network
        self._plan = plan
        n_classes = network.shape["n_classes"]
        class_sizes = training.y.bincount(minlength=n_classes).clamp_min(1)
        self._class_weights = (len(training.y) / n_classes / class_sizes).clamp_max(_MOST_CLASS_WEIGHT)
        odds = ((training.labels == 0).sum(0) + 1) / ((training.labels == 1).sum(0) + 1)
        # Full balancing makes rare concepts fire too readily, which misleads the suggestions of what to check.
        self._concept_weights = odds.sqrt() if plan.whiten else odds
        self._provided = torch.tensor(np.flatnonzero(~network.tree.discovered), device=training.y.device)
        self._implied = torch.tensor(~np.isnan(network.tree.implications), device=training.y.device).float()

    def __call__(self, batch: Batch, random: Random, intervention_rate: float) -> Tensor:
        chosen = random.uniform(*batch.labels.shape) < intervention_rate
        x = batch.x
        if self._plan.wrong_corrections:
            batch = batch._replace(answers=self._with_wrong_answers(batch, random))
        overrides = self._reveal(batch.answers, chosen)
        if self._plan.blend:
            blended, corrections = self._blend(batch, random)
            x = torch.cat([x, blended])
            overrides = torch.cat([overrides, corrections], dim=1)

        encoding = self._network.encode(x)
        class_logits = self._network.decide(encoding, overrides).class_logits
        copies = len(x) // len(batch.x)
        task_loss = cross_entropy(class_logits, batch.y.repeat(copies), self._class_weights) * copies
        return task_loss + self._concept_loss(encoding.logits[:, : len(batch.x)].T, batch.labels)

    def _with_wrong_answers(self, batch: Batch, random: Random) -> Tensor:
        """The answers, with those of some images swapped for those of another with the same provided concepts.

        A person's idea of a discovered concept never quite matches the labels that it was trained on.
        """
        count = len(batch.x)
        provided = batch.labels[:, self._provided].nan_to_num(-1)
        alike = torch.cdist(provided, provided) < 0.5
        others = (alike * random.uniform(count, count)).argmax(1)
        is_wrong = random.uniform(count, 1) < self._plan.wrong_corrections
        return torch.where(is_wrong, batch.answers[others], batch.answers)

    def _blend(self, batch: Batch, random: Random) -> tuple[Tensor, Tensor]:
        """Each input blended with another, and overrides that correct half to all of its concepts."""
        count = len(batch.x)
        others = batch.x[random.permutation(count)]
        blended = torch.lerp(batch.x, others, self._plan.blend * random.uniform(count, 1))
        draws = random.uniform(*batch.labels.shape)
        shares = 0.5 + random.uniform(count, 1) / 2
        return blended, self._reveal(batch.answers, draws < shares)

    def _reveal(self, labels: Tensor, chosen: Tensor) -> Tensor:
        """Overrides (concepts, n) holding the labels of the chosen concepts and of all that those imply."""
        by_absent = (chosen & (labels == 0)).float() @ self._implied[:, 0]
        by_present = (chosen & (labels == 1)).float() @ self._implied[:, 1]
        return torch.where(by_absent + by_present > 0, labels, torch.nan).T

    def _concept_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        known = ~labels.isnan()
        errors = binary_cross_entropy_with_logits(
            logits, labels.nan_to_num(), known.float(), reduction="sum", pos_weight=self._concept_weights
        )
        return self._plan.concept_weight * errors / known.sum().clamp_min(1)
