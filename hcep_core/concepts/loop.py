"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hcep_core.concepts.recipes import Schedule
from hcep_core.progress import Progress, silent


@dataclass(frozen=True)
class Run:
    """What every stage of a pipeline is given."""

    seed: int = 0
    device: str = "cpu"
    progress: Progress = silent
    autoencoder_epochs: int | None = None
    """A cap for the paper's large autoencoders, which take most of an experiment's time on a CPU."""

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
    optimiser = torch.optim.AdamW(
        module.parameters(), schedule.learning_rate, schedule.betas, weight_decay=schedule.weight_decay, fused=True
    )
    per_epoch = math.ceil(count / schedule.batch_size)
    epochs = max(schedule.epochs, math.ceil(schedule.least_steps / per_epoch))
    generator, best, stalled, kept = run.generator(), math.inf, 0, None
    for epoch in range(epochs):
        run.progress(stage, epoch, epochs)
        if schedule.anneal:
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(1, 2 * (1 - epoch / epochs))
        total = torch.zeros((), device=run.device)
        for rows in torch.randperm(count, generator=generator).to(run.device).tensor_split(per_epoch):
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
    optimiser.zero_grad()
    if kept:
        module.load_state_dict(kept)
