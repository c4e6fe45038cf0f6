"""Sparse activations, and the operations that touch only the weights of the active latents."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

# MERGED Sparse activations.
DEAD_AFTER = 5
"""Batches without firing."""


class Active(NamedTuple):
    """The active (example, latent) pairs of one level. Latent l's children are l * size to (l + 1) * size - 1."""

    examples: Tensor
    latents: Tensor
    values: Tensor


# MERGED What lets a HiSAE touch only the weights of its active latents.
_BLOCK = 8
_BLOCK_CELLS = 1 << 21
_PAIRS = 1 << 16

Gather = Callable[[Tensor, Tensor], Tensor]
"""Takes some rows of a table."""


def in_runs(*columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Active pairs in runs short enough that their temporaries reuse memory, where larger ones would fault in anew."""
    return zip(*(column.split(_PAIRS) for column in columns), strict=True)


def gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows)


class _IntoGrad(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.table = table
        context.rows = rows
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None]:
        if context.table.grad is None:
            context.table.grad = torch.zeros_like(context.table)
        context.table.grad.scatter_add_(0, context.rows[:, None].expand_as(gradients[0]), gradients[0])
        return None, None


def gather_into_grad(table: Tensor, rows: Tensor) -> Tensor:
    """As ``gather``, but the gradient goes straight into the table's ``grad``, sparing a table of zeros each time.

    That bypasses autograd's bookkeeping, so it serves the HiSAE's own training loop alone.
    """
    return _IntoGrad.apply(table, rows)


def top_children(x: Tensor, parents: Tensor, weights: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest activations (pairs, k) of each row of ``x`` under its parent, and which children give them.

    ``parents`` (pairs,) is sorted, and ``weights`` is (parents, children, d). Pairs are packed into blocks that share
    one parent's weights, so that a batched product does the work.
    """
    _, size, width = weights.shape
    distinct, family, counts = parents.unique_consecutive(return_inverse=True, return_counts=True)
    n_blocks = (counts + _BLOCK - 1) // _BLOCK
    packed_starts = (n_blocks.cumsum(0) - n_blocks) * _BLOCK
    plain_starts = counts.cumsum(0) - counts
    places = torch.arange(len(parents), device=x.device) + (packed_starts - plain_starts)[family]
    blocks = x.new_zeros(int(n_blocks.sum()) * _BLOCK, width).index_copy_(0, places, x).view(-1, _BLOCK, width)
    owners = distinct.repeat_interleave(n_blocks)

    step = max(1, _BLOCK_CELLS // (size * width))
    found = [
        (part @ weights[owner].mT).topk(k, sorted=False)
        for part, owner in zip(blocks.split(step), owners.split(step), strict=True)
    ]
    values = torch.cat([top.values for top in found]).view(-1, k)
    children = torch.cat([top.indices for top in found]).view(-1, k)
    return values[places], children[places]
