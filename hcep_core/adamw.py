"""PyTorch's AdamW step. Its optimiser classes import the compiler, which takes longer than training small HiSAEs."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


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
