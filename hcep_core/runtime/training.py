"""The one training loop, and the one source of random tensors."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from hcep_core.runtime.progress import Progress, silent


class Random:
    """Seeded random tensors on one device. The generator is private, so it never meets a draw on another device.

    A seed repeats its numbers on one kind of device. Weights start from the CPU's, and so are the same everywhere.
    """

    def __init__(self, seed: int, device: str = "cpu") -> None:
        self._generator = torch.Generator(device).manual_seed(seed)
        self._device = device

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator, device=self._device)


@dataclass(frozen=True)
class Run:
    """The seed, the device and the progress callback that every stage of a job is given."""

    seed: int = 0
    device: str = "cpu"
    progress: Progress = silent
    autoencoder_epochs: int | None = None
    """A cap for the paper's large autoencoders, which take most of an experiment's time on a CPU."""
    untrained: bool = False
    """Leave the autoencoders as they start, as a control."""

    def random(self) -> Random:
        return Random(self.seed, self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def on_cpu(self) -> "Run":
        """For a model too small to keep a GPU busy."""
        return replace(self, device="cpu")


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: float = math.inf
    """Epochs without a better loss before stopping."""
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    anneal: bool = False
    """Lower the learning rate linearly to zero over the second half."""
    least_steps: int = 0
    """Small datasets get more epochs, to reach this many steps."""
    most_steps: int | None = None
    """Large ones get fewer, to stay near this many."""

    def epochs_for(self, count: int) -> int:
        per_epoch = math.ceil(count / self.batch_size)
        epochs = max(self.epochs, math.ceil(self.least_steps / per_epoch))
        return min(epochs, math.ceil(self.most_steps / per_epoch)) if self.most_steps else epochs


def optimise(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    count: int,
    schedule: Schedule,
    run: Run,
    stage: str,
    validate: Callable[[], float] | None = None,
    after_step: Callable[[], None] | None = None,
) -> None:
    """Minimise ``loss(rows)`` by AdamW, over shuffled batches of ``count`` rows.

    With ``validate``, the weights of the epoch with the least validation loss are kept. Without, the patience applies
    to the training loss.
    """
    optimiser = torch.optim.AdamW(
        module.parameters(), schedule.learning_rate, schedule.betas, weight_decay=schedule.weight_decay, fused=True
    )
    per_epoch = math.ceil(count / schedule.batch_size)
    epochs = schedule.epochs_for(count)
    random = run.random()
    best = math.inf
    stalled = 0
    kept = None
    for epoch in range(epochs):
        run.progress(stage, epoch, epochs)
        if schedule.anneal:
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(1, 2 * (1 - epoch / epochs))
        total = torch.zeros((), device=run.device)
        with repeatably(run.device), torch.enable_grad():
            for rows in random.permutation(count).tensor_split(per_epoch):
                optimiser.zero_grad(set_to_none=False)
                value = loss(rows)
                value.backward()
                optimiser.step()
                total += value.detach()
                if after_step:
                    after_step()
        with torch.no_grad():
            score = validate() if validate else total.item()
        stalled = 0 if score < best * 0.999 else stalled + 1
        if score < best:
            best = score
            kept = {name: value.clone() for name, value in module.state_dict().items()} if validate else None
        if stalled >= schedule.patience * epochs / schedule.epochs:
            break
    module.zero_grad()
    if kept:
        module.load_state_dict(kept)


@contextmanager
def repeatably(device: str) -> Iterator[None]:
    """A GPU adds scattered values in any order, unless it is told not to."""
    if device == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
