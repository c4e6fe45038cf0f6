"""The second paper's baselines, trained on a workspace's embeddings."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, embedding_bag, leaky_relu, normalize

from hcep_core.backbones.cache import embed_texts
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.paper import Paper, within_cap
from hcep_core.concepts.discovery.recipes.pooling import Candidates, SubsetImages, frequent_latents
from hcep_core.concepts.hisae import DEAD_AFTER, Active
from hcep_core.concepts.interventions import Intervener, NamedCurves, accuracy_curves, concept_aucs, score_network
from hcep_core.concepts.matching import attach_truth
from hcep_core.concepts.networks.layers import (
    ConceptNetwork,
    Decision,
    DeepNetwork,
    Encoding,
    probabilities_of,
    uniform,
)
from hcep_core.concepts.networks.training import train_cem, train_hicem, train_network
from hcep_core.linalg.vectors import mean_or_none
from hcep_core.pursuit.metrics import mean_without
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Random, Run, Schedule, optimise
from hcep_core.store.results import save_baselines
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.types import Outcome

_HIDDEN = 128
_CLIP_TYPICAL = 0.28
_CLIP_VISIBLE = 0.26
_INTERPRETABLE = 0.45
DICTIONARY_SIZE = 12288
ACTIVE_LATENTS = 32
SCHEDULE = Schedule(300, 50000, 3e-4, 10, betas=(0.9, 0.99))
_CACHED_ROWS = 128


class BaselineRow(TypedDict):
    model: str
    task_accuracy: float | None
    provided_auc: float | None
    discovered_auc: float | None
    without_leaks: NotRequired[dict[str, Any] | None]
    curves: NotRequired[NamedCurves]


@dataclass(frozen=True)
class ConceptTexts:
    """Unit text embeddings (concepts, d) of the names in ``ConceptData.labels``, in order."""

    vectors: np.ndarray
    typical_cosine: float


def store_baselines(name: str, progress: Progress = silent) -> Outcome:
    """Train the baselines on a workspace, and keep their scores for the Evaluate page."""
    with exclusive(name):
        workspace = read_workspace(name)
        save_baselines(workspace, baselines_of(workspace, Run(0, workspace.device, progress)))
    return {}


def baselines_of(workspace: Workspace, run: Run) -> list[BaselineRow]:
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    texts = None
    if workspace.has_text:
        backbone = workspace.require_backbone()
        names = [name.rpartition("/")[2] for name in data.labels]
        typical = load_backbone(backbone, workspace.device, run.progress).typical_cosine
        texts = ConceptTexts(embed_texts(backbone, names, workspace.device, run.progress), typical)
    return list(run_baselines(data, texts, run))


def run_baselines(data: ConceptData, texts: ConceptTexts | None, run: Run) -> Iterator[BaselineRow]:
    """One row a model, trained as the paper trains them. Those that need text are left out without it."""
    recipe = ConceptSplitting()
    provided = ConceptLabels(data.provided, data.truth(data.provided))
    plain = replace(recipe.plan, intervention_rate=0.0)

    box = train_network(DeepNetwork, provided, data, replace(plain, concept_weight=0.0), run, "Black box")
    yield _row("Black box", Intervener(box, data.x[data.test]).unaided.classes, data)
    if texts:
        yield _label_free(data, texts, run)
        yield from _post_hoc(data, texts, run)
    yield _network_row("CBM", train_network(CBM, provided, data, plain, run, "CBM"), data)

    cem = train_cem(data, recipe.cem_plan, run)
    yield _network_row("CEM", cem, data)
    found = recipe.split_cem(cem, data, DiscoveryOptions(absent=data.needs_absent), run).found
    hicem = train_hicem(attach_truth(found, data), data, recipe.plan, run)
    yield {**_network_row("HiCEM + Concept Splitting", hicem, data), "curves": accuracy_curves(hicem, data)}


def _row(model: str, scores: np.ndarray, data: ConceptData, discovered_auc: float | None = None) -> BaselineRow:
    """For a model that cannot be corrected, from its class scores (test, classes)."""
    right = scores.argmax(1) == data.y[data.test]
    row = BaselineRow(model=model, task_accuracy=float(right.mean()), provided_auc=None, discovered_auc=discovered_auc)
    if data.leaked.any():
        row["without_leaks"] = {"task_accuracy": mean_without(right, data.leaked)}
    return row


def _network_row(model: str, network: ConceptNetwork, data: ConceptData) -> BaselineRow:
    scores = score_network(network, data)
    return cast(BaselineRow, {"model": model} | {k: v for k, v in scores.items() if k in BaselineRow.__annotations__})


class CBM(ConceptNetwork):
    """The concept bottleneck model: the class is predicted from the provided concepts' probabilities alone.

    Its head has two hidden layers, as in the authors' scripts, though their paper speaks of a single layer.
    """

    kind = "cbm"

    def _widths(self) -> tuple[int, int]:
        return self.n_top, _HIDDEN

    def _build(self, random: Random) -> None:
        self.first = uniform(random, self.n_top, self.n_top, _HIDDEN)
        self.first_bias = uniform(random, self.n_top, _HIDDEN)
        self.second = uniform(random, _HIDDEN, _HIDDEN, _HIDDEN)
        self.second_bias = uniform(random, _HIDDEN, _HIDDEN)

    def encode(self, x: Tensor) -> Encoding:
        return Encoding(torch.addmm(self.entry_bias, x, self.entry).T, [])

    def decide(self, encoding: Encoding, overrides: Tensor | None = None) -> Decision:
        probabilities = probabilities_of(encoding.logits, overrides)
        hidden = leaky_relu(torch.addmm(self.first_bias, probabilities.T, self.first))
        hidden = leaky_relu(torch.addmm(self.second_bias, hidden, self.second))
        return Decision(torch.addmm(self.head_bias, hidden, self.head), probabilities)


def _label_free(data: ConceptData, texts: ConceptTexts, run: Run) -> BaselineRow:
    """The label-free CBM. It has no scores where it keeps no concept."""
    empty = BaselineRow(model="LF-CBM", task_accuracy=None, provided_auc=None, discovered_auc=None)
    similarities = data.x @ texts.vectors.T
    strongest = np.sort(similarities[data.train], axis=0)[-5:].mean(0)
    visible = strongest > _CLIP_VISIBLE * texts.typical_cosine / _CLIP_TYPICAL
    if not visible.any():
        return empty
    activations, kept = _learn_projections(data, similarities[:, visible], run)
    if not kept.any():
        return empty
    activations = activations[:, kept]
    names = np.array(list(data.labels))[visible][kept].tolist()
    aucs = concept_aucs(activations[data.test], data.columns(names)[data.test])
    logits = _sparse_logits(activations, data, 2e-4, run.seed)
    return _row("LF-CBM", logits[data.test], data, mean_or_none(aucs[np.isin(names, data.bank)]))


def _learn_projections(data: ConceptData, similarities: np.ndarray, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Activations (n, concepts) whose cubes are trained to follow the similarities', and which of them do."""
    width = data.x.shape[1]
    x = run.tensor(data.x * width**0.5)
    wanted = run.tensor(similarities)
    start = run.random().normal(width, wanted.shape[1]) / width**0.5
    projection = nn.ParameterList([start])
    train = run.tensor(data.train)
    check = run.tensor(data.val if len(data.val) > 1 else data.train)

    def agreement(rows: Tensor) -> Tensor:
        made = x[rows] @ projection[0]
        target = wanted[rows]
        return cosine_similarity((made - made.mean(0)) ** 3, (target - target.mean(0)) ** 3, dim=0, eps=1e-20)

    def loss(rows: Tensor) -> Tensor:
        return 1 - agreement(train[rows]).mean()

    def validate() -> float:
        return 1 - agreement(check).mean().item()

    optimise(projection, loss, len(train), Schedule(1000, 50_000, 1e-3, 50), run, "LF-CBM", validate)
    return (x @ projection[0]).detach().cpu().numpy(), (agreement(check) > _INTERPRETABLE).cpu().numpy()


