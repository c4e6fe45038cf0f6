"""The HiSAE of each parent: started from its communities, and trained in one loop with the others."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hcep_core.concepts.hisae import HiSAE
from hcep_core.linalg.vectors import to_unit
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run, Schedule, repeatably

# MERGED Training many small HiSAEs in one loop. One after another, each would leave a GPU waiting between tiny kernels.
# MERGED They keep one path active, so dense products over stacked weights take the same steps as ``HiSAE.learn``.
_EPSILON = 1e-8


class _Steps(NamedTuple):
    rows: Tensor
    """(steps, models, batch): among all the points, end to end."""
    weights: Tensor
    """The same shape: each row's share in its model's loss, which is 0 for padding."""
    rates: Tensor
    """(steps, models, 1, 1), which is 0 once a model has finished."""


def _plan(points: Sequence[np.ndarray], schedule: Schedule, seed: int) -> _Steps:
    """The batches and learning rates that ``optimise`` would give each model on a CPU."""
    lengths = [schedule.epochs_for(len(own)) * math.ceil(len(own) / schedule.batch_size) for own in points]
    shape = (max(lengths), len(points), schedule.batch_size)
    steps = _Steps(torch.zeros(shape, dtype=torch.int64), torch.zeros(shape), torch.zeros(*shape[:2], 1, 1))
    start = 0
    for model, own in enumerate(points):
        generator = Run(seed).generator()
        epochs = schedule.epochs_for(len(own))
        per_epoch = lengths[model] // epochs
        for epoch in range(epochs):
            batches = torch.randperm(len(own), generator=generator).tensor_split(per_epoch)
            for step, rows in enumerate(batches, epoch * per_epoch):
                steps.rows[step, model, : len(rows)] = start + rows
                steps.weights[step, model, : len(rows)] = 1 / len(rows) / own.shape[1]
                steps.rates[step, model] = schedule.rate_in(epoch, epochs)
        start += len(own)
    return steps


def _stacked(tables: Sequence[Tensor], device: str) -> Tensor:
    """Matrices padded with zeros to one size. A latent of zeros is never active."""
    height, width = (max(sizes) for sizes in zip(*(table.shape for table in tables), strict=True))
    padded = [pad(table.detach(), (0, width - table.shape[1], 0, height - len(table))) for table in tables]
    return torch.stack(padded).to(device).requires_grad_()


def _errors(x: Tensor, bias: Tensor, encoders: Sequence[Tensor], decoders: Sequence[Tensor]) -> Tensor:
    """(models, batch): the squared errors of the reconstructions from each number of levels, summed."""
    centred = x - bias
    residual = centred
    is_open = torch.ones_like(x[..., :1], dtype=torch.bool)
    errors = torch.zeros_like(x[..., 0])
    for encoder, decoder in zip(encoders, decoders, strict=True):
        scores = centred @ encoder.mT
        n_children = scores.shape[2] // is_open.shape[2]
        scores = scores * is_open[..., None].expand(-1, -1, -1, n_children).flatten(2)
        is_open = (torch.arange(scores.shape[2], device=x.device) == scores.argmax(2, keepdim=True)) & (scores > 0)
        residual = residual - (scores * is_open) @ decoder
        errors = errors + residual.square().sum(2)
    return errors


def learn_together(models: Sequence[HiSAE], points: Sequence[np.ndarray], schedule: Schedule, run: Run) -> None:
    """The models are on the CPU, and stay there. The work is done on the run's device."""
    levels = range(len(models[0].sizes))
    tables = [
        *([model.encoders[level] for model in models] for level in levels),
        *([model.decoders[level] for model in models] for level in levels),
        [model.bias[None] for model in models],
    ]
    width = max(own.shape[1] for own in points)
    x = torch.cat([pad(torch.tensor(own), (0, width - own.shape[1])) for own in points]).to(run.device)
    steps = _Steps(*(part.to(run.device) for part in _plan(points, schedule, run.seed)))
    parameters = [_stacked(own, run.device) for own in tables]
    with repeatably(run.device):
        take_steps(parameters, x, steps, schedule.betas)
    with torch.no_grad():
        for own, parameter in zip(tables, parameters, strict=True):
            for table, trained in zip(own, parameter.cpu(), strict=True):
                table.copy_(trained[: len(table), : table.shape[1]])


