"""The HiSAE of one parent: a top latent for each community, halved twice below it, with one path active."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hcep_core.concepts.autoencoders.hisae import HiSAE
from hcep_core.concepts.discovery.graph.together import learn_together
from hcep_core.concepts.loop import Run, Schedule
from hcep_core.concepts.projections import to_unit
from hcep_core.progress import silent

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
