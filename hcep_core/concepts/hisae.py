"""The hierarchical sparse autoencoder (HiSAE) of the second paper, section 3.1.

Activations are kept as lists of (example, latent) pairs, so that a step touches only the active latents' weights.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hcep_core.concepts.tensors import as_inputs, as_training_inputs, load_module, save_module
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Random, Run, Schedule, optimise

DEAD_AFTER = 5
"""Batches without firing, after which a latent counts as dead."""
_BLOCK = 8
_BLOCK_CELLS = 1 << 21
_PAIRS = 1 << 16
_MOST_STARTING_ROWS = 5000


class Active(NamedTuple):
    """The active (example, latent) pairs of one level. Latent l's children are l * size to (l + 1) * size - 1."""

    examples: Tensor
    latents: Tensor
    values: Tensor


class HiSAEOutput(NamedTuple):
    reconstruction: Tensor
    """(n, width)."""
    levels: list[Active]


class HiSAE(nn.Module):
    """A hierarchical sparse autoencoder. A latent can be active only where its parent is.

    Args:
        width: The length of an input.
        sizes: For each level, the number of latents under each latent of the level above.
        ks: For each level, how many of those may be active at once.
        seed: Seeds the weights, and ``fit``.
    """

    def __init__(self, width: int, sizes: Sequence[int], ks: Sequence[int], seed: int = 0) -> None:
        super().__init__()
        if not len(sizes) or len(sizes) != len(ks) or min(width, *sizes, *ks) < 1:
            raise HcepError("A HiSAE needs a size and a k for each level, and these and its width must be 1 or more.")
        self.width = int(width)
        self.sizes = tuple(int(size) for size in sizes)
        self.ks = tuple(int(min(k, size)) for k, size in zip(ks, sizes, strict=True))
        self.seed = int(seed)
        self._random = Random(self.seed)
        counts = [math.prod(self.sizes[: level + 1]) for level in range(len(sizes))]
        starts = [normalize(self._random.normal(count, width)) for count in counts]
        # Finer levels start small, and add detail to what the levels above explain.
        self.encoders = nn.ParameterList(start * 0.1**level / ks[level] ** 0.5 for level, start in enumerate(starts))
        self.decoders = nn.ParameterList(starts)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> HiSAEOutput:
        """The reconstruction of inputs (n, width), and each level's active ``examples``, ``latents`` and ``values``."""
        x = as_inputs(x, self.width, self.bias)
        levels = self.encode(x)
        return HiSAEOutput(self.reconstructions(x, levels)[-1], levels)

    def activations(self, x: Tensor, level: int = 0) -> Tensor:
        """(n, latents of a level), mostly zero. Latent l's children are l * size to (l + 1) * size - 1."""
        x = as_inputs(x, self.width, self.bias)
        active = self.encode(x)[level]
        dense = x.new_zeros(len(x), len(self.encoders[level]))
        return dense.index_put((active.examples, active.latents), active.values)

    def fit(
        self,
        x: Tensor,
        *,
        epochs: int = 30,
        batch_size: int = 256,
        learning_rate: float = 1e-2,
        progress: Progress = silent,
    ) -> Self:
        """Start the latents at far-apart rows of ``x`` (n, width), and train them, reviving those that die."""
        if min(epochs, batch_size) < 1:
            raise HcepError("The epochs and the batch size must each be 1 or more.")
        inputs = as_training_inputs(x, self.width, self.bias)
        schedule = Schedule(epochs, batch_size, learning_rate, anneal=True)
        self.start_from(inputs)
        self.learn(inputs, schedule, Run(self.seed, str(inputs.device), progress), "Training the HiSAE", revive=True)
        return self

    def save(self, file: str | Path) -> None:
        """As one safetensors file."""
        save_module(self, {"width": self.width, "sizes": self.sizes, "ks": self.ks, "seed": self.seed}, file)

    @classmethod
    def load(cls, file: str | Path) -> Self:
        """What ``save`` wrote, on the CPU."""
        return load_module(cls.__name__, cls, file)

    @torch.no_grad()
    def _choose(self, level: int, x: Tensor, examples: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """The examples and latents of a level's active pairs, given those of the level above."""
        size = self.sizes[level]
        if level == 0:
            values, latents = (x @ self.encoders[0].T).topk(self.ks[0], sorted=False)
        else:
            parents, order = parents.sort()
            examples = examples[order]
            weights = self.encoders[level].view(-1, size, self.width)
            values, children = _top_children(x[examples], parents, weights, self.ks[level])
            latents = parents[:, None] * size + children
        return examples[:, None].expand_as(values)[values > 0], latents[values > 0]

    def encode(self, x: Tensor, training: bool = False) -> list[Active]:
        """Each level's active pairs. A slot whose activation is zero is not active, and opens no sub-encoder."""
        x = x - self.bias
        examples = torch.arange(len(x), device=x.device)
        latents = torch.zeros_like(examples)
        levels = []
        for level, encoder in enumerate(self.encoders):
            if len(examples):
                examples, latents = self._choose(level, x, examples, latents)
            runs = _in_runs(examples, latents)
            values = [(_gather(encoder, ids, training) * x.index_select(0, rows)).sum(1) for rows, ids in runs]
            levels.append(Active(examples, latents, torch.cat(values)))
        return levels

    def reconstructions(self, x: Tensor, levels: list[Active], training: bool = False) -> list[Tensor]:
        """Reconstructions (n, width) from the top level alone, from the top two, and so on to all."""
        total = self.bias.expand_as(x)
        totals = []
        for active, decoder in zip(levels, self.decoders, strict=True):
            for examples, latents, values in _in_runs(*active):
                total = total.index_add(0, examples, values[:, None] * _gather(decoder, latents, training))
            totals.append(total)
        return totals

    def training_loss(self, x: Tensor, top_weight: float = 0.0, revival: "Revival | None" = None) -> Tensor:
        """Mean squared error, plus ``top_weight`` times that of each partial reconstruction. Only for ``backward``."""
        levels = self.encode(x, training=True)
        rebuilt = self.reconstructions(x, levels, training=True)
        errors = torch.stack([(partial - x).square().mean(1) for partial in rebuilt])
        if revival:
            revival.observe(x - self.bias, levels, errors[0])
        return errors[-1].mean() + top_weight * errors[:-1].mean(1).sum()

    def learn(self, x: Tensor, schedule: Schedule, run: Run, stage: str, revive: bool = False) -> None:
        """Train from the present weights. Dead latents are revived only in the first half, so that they can settle."""
        if run.untrained:
            return
        revival = Revival(self.encoders, self.decoders, self._random) if revive else None
        last_revival = max(schedule.epochs * math.ceil(len(x) / schedule.batch_size), schedule.least_steps) // 2
        steps = itertools.count(1)

        def loss(rows: Tensor) -> Tensor:
            return self.training_loss(x[rows], 1.0, revival)

        def after_step() -> None:
            step = next(steps)
            if revival and step % (2 * DEAD_AFTER) == 0 and step <= last_revival:
                revival.revive()
            self.normalise()

        optimise(self, loss, len(x), schedule, run, stage, after_step=after_step)

    @torch.no_grad()
    def start_from(self, x: Tensor) -> None:
        """Centre on ``x``, and point each family of latents at far-apart examples of its parent, as k-means++ would.

        Siblings start at right angles to what their examples share, or that alone would pick one winner for all.
        """
        from sklearn.cluster import kmeans_plusplus

        self.bias.copy_(x.mean(0))
        x = x[:_MOST_STARTING_ROWS]
        examples = torch.arange(len(x), device=x.device)
        parents = torch.zeros_like(examples)
        for level, size in enumerate(self.sizes):
            for parent in parents.unique().tolist():
                own = x[examples[parents == parent]] - self.bias
                if len(own) < size:
                    continue
                if level:
                    shared = normalize(own.mean(0), dim=0)
                    own = own - (own @ shared)[:, None] * shared
                own = normalize(own)
                starts = own[kmeans_plusplus(own.cpu().numpy(), size, random_state=self.seed % 2**32)[1]]
                family = slice(parent * size, (parent + 1) * size)
                self.decoders[level][family] = starts
                self.encoders[level][family] = starts / self.ks[level]
            examples, parents, _ = self.encode(x)[level]

    @torch.no_grad()
    def normalise(self) -> None:
        """Scale each decoder row to unit length."""
        for decoder in self.decoders:
            normalize(decoder, eps=1e-8, out=decoder)


class Revival:
    """Finds a HiSAE's dead latents as it trains, and gives them another start."""

    def __init__(self, encoders: nn.ParameterList, decoders: nn.ParameterList, random: Random) -> None:
        self._encoders = encoders
        self._decoders = decoders
        self._random = random
        self._idle_batches = [
            torch.zeros(len(encoder), dtype=torch.int16, device=encoder.device) for encoder in encoders
        ]
        self._worst = encoders[0].new_zeros(0, encoders[0].shape[1])

    def observe(self, centred: Tensor, levels: list[Active], errors: Tensor) -> None:
        """Note which latents fired on a batch (n, d), and the quarter of it that the top level explained worst."""
        for idle, active in zip(self._idle_batches, levels, strict=True):
            idle.add_(1).clamp_(max=DEAD_AFTER)
            idle.index_fill_(0, active.latents, 0)
        self._worst = centred[errors.topk(max(1, len(centred) // 4)).indices].detach()

    def dead(self, level: int) -> Tensor:
        """The latents of a level that have not fired for five batches, though their parent just did."""
        dead = self._idle_batches[level] >= DEAD_AFTER
        if level:
            above = self._idle_batches[level - 1]
            dead &= (above == 0).repeat_interleave(len(dead) // len(above))
        return dead.nonzero()[:, 0]

    @torch.no_grad()
    def revive(self) -> None:
        """Point dead top latents at badly explained examples, and redraw the dead of the other levels."""
        for level, (encoder, decoder) in enumerate(zip(self._encoders, self._decoders, strict=True)):
            latents = self.dead(level)
            order = self._random.permutation(len(latents)).to(latents.device)
            latents = latents[order[: len(self._worst)]]
            drawn = self._random.normal(len(latents), encoder.shape[1]).to(encoder)
            fresh = normalize(drawn if level else self._worst[: len(latents)])
            decoder[latents] = fresh
            encoder[latents] = fresh * encoder[:1024].norm(dim=1).mean()
            self._idle_batches[level][latents] = 0


def _in_runs(*columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Active pairs in runs short enough that their temporaries reuse memory, where larger ones would fault in anew."""
    return zip(*(column.split(_PAIRS) for column in columns), strict=True)


def _top_children(x: Tensor, parents: Tensor, weights: Tensor, k: int) -> tuple[Tensor, Tensor]:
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


def _gather(table: Tensor, rows: Tensor, training: bool) -> Tensor:
    """Some rows of a table. In training their gradient goes straight into its ``grad``, sparing a table of zeros.

    That bypasses autograd's bookkeeping, so it serves the HiSAE's own loss alone. With ``_in_runs`` it takes a step at
    the paper's size from 0.75 s to 0.53 s on one core.
    """
    return _IntoGrad.apply(table, rows) if training else table.index_select(0, rows)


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
