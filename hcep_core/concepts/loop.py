"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hcep_core.adamw import AdamW
from hcep_core.progress import Progress, silent


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int
    """Epochs without a better loss before stopping."""
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    anneal: bool = False
    least_steps: int = 0
    """Small datasets get more epochs, to reach this many steps."""
    most_steps: int | None = None
    """Large ones get fewer, to stay near this many."""

    def epochs_for(self, count: int) -> int:
        per_epoch = math.ceil(count / self.batch_size)
        epochs = max(self.epochs, math.ceil(self.least_steps / per_epoch))
        return min(epochs, math.ceil(self.most_steps / per_epoch)) if self.most_steps else epochs


@dataclass(frozen=True)
class Run:
    """What every stage of a pipeline is given."""

    seed: int = 0
    device: str = "cpu"
    progress: Progress = silent
    autoencoder_epochs: int | None = None
    """A cap for the paper's large autoencoders, which take most of an experiment's time on a CPU."""
    untrained: bool = False
    """Leave the autoencoders as they start, as a control."""

    def generator(self) -> torch.Generator:
        """On the CPU, so that a seed draws the same numbers on every device."""
        return torch.Generator().manual_seed(self.seed)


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
    """Minimise ``loss(rows)`` over shuffled batches of ``count`` rows.

    With ``validate``, the weights of the epoch with the least validation loss are kept. Without, training stops
    when its own loss stalls.
    """
    optimiser = AdamW(module.parameters(), schedule.betas, schedule.weight_decay)
    learning_rate = schedule.learning_rate
    per_epoch = math.ceil(count / schedule.batch_size)
    epochs = schedule.epochs_for(count)
    generator = run.generator()
    best = math.inf
    stalled = 0
    kept = None
    for epoch in range(epochs):
        run.progress(stage, epoch, epochs)
        if schedule.anneal:
            learning_rate = schedule.learning_rate * min(1, 2 * (1 - epoch / epochs))
        total = torch.zeros((), device=run.device)
        for rows in torch.randperm(count, generator=generator).to(run.device).tensor_split(per_epoch):
            module.zero_grad(set_to_none=False)
            with torch.enable_grad():
                value = loss(rows)
            value.backward()
            optimiser.step(learning_rate)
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
