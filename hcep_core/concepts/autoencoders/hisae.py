"""The hierarchical sparse autoencoder (section 3.1)."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hcep_core.concepts.loop import Run, optimise
from hcep_core.concepts.recipes import Schedule

DEAD_AFTER = 5
_BLOCK, _BLOCK_CELLS, _PAIRS = 8, 1 << 21, 1 << 16


class Active(NamedTuple):
    """The active (example, latent) pairs of one level. Latent l's children are l * size to (l + 1) * size - 1."""

    examples: Tensor
    latents: Tensor
    values: Tensor


def _parts(*columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Active pairs in runs short enough that their temporaries reuse memory, where larger ones would fault in anew."""
    return zip(*(column.split(_PAIRS) for column in columns), strict=True)


class _Rows(torch.autograd.Function):
    """Rows of a parameter. Their gradient goes straight into its ``grad``, sparing a table of zeros each step."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.table, context.rows = table, rows
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None]:
        if context.table.grad is None:
            context.table.grad = torch.zeros_like(context.table)
        context.table.grad.scatter_add_(0, context.rows[:, None].expand_as(gradients[0]), gradients[0])
        return None, None


class HiSAE(nn.Module):
    """Level i has ``sizes[i]`` latents under each latent of the level above, of which ``ks[i]`` may be active."""

    def __init__(self, width: int, sizes: Sequence[int], ks: Sequence[int], seed: int = 0) -> None:
        super().__init__()
        self.sizes, self.ks, self._generator = (
            tuple(sizes),
            tuple(map(min, ks, sizes)),
            torch.Generator().manual_seed(seed),
        )
        starts = [
            normalize(torch.randn(prod(sizes[: n + 1]), width, generator=self._generator)) for n in range(len(sizes))
        ]
        # Finer levels start quiet, and add detail to what the levels above explain.
        self.encoders = nn.ParameterList(start * 0.1**level / ks[level] ** 0.5 for level, start in enumerate(starts))
        self.decoders = nn.ParameterList(starts)
        self.bias = nn.Parameter(torch.zeros(width))
        self._silences = [torch.zeros(len(start), dtype=torch.int16) for start in starts]
        self._worst = torch.zeros(0, width)

    @torch.no_grad()
    def _choose(self, level: int, x: Tensor, examples: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """The top k children of each active pair. Pairs are packed by parent into blocks that share its weights."""
        size, k = self.sizes[level], self.ks[level]
        if level == 0:
            values, latents = (x @ self.encoders[0].T).topk(k, sorted=False)
        else:
            parents, order = parents.sort()
            examples = examples[order]
            distinct, family, counts = parents.unique_consecutive(return_inverse=True, return_counts=True)
            blocks = (counts + _BLOCK - 1) // _BLOCK
            shifts = (blocks.cumsum(0) - blocks) * _BLOCK - (counts.cumsum(0) - counts)
            places = torch.arange(len(parents), device=x.device) + shifts[family]
            packed = x.new_zeros(int(blocks.sum()) * _BLOCK, x.shape[1]).index_copy_(0, places, x[examples])
            owners, weights = distinct.repeat_interleave(blocks), self.encoders[level].view(-1, size, x.shape[1])
            step = max(1, _BLOCK_CELLS // (size * x.shape[1]))
            found = [
                (part @ weights[owner].mT).topk(k, sorted=False)
                for part, owner in zip(packed.view(-1, _BLOCK, x.shape[1]).split(step), owners.split(step), strict=True)
            ]
            values, latents = (torch.cat(parts).view(-1, k)[places] for parts in zip(*found, strict=True))
            latents += parents[:, None] * size
        return examples[:, None].expand_as(values)[values > 0], latents[values > 0]

    def encode(self, x: Tensor) -> list[Active]:
        """Each level's active pairs. A slot whose activation is zero is not active, and opens no sub-encoder."""
        x = x - self.bias
        examples = latents = torch.arange(len(x), device=x.device)
        levels = []
        for level, encoder in enumerate(self.encoders):
            if len(examples):
                examples, latents = self._choose(level, x, examples, latents)
            values = [
                (_Rows.apply(encoder, ids) * x.index_select(0, rows)).sum(1) for rows, ids in _parts(examples, latents)
            ]
            levels.append(Active(examples, latents, torch.cat(values)))
        return levels

    def reconstructions(self, x: Tensor, levels: list[Active]) -> list[Tensor]:
        """From the top level alone, from the top two, and so on to all."""
        totals = [self.bias.expand_as(x)]
        for active, decoder in zip(levels, self.decoders, strict=True):
            total = totals[-1]
            for examples, latents, values in _parts(*active):
                total = total.index_add(0, examples, values[:, None] * _Rows.apply(decoder, latents))
            totals.append(total)
        return totals[1:]

    def loss(self, x: Tensor, top_weight: float = 0.0) -> Tensor:
        """Mean squared error, plus ``top_weight`` times that of each partial reconstruction."""
        levels = self.encode(x)
        rebuilt = self.reconstructions(x, levels)
        for silence, active in zip(self._silences, levels, strict=True):
            silence.add_(1).clamp_(max=DEAD_AFTER)[active.latents.cpu()] = 0
        errors = torch.stack([(partial - x).square().mean(1) for partial in rebuilt])
        self._worst = (x - self.bias)[errors[0].topk(max(1, len(x) // 4)).indices].detach()
        return errors[-1].mean() + top_weight * errors[:-1].mean(1).sum()

    @torch.no_grad()
    def start_from(self, x: Tensor, seed: int) -> None:
        """Point each family of latents at far-apart examples of its parent, as k-means++ would.

        Siblings start at right angles to what their examples share, or that alone would pick one winner for all.
        """
        from sklearn.cluster import kmeans_plusplus

        examples, parents = torch.arange(len(x), device=x.device), x.new_zeros(len(x), dtype=torch.int64)
        for level, size in enumerate(self.sizes):
            for parent in parents.unique().tolist():
                own = x[examples[parents == parent]] - self.bias
                shared = normalize(own.mean(0), dim=0) * (level > 0)
                if len(own) >= size:
                    apart = normalize(own - (own @ shared)[:, None] * shared)
                    starts = apart[kmeans_plusplus(apart.cpu().numpy(), size, random_state=seed)[1]]
                    self.decoders[level][parent * size : (parent + 1) * size] = starts
                    self.encoders[level][parent * size : (parent + 1) * size] = starts / self.ks[level]
            examples, parents, _ = self.encode(x)[level]

    def count_dead(self) -> list[int]:
        """For each level, the latents that have not fired for five batches."""
        return [int((silence >= DEAD_AFTER).sum()) for silence in self._silences]

    @torch.no_grad()
    def revive(self) -> None:
        """Point dead top latents at badly explained examples, and redraw the dead children of living parents."""
        for level, silence in enumerate(self._silences):
            dead = silence >= DEAD_AFTER
            if level:
                dead &= (self._silences[level - 1] == 0).repeat_interleave(self.sizes[level])
            latents = dead.nonzero()[:, 0]
            latents = latents[torch.randperm(len(latents), generator=self._generator)[: len(self._worst)]]
            fresh = torch.randn(len(latents), len(self.bias), generator=self._generator).to(self.bias.device)
            fresh = normalize(fresh if level else self._worst[: len(latents)])
            self.decoders[level][latents] = fresh
            self.encoders[level][latents] = fresh * self.encoders[level][:1024].norm(dim=1).mean()
            silence[latents] = 0

    @torch.no_grad()
    def normalise(self) -> None:
        for decoder in self.decoders:
            decoder.div_(decoder.norm(dim=1, keepdim=True).clamp_min(1e-8))


def fit_hisae(
    x: Tensor,
    sizes: Sequence[int],
    ks: Sequence[int],
    schedule: Schedule,
    run: Run,
    stage: str,
    as_published: bool = False,
) -> HiSAE:
    """Unless ``as_published``, latents start far apart, each level has a loss of its own, and the dead are revived."""
    model, steps = HiSAE(x.shape[1], sizes, ks, run.seed).to(x.device), 0
    model.bias.data.copy_(x.mean(0))
    if not as_published:
        model.start_from(x[:5000], run.seed % 2**32)
    last_revival = max(schedule.epochs * -(-len(x) // schedule.batch_size), schedule.least_steps) // 2

    def tidy() -> None:
        nonlocal steps
        steps += 1
        if steps % (2 * DEAD_AFTER) == 0 and steps <= last_revival and not as_published:
            model.revive()
        model.normalise()

    optimise(
        model,
        lambda rows: model.loss(x[rows], 0.0 if as_published else 1.0),
        len(x),
        schedule,
        run,
        stage,
        after_step=tidy,
    )
    return model
