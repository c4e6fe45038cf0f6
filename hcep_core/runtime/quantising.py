"""Linear layers in 8-bit integers, after SmoothQuant (Xiao et al., 2023).

    x W' = (x / s) (W s)',  with s = √(max|x| / max|W|) for each input channel

Dividing by s moves the few large channels of x into the weights. Then each token and each output has its own scale.
What follows a GELU is nearly all of one sign, and loses most. So it is centred before it is rounded, and its heaviest
channels stay in float32.

This kernel is our own because it embeds 1.7 to 2.7 times faster than float32, at a cosine of 0.9988, on processors
where bfloat16 gains less or nothing. ONNX Runtime's dynamic int8 keeps only 0.992. See docs/results.md, and the
benchmarks `embedding` and `runtimes`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

_LEVELS = 127
_ZERO = 128
_LARGEST_PAIR = 127
"""Rounding adds at most 1, and 128 times the largest input fits in 16 bits."""
_USUAL_TOKENS = 784
_KEPT_CHANNELS = 31
_FEWEST_TOKENS = 16
_SMALLEST_WIDTH = 64
_ONE_SIDED = 0.25
"""The most that the lowest value may be of the highest."""


class _Rounded(NamedTuple):
    values: Tensor
    """(tokens, channels), unsigned, with zero at 128."""
    scales: Tensor
    """(tokens, 1)."""
    rest: Tensor | None
    """(tokens, kept channels + 1): those channels, and the centre that was taken from the others."""


class _Rounder:
    """Smooths and rounds one input. The layers that read it, such as query, key and value, share its smoothing."""

    def __init__(self, lows: Tensor, highs: Tensor, layers: Sequence[nn.Linear]) -> None:
        peaks = torch.maximum(highs, -lows)
        weight_peaks = torch.cat([layer.weight.detach() for layer in layers]).abs().amax(0).clamp_min(1e-5)
        # A channel that calibration left quiet may yet fire, and must not be magnified.
        self.smoothing = (peaks.clamp_min(peaks.median().clamp_min(1e-5)) / weight_peaks).sqrt()
        self._inverse = 1 / self.smoothing
        self.kept = None
        if -lows.min() < _ONE_SIDED * highs.max() and -lows.median() < _ONE_SIDED * highs.median():
            self.kept = (peaks * weight_peaks).topk(_KEPT_CHANNELS).indices
            self.smoothing[self.kept] = 0
            self._inverse[self.kept] = 0

    def __call__(self, tokens: Tensor) -> _Rounded:
        smooth = tokens * self._inverse
        high = smooth.amax(1, keepdim=True)
        low = smooth.amin(1, keepdim=True)
        if self.kept is None:
            scales = torch.maximum(high, -low).clamp_min_(1e-12) / _LEVELS
            shifts = torch.zeros_like(scales)
            rest = None
        else:
            scales = (high - low).clamp_min_(1e-12) / (2 * _LEVELS - 1)
            shifts = ((high + low) / (2 * scales)).round_()  # whole steps, so that zero stays exact
            rest = torch.cat([tokens.index_select(1, self.kept), shifts * scales], 1)
        # Adding 2²³ + 2²² rounds a float, and leaves the integer in its lowest byte. A plain cast is ten times slower.
        smooth.mul_(1 / scales).add_(2**23 + 2**22 + _ZERO - shifts)
        return _Rounded(smooth.view(torch.int32).to(torch.uint8), scales, rest)


class _Product:
    """The integer product, by oneDNN, which has a fast path on more processors than ``torch._int_mm`` does."""

    def __init__(self, steps: Tensor, scales: Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(steps.to(torch.int8), [_USUAL_TOKENS, steps.shape[1]])
        self._scales = scales
        self._zeros = torch.zeros(len(steps), dtype=torch.int64)

    def __call__(self, values: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            values, 1.0, _ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )


@cache
def _pairs_overflow() -> bool:
    """A processor without VNNI adds each two neighbouring products in 16 bits."""
    side = _SMALLEST_WIDTH
    product = _Product(torch.full((side, side), _LEVELS), torch.ones(side))
    sums = product(torch.full((side, side), _ZERO + _LEVELS, dtype=torch.uint8))
    return bool((sums != side * _LEVELS**2).any())


def _weight_scales(weights: Tensor) -> Tensor:
    """For each output, the finest step at which nothing overflows."""
    scales = weights.abs().amax(1).clamp_min(1e-12) / _LEVELS
    if not _pairs_overflow():
        return scales
    pairs = weights[:, :-1:2] + weights[:, 1::2]
    return torch.maximum(scales, pairs.abs().amax(1) / _LARGEST_PAIR)


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear, rounder: _Rounder) -> None:
        super().__init__()
        weights = layer.weight.detach() * rounder.smoothing
        scales = _weight_scales(weights)
        weights.div_(scales[:, None]).round_()
        if rounder.kept is not None:
            sums = weights.sum(1) * scales
            self._rest = torch.cat([layer.weight.detach()[:, rounder.kept], sums[:, None]], 1).T
        self._product = _Product(weights, scales)
        self._bias = torch.zeros(len(weights)) if layer.bias is None else layer.bias.detach()
        self._round = rounder

    def forward(self, x: Tensor) -> Tensor:
        rounded = self._round(x.flatten(0, -2))
        result = self._product(rounded.values)
        torch.addcmul(self._bias, result, rounded.scales, out=result)
        if rounded.rest is not None:
            result.addmm_(rounded.rest, self._rest)
        return result.unflatten(0, x.shape[:-1])


def quantise(model: nn.Module, calibrate: Callable[[], object]) -> None:
    """Replace the linear layers that ``calibrate``, a forward pass, runs on many tokens an image.

    Those that see one token, as in a pooling head, cost little and matter much, so they stay.
    """
    names = {layer: name for name, layer in model.named_modules() if type(layer) is nn.Linear}
    ranges: dict[nn.Linear, tuple[Tensor, Tensor]] = {}
    readers: dict[nn.Linear, list[nn.Linear]] = defaultdict(list)
    latest: list[tuple[Tensor, nn.Linear]] = []

    def observe(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        x = inputs[0]
        if x[0].numel() < _FEWEST_TOKENS * x.shape[-1] or x.shape[-1] < _SMALLEST_WIDTH:
            return
        if not latest or latest[0][0] is not x:
            latest[:] = [(x, layer)]
            ranges[layer] = (x.flatten(0, -2).amin(0), x.flatten(0, -2).amax(0))
        readers[latest[0][1]].append(layer)

    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_pre_hook(observe))
        calibrate()
    if not readers:
        raise ValueError("it has no large linear layers")
    for first, layers in readers.items():
        rounder = _Rounder(*ranges[first], layers)
        for layer in layers:
            model.set_submodule(names[layer], Int8Linear(layer, rounder))