def take_steps(parameters: list[Tensor], x: Tensor, steps: _Steps, betas: tuple[float, float]) -> None:
    """Adam, with a learning rate for each model. Nothing here reads a value back from the device."""
    n_levels = len(parameters) // 2
    encoders = parameters[:n_levels]
    decoders = parameters[n_levels:-1]
    means = [torch.zeros_like(parameter) for parameter in parameters]
    squares = [torch.zeros_like(parameter) for parameter in parameters]
    for step, (rows, weights, rates) in enumerate(zip(*steps, strict=True), 1):
        with torch.enable_grad():
            loss = (_errors(x[rows], parameters[-1], encoders, decoders) * weights).sum()
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                mean.lerp_(gradient, 1 - betas[0])
                square.lerp_(gradient.square(), 1 - betas[1])
                spread = (square / (1 - betas[1] ** step)).sqrt() + _EPSILON
                parameter -= rates * mean / (1 - betas[0] ** step) / spread
            for decoder in decoders:
                decoder.copy_(normalize(decoder, dim=2, eps=_EPSILON))


# MERGED The HiSAE of one parent: a top latent for each community, halved twice below it, with one path active.
HALVINGS = 2
_SCHEDULE = Schedule(5, 256, 2e-3, 1000, anneal=True, least_steps=30, most_steps=150)
_QUIET = 0.5
_MOST_TOGETHER = 128


def blank_autoencoder(width: int, n_top: int, seed: int = 0) -> HiSAE:
    return HiSAE(width, (n_top, *[2] * HALVINGS), [1] * (1 + HALVINGS), seed)


def starting_directions(points: np.ndarray, centroids: np.ndarray) -> list[np.ndarray]:
    """For each level, its latents' unit directions. Two halves point opposite ways along their parent's first axis."""
    levels = [centroids]
    for _ in range(HALVINGS):
        latents = strongest_paths(points, levels)
        axes = np.array([_first_axis(points[latents == latent]) for latent in range(len(levels[-1]))])
        levels.append(np.stack([axes, -axes], axis=1).reshape(-1, points.shape[1]))
    return levels


def _first_axis(points: np.ndarray) -> np.ndarray:
    """At right angles to the points' mean, so that its sign parts them about evenly."""
    if len(points) < 2:
        return np.zeros(points.shape[1], np.float32)
    shared = to_unit(points.mean(0))
    across = points - np.outer(points @ shared, shared)
    return np.linalg.svd(across, full_matrices=False)[2][0]


def strongest_paths(points: np.ndarray, encoders: Sequence[np.ndarray]) -> np.ndarray:
    """(n,): the last latent of the path that takes the strongest latent at each level."""
    latents = (points @ encoders[0].T).argmax(1)
    for encoder in encoders[1:]:
        halves = encoder.reshape(-1, 2, points.shape[1])[latents]
        latents = 2 * latents + np.einsum("nd,nhd->nh", points, halves).argmax(1)
    return latents


def started_autoencoder(points: np.ndarray, centroids: np.ndarray, seed: int) -> HiSAE:
    model = blank_autoencoder(points.shape[1], len(centroids), seed)
    for level, directions in enumerate(starting_directions(points, centroids)):
        model.decoders[level].data.copy_(torch.tensor(directions))
        model.encoders[level].data.copy_(torch.tensor(directions) * _QUIET**level)
    return model


def train_autoencoders(models: Sequence[HiSAE], points: Sequence[np.ndarray], run: Run) -> None:
    """Each on its own points. A CPU has nothing to gain from taking them together, and would pay for the padding."""
    group_size = 1 if run.device == "cpu" else _MOST_TOGETHER
    for start in range(0, 0 if run.untrained else len(models), group_size):
        run.progress("Training the HiSAEs", start, len(models))
        group = slice(start, start + group_size)
        if run.device == "cpu":
            models[start].learn(torch.tensor(points[start]), _SCHEDULE, replace(run, progress=silent), "")
        else:
            learn_together(models[group], points[group], _SCHEDULE, run)
    for model in models:
        model.requires_grad_(False)


def latents_of(model: HiSAE, points: np.ndarray) -> np.ndarray:
    """(n,): each point's finest latent. Unlike ``encode``, this gives one even where no activation is positive."""
    encoders = [encoder.detach().numpy() for encoder in model.encoders]
    return strongest_paths(points - model.bias.detach().numpy(), encoders)
