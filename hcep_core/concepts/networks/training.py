"""Training a concept network on classes and concept labels."""

import numpy as np
import torch
from torch import Tensor

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.loop import Run, optimise
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.objective import Batch, Objective
from hcep_core.concepts.networks.plans import Plan
from hcep_core.concepts.projections import within_class_whitening
from hcep_core.spans import Matrix, Stretch

_SHRINKAGE = 0.3
_FEWEST_TO_VALIDATE = 20  # a handful of images would stop training by chance


def train_network(
    kind: type[ConceptNetwork], found: Labelled, data: ConceptData, plan: Plan, run: Run, stage: str
) -> ConceptNetwork:
    """Only the training and validation rows are read."""
    tree = found.with_exclusions().tree if plan.excludes else found.tree
    network = kind(tree, data.x.shape[1], data.n_classes, plan.size, plan.capped, run.seed).to(run.device)
    centre, matrix = _input_map(data, plan)
    answers = found.labels
    if plan.bank_corrects:
        truth = data.truth(tree)
        answers = np.where(np.isnan(truth), found.labels, truth)

    def batch_of(rows: np.ndarray) -> Batch:
        arrays = ((data.x[rows] - centre) @ matrix, data.y[rows].astype(np.int64), found.labels[rows], answers[rows])
        return Batch(*(torch.tensor(array, device=run.device) for array in arrays))

    training = batch_of(data.train)
    held_out = batch_of(data.val)
    objective = Objective(network, plan, training)
    generator = run.generator()

    def loss(rows: Tensor) -> Tensor:
        x = training.x[rows]
        if plan.noise:
            x = x + plan.noise * torch.randn(x.shape, generator=generator, device=run.device)
        return objective(
            Batch(x, training.y[rows], training.labels[rows], training.answers[rows]), generator, plan.intervention_rate
        )

    def validate() -> float:
        return objective(held_out, run.generator(), 0.0).item()

    can_validate = len(data.val) >= _FEWEST_TO_VALIDATE
    optimise(network, loss, len(data.train), plan.schedule, run, stage, validate if can_validate else None)
    network.absorb(centre, matrix)
    return network.requires_grad_(False)


def _input_map(data: ConceptData, plan: Plan) -> tuple[np.ndarray, Matrix]:
    """The centre and matrix that bring embeddings to a variance of about one."""
    width = data.x.shape[1]
    if not plan.whiten:
        evenly = Stretch(np.zeros((width, 0), np.float32), np.zeros(0, np.float32), width**0.5)
        return np.zeros(width, np.float32), evenly
    known = data.x[data.train]
    return known.mean(0), within_class_whitening(known, data.y[data.train], _SHRINKAGE)
