"""One-level Concept Splitting, which came before the second paper: a BatchTopK autoencoder for each concept."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.discovery.recipes.base import Request
from hcep_core.concepts.discovery.recipes.paper import Paper, within_cap
from hcep_core.concepts.discovery.recipes.pooling import Candidates, Pool, Seen, firing_of
from hcep_core.concepts.hisae import DEAD_AFTER, Active
from hcep_core.runtime.training import Run, Schedule, optimise

# MERGED The BatchTopK autoencoder of one-level Concept Splitting.
_CACHED_ROWS = 128


class BatchTopK(nn.Module):
    """Keeps the n * k largest activations of a batch of n. Dead latents learn to explain the residual."""

    def __init__(self, width: int, size: int, k: int, seed: int = 0) -> None:
        super().__init__()
        start = normalize(torch.randn(size, width, generator=torch.Generator().manual_seed(seed)))
        self.k = min(k, size)
        self._silence: Tensor
        self.register_buffer("_silence", torch.zeros(size), persistent=False)
        self.encoder = nn.Parameter(start / k)
        self.decoder = nn.Parameter(start.clone())
        self.bias = nn.Parameter(torch.zeros(width))

    def _prepare(self, x: Tensor) -> Tensor:
        return (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 1e-5) - self.bias

    def _active(self, x: Tensor, examples: Tensor, latents: Tensor) -> Active:
        return Active(
            examples, latents, (self.encoder.index_select(0, latents) * x.index_select(0, examples)).sum(1).relu()
        )

    def _decode(self, x: Tensor, active: Active) -> Tensor:
        return torch.zeros_like(x).index_add(
            0, active.examples, active.values[:, None] * self.decoder.index_select(0, active.latents)
        )

    def encode(self, x: Tensor) -> list[Active]:
        x = self._prepare(x)
        with torch.no_grad():
            scores = (x @ self.encoder.T).flatten()
            # The k-th largest of a part is no more than that of the whole, so it safely thins the search.
            part = scores[:: 16 if len(scores) > 64 * len(x) * self.k else 1]
            near = (scores >= part.topk(len(x) * self.k, sorted=False).values.min().clamp_min(1e-12)).nonzero()[:, 0]
            chosen = near[scores[near].topk(min(len(near), len(x) * self.k), sorted=False).indices]
        return [self._active(x, chosen // len(self.encoder), chosen % len(self.encoder))]

    def loss(self, x: Tensor) -> Tensor:
        active = self.encode(x)[0]
        x = self._prepare(x)
        residual = x - self._decode(x, active)
        self._silence.add_(1).index_fill_(0, active.latents, 0)
        loss = residual.square().mean()
        dead = (self._silence >= DEAD_AFTER).nonzero()[:, 0]
        if len(dead):
            encoder = self.encoder[dead]
            decoder = self.decoder[dead]
            for part, wanted in zip(x.split(_CACHED_ROWS), residual.detach().split(_CACHED_ROWS), strict=True):
                scores = part @ encoder.T
                values, latents = scores.topk(min(512, len(dead)), sorted=False)
                rebuilt = embedding_bag(latents, decoder, per_sample_weights=values.relu(), mode="sum")
                loss = loss + (rebuilt - wanted).square().sum() / x.numel() / 32
        return loss


def fit_batch_top_k(x: Tensor, size: int, k: int, schedule: Schedule, run: Run, stage: str) -> BatchTopK:
    model = BatchTopK(x.shape[1], size, k, run.seed).to(x.device)

    def tidy() -> None:
        model.decoder.data.copy_(normalize(model.decoder.data))

    if not run.untrained:
        optimise(model, lambda rows: model.loss(x[rows]), len(x), schedule, run, stage, after_step=tidy)
    return model


# MERGED One-level Concept Splitting, which came before the second paper: a BatchTopK autoencoder for each concept.
DICTIONARY_SIZE = 12288
ACTIVE_LATENTS = 32
SCHEDULE = Schedule(300, 50000, 3e-4, 10, betas=(0.9, 0.99))


class ConceptSplitting(Paper):
    def pool(self, request: Request, seen: Seen, subset: ParentSubset, inside: np.ndarray, learnt: np.ndarray) -> Pool:
        run = request.run
        inputs = torch.tensor(learnt, device=run.device)
        schedule = within_cap(SCHEDULE, run)
        model = fit_batch_top_k(inputs, DICTIONARY_SIZE, ACTIVE_LATENTS, schedule, run, f"Splitting {subset}")
        with torch.no_grad():
            labels = firing_of(model.encode(inputs)[0], len(learnt)).strengths > 0
        return Pool(subset, seen.rows[inside], [learnt], Candidates.join([labels]))
