"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from hcep_core.runtime.progress import Progress, silent


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], betas: tuple[float, float], weight_decay: float) -> None:
        self._parameters = list(parameters)
        self._betas = betas
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self._parameters]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Of those that have a gradient."""
        gradients = {n: parameter.grad for n, parameter in enumerate(self._parameters) if parameter.grad is not None}
        adamw(
            params=[self._parameters[n] for n in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._means[n] for n in gradients],
            exp_avg_sqs=[self._squares[n] for n in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self._steps[n] for n in gradients],
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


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

    def rate_in(self, epoch: int, epochs: int) -> float:
        return self.learning_rate * min(1, 2 * (1 - epoch / epochs)) if self.anneal else self.learning_rate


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
        """On the device. A seed repeats a run there, though each kind of device draws other numbers."""
        return torch.Generator(self.device).manual_seed(self.seed)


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
    per_epoch = math.ceil(count / schedule.batch_size)
    epochs = schedule.epochs_for(count)
    generator = run.generator()
    best = math.inf
    stalled = 0
    kept = None
    for epoch in range(epochs):
        run.progress(stage, epoch, epochs)
        total = torch.zeros((), device=run.device)
        with repeatably(run.device):
            for rows in torch.randperm(count, generator=generator, device=run.device).tensor_split(per_epoch):
                module.zero_grad(set_to_none=False)
                with torch.enable_grad():
                    value = loss(rows)
                value.backward()
                optimiser.step(schedule.rate_in(epoch, epochs))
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
