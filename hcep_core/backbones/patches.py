"""A vector for each patch of an image, in the space of its embedding."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    import torch

_PROBE_SIDE = 256
_MOST_CELLS = 64
_ATTENTION_POWER = 0.25  # patches are weighted by this power of their attention, to quieten empty background


class Window(NamedTuple):
    """The rectangle of an upright image that a model sees, in shares of its width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def spread(self, values: np.ndarray, same_shape: bool = False) -> np.ndarray:
        """Values for the patches (..., rows, columns), on a grid over the whole image. What was cropped away gets 0.

        The grid's cells are about the size of a patch, unless it is to keep the ``same_shape``.
        """
        rows = _patch_of_each_cell(values.shape[-2], self.top, self.bottom, same_shape)
        columns = _patch_of_each_cell(values.shape[-1], self.left, self.right, same_shape)
        padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1)] * 2)
        return padded[..., rows[:, None] + 1, columns + 1]


class Features(NamedTuple):
    """The embeddings and patch vectors of a batch, from one forward pass."""

    embeddings: torch.Tensor
    """(n, d)."""
    grids: torch.Tensor
    """(n, rows, columns, d)."""
    attention: torch.Tensor | None = None
    """(n, rows * columns): each patch's share in the pooling, where the shares differ."""


@dataclass(frozen=True)
class Patches:
    """The patch vectors of one image."""

    embedding: np.ndarray
    """(d,), from the same forward pass."""
    vectors: np.ndarray
    """(rows, columns, d), of unit length."""
    weights: np.ndarray
    """(rows, columns): how much each counts, at about 1."""
    window: Window
    is_decoded: bool = False
    """Whether the vectors were rebuilt from stored codes."""

    @classmethod
    def of(cls, features: Features) -> list[Patches]:
        """A batch's. Attention points poorly by itself, but a weak power of it quietens empty background."""
        from torch.nn.functional import normalize

        grids = normalize(features.grids.float(), dim=-1).cpu().numpy()
        weights = np.ones(grids.shape[:3], np.float32)
        if features.attention is not None:
            attention = features.attention.float().cpu().numpy().reshape(weights.shape)
            weights = (attention * attention[0].size) ** _ATTENTION_POWER
        embeddings = features.embeddings.float().cpu().numpy()
        return list(map(cls, embeddings, grids, weights, repeat(Window())))


def _patch_of_each_cell(count: int, start: float, end: float, same_count: bool) -> np.ndarray:
    """Along one axis. Cells before the window get -1, and those after it ``count``."""
    n_cells = count if same_count else int(np.clip(round(count / (end - start)), 1, max(_MOST_CELLS, count)))
    centres = (np.arange(n_cells) + 0.5) / n_cells
    return np.floor((centres - start) / (end - start) * count).clip(-1, count).astype(int)


def window_of(preprocess: Callable[[Image.Image], torch.Tensor], size: tuple[int, int]) -> Window:
    """What ``preprocess`` keeps of a picture of this size, found with one whose red and green are its coordinates.

    That holds for any mixture of resizing, cropping and padding, however a library states it.
    """
    width, height = (max(2, round(side * _PROBE_SIDE / max(size))) for side in size)
    probe = np.full((height, width, 3), 255.0)
    probe[..., 0] *= (np.arange(width) + 0.5) / width
    probe[..., 1] *= (np.arange(height)[:, None] + 0.5) / height
    pictures = [probe.round(), np.zeros_like(probe), np.full_like(probe, 255)]
    seen, black, white = (np.asarray(preprocess(Image.fromarray(p.astype(np.uint8)))) for p in pictures)
    row, column = seen.shape[1] // 2, seen.shape[2] // 2
    span = white - black
    left, right = _ends((seen - black)[0, row], span[0, row])
    top, bottom = _ends((seen - black)[1, :, column], span[1, :, column])
    return Window(left, top, right, bottom)


def _ends(values: np.ndarray, span: np.ndarray) -> tuple[float, float]:
    """The coordinates at the two edges of a line of pixels. Padding, which has no ``span``, is left out of the fit."""
    inside = span > 0.99 * span.max()
    places = (np.arange(len(values)) + 0.5) / len(values)
    slope, start = np.polyfit(places[inside], values[inside] / span[inside], 1)
    return round(float(start), 2), round(float(start + max(slope, 0.01)), 2)


def as_grid(tokens: torch.Tensor) -> torch.Tensor:
    """(n, tokens, d) as (n, side, side, d), without the class and register tokens that come first."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].unflatten(1, (side, side))


def each_alone(pool: Callable[[torch.Tensor], torch.Tensor], grid: torch.Tensor) -> torch.Tensor:
    """What a pooling head makes of each patch of (n, rows, columns, d), as a sequence of one."""
    return pool(grid.flatten(0, 2)[:, None]).unflatten(0, grid.shape[:3])


@contextmanager
def outputs_of(module: torch.nn.Module) -> Iterator[list[torch.Tensor]]:
    """What a layer gives during this thread's forward pass."""
    outputs: list[torch.Tensor] = []
    thread = threading.get_ident()

    def keep(_module: object, _inputs: object, output: torch.Tensor) -> None:
        if threading.get_ident() == thread:
            outputs.append(output)

    with module.register_forward_hook(keep):
        yield outputs
