"""One-level Concept Splitting, which came before the second paper: a BatchTopK autoencoder for each concept."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.paper import Paper, within_cap
from hcep_core.concepts.discovery.recipes.pooling import Candidates, SubsetImages, frequent_latents
from hcep_core.concepts.hisae import DEAD_AFTER, Active
from hcep_core.runtime.training import Random, Run, Schedule, optimise

DICTIONARY_SIZE = 12288
ACTIVE_LATENTS = 32
SCHEDULE = Schedule(300, 50000, 3e-4, 10, betas=(0.9, 0.99))
_CACHED_ROWS = 128


class ConceptSplitting(Paper):
    def candidates(self, images: SubsetImages, data: ConceptData, options: DiscoveryOptions, run: Run) -> Candidates:
        x = run.tensor(images.cem_embeddings)
        model = fit_batch_top_k(x, DICTIONARY_SIZE, ACTIVE_LATENTS, SCHEDULE, run, f"Splitting {images.subset}")
        _, activations = frequent_latents(model.encode(x), len(x))
        return Candidates([activations > 0], [images.cem_embeddings])


class BatchTopK(nn.Module):
    """Keeps the n * k largest activations of a batch of n. Dead latents learn to explain the residual."""

    def __init__(self, width: int, size: int, k: int, seed: int = 0) -> None:
        super().__init__()
        start = normalize(Random(seed).normal(size, width))
        self.k = min(k, size)
        self._silence: Tensor
        self.register_buffer("_silence", torch.zeros(size), persistent=False)
        self.encoder = nn.Parameter(start / k)
        self.decoder = nn.Parameter(start.clone())
        self.bias = nn.Parameter(torch.zeros(width))

    def _prepare(self, x: Tensor) -> Tensor:
        return (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 1e-5) - self.bias

    def encode(self, x: Tensor) -> Active:
        x = self._prepare(x)
        with torch.no_grad():
            scores = (x @ self.encoder.T).flatten()
            # The k-th largest of a part is no more than that of the whole, so it safely thins the search.
            part = scores[:: 16 if len(scores) > 64 * len(x) * self.k else 1]
            near = (scores >= part.topk(len(x) * self.k, sorted=False).values.min().clamp_min(1e-12)).nonzero()[:, 0]
            chosen = near[scores[near].topk(min(len(near), len(x) * self.k), sorted=False).indices]
        examples = chosen // len(self.encoder)
        latents = chosen % len(self.encoder)
        values = (self.encoder.index_select(0, latents) * x.index_select(0, examples)).sum(1).relu()
        return Active(examples, latents, values)

    def loss(self, x: Tensor) -> Tensor:
        active = self.encode(x)
        x = self._prepare(x)
        parts = active.values[:, None] * self.decoder.index_select(0, active.latents)
        residual = x - torch.zeros_like(x).index_add(0, active.examples, parts)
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

    def normalise() -> None:
        model.decoder.data.copy_(normalize(model.decoder.data))

    optimise(
        model, lambda rows: model.loss(x[rows]), len(x), within_cap(schedule, run), run, stage, after_step=normalise
    )
    return model
