"""Where in an image each provided concept lies, learnt from which images have it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hcep_core.adamw import AdamW
from hcep_core.concepts.loop import Run

_STEPS = 400
_BATCH = 64
_LEARNING_RATE = 0.3
_PENALTY = 2e-5
_FIRST_SHARE = 0.25
_FEWEST_WINDOWS = 2


def windows_of(grids: Tensor) -> Tensor:
    """(n, rows, columns, m) as (n, windows, m): the mean of every 2 by 2 patches, as lone patches fire by chance."""
    size = (min(2, grids.shape[1]), min(2, grids.shape[2]))
    return functional.avg_pool2d(grids.movedim(-1, 1), size, stride=1).flatten(2).mT


class Locator(nn.Module):
    """A linear score for each concept, on patch codes. ``words`` is (stages, words, m).

    A window shows one concept or none, so the concepts compete for it. Without that, a concept would settle on
    whatever goes with it: vegetables on the rice beside them.
    """

    words: Tensor

    def __init__(self, words: np.ndarray, n_concepts: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.tensor(words))
        self.weights = nn.Parameter(torch.zeros(words.shape[-1], n_concepts))
        self.bias = nn.Parameter(torch.full((n_concepts,), -3.0))

    def forward(self, codes: Tensor) -> Tensor:
        """(n, rows, columns, stages) to each window's probability of each concept, (n, windows, concepts)."""
        stages, count, _ = self.words.shape
        entries = codes.long() + count * torch.arange(stages)
        scores = functional.embedding_bag(entries.flatten(0, 2), self.words.flatten(0, 1) @ self.weights, mode="sum")
        logits = windows_of(scores.unflatten(0, codes.shape[:3])) + self.bias
        return functional.pad(logits, (0, 1)).softmax(-1)[..., :-1]


def train_locator(words: np.ndarray, codes: np.ndarray, labels: np.ndarray, run: Run) -> Locator:
    """Labels (n, concepts) may hold NaN. An image has a concept as far as its likeliest windows do.

    Those windows are many at first, so that every kind of the concept gets a say, and dwindle to two.
    """
    locator = Locator(words, labels.shape[1])
    optimiser = AdamW(locator.parameters(), (0.9, 0.999), weight_decay=0)
    inputs = torch.tensor(codes)
    targets = torch.tensor(labels)
    generator = replace(run, device="cpu").generator()  # where it trains, whatever the run's device
    for step in range(_STEPS):
        run.progress("Finding where each label lies", step, _STEPS)
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        with torch.enable_grad():
            chances = locator(inputs[rows])
            n_windows = chances.shape[1]
            count = max(_FEWEST_WINDOWS, int(n_windows * _FIRST_SHARE * (1 - 2 * step / _STEPS)))
            present = chances.topk(min(count, n_windows), dim=1).values.mean(1)
            loss = functional.binary_cross_entropy(
                present, targets[rows].nan_to_num(), targets[rows].isfinite().float()
            )
            loss = loss + _PENALTY * locator.weights.square().sum()
        locator.zero_grad()
        loss.backward()
        optimiser.step(_LEARNING_RATE)
    return locator.requires_grad_(False)