def _post_hoc(data: ConceptData, texts: ConceptTexts, run: Run) -> list[BaselineRow]:
    """The post-hoc CBM classifies the projections on concept texts. PCBM-h adds a linear residual on the embeddings."""
    logits = _sparse_logits(data.x @ texts.vectors.T, data, 1e-5, run.seed)
    inputs = data.x * data.x.shape[1] ** 0.5
    x = run.tensor(inputs[data.train])
    y = run.tensor(data.y[data.train].astype(np.int64))
    frozen = run.tensor(logits[data.train])
    residual = nn.ParameterList([x.new_zeros(x.shape[1], data.n_classes), x.new_zeros(data.n_classes)])

    def loss(rows: Tensor) -> Tensor:
        weights, bias = residual
        return cross_entropy(frozen[rows] + x[rows] @ weights + bias, y[rows]) + 1e-3 * weights.square().mean()

    optimise(residual, loss, len(x), Schedule(20, 256, 1e-2), run, "PCBM-h")
    weights, bias = (part.detach().cpu().numpy() for part in residual)
    hybrid = logits + inputs @ weights + bias
    return [_row("PCBM", logits[data.test], data), _row("PCBM-h", hybrid[data.test], data)]


def _sparse_logits(features: np.ndarray, data: ConceptData, penalty: float, seed: int) -> np.ndarray:
    """(n, classes) from an elastic-net logistic regression on standardised features."""
    features = (features - features[data.train].mean(0)) / (features[data.train].std(0) + 1e-9)
    model = LogisticRegression(
        C=1 / (penalty * len(data.train)), l1_ratio=0.99, solver="saga", tol=3e-3, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        scores = model.fit(features[data.train], data.y[data.train]).decision_function(features)
    logits = np.full((len(features), data.n_classes), -1e4, np.float32)
    logits[:, model.classes_] = scores if scores.ndim > 1 else np.column_stack([0 * scores, scores])
    return logits


class ConceptSplitting(Paper):
    """One-level Concept Splitting, which came before the second paper: a BatchTopK autoencoder for each concept."""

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
