"""The concept bottleneck models that work from the concepts' names: label-free and post-hoc."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from hcep_core.backbones.cache import embed_texts
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.interventions import (
    Intervener,
    NamedCurves,
    concept_aucs,
    curves_by_scope,
    mean_or_none,
    score_network,
)
from hcep_core.concepts.networks.layers import CBM, ConceptNetwork, DeepNetwork
from hcep_core.concepts.networks.training import train_cem, train_hicem, train_network
from hcep_core.papers.concept_splitting import ConceptSplitting
from hcep_core.pursuit.metrics import mean_without
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run, Schedule, optimise
from hcep_core.store.results import save_baselines
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.types import Outcome


# MERGED What the baselines that work from the concepts' names share.
@dataclass(frozen=True)
class ConceptTexts:
    """Unit text embeddings (concepts, d) of the names in ``ConceptData.labels``, in order."""

    vectors: np.ndarray
    typical_cosine: float


def sparse_logits(features: np.ndarray, data: ConceptData, penalty: float, seed: int) -> np.ndarray:
    """(n, classes) from an elastic-net logistic regression on standardised features."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    features = (features - features[data.train].mean(0)) / (features[data.train].std(0) + 1e-9)
    model = LogisticRegression(
        C=1 / (penalty * len(data.train)), l1_ratio=0.99, solver="saga", tol=3e-3, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        scores = model.fit(features[data.train], data.y[data.train]).decision_function(features)
    logits = np.full((len(features), data.n_classes), -1e4, np.float32)
    logits[:, model.classes_] = scores if scores.ndim > 1 else np.column_stack([0 * scores, scores])
    return logits


def is_right(logits: np.ndarray, data: ConceptData) -> np.ndarray:
    """Booleans over the test images."""
    return logits[data.test].argmax(1) == data.y[data.test]


# MERGED The label-free CBM.
_CLIP_TYPICAL = 0.28
_CLIP_VISIBLE = 0.26
_INTERPRETABLE = 0.45


class LabelFreeScores(NamedTuple):
    """None where it keeps no concept."""

    right: np.ndarray | None = None
    discovered_auc: float | None = None


def label_free(data: ConceptData, texts: ConceptTexts, run: Run) -> LabelFreeScores:
    similarities = data.x @ texts.vectors.T
    strongest = np.sort(similarities[data.train], axis=0)[-5:].mean(0)
    visible = strongest > _CLIP_VISIBLE * texts.typical_cosine / _CLIP_TYPICAL
    if not visible.any():
        return LabelFreeScores()
    activations, kept = _learn_projections(data, similarities[:, visible], run)
    if not kept.any():
        return LabelFreeScores()
    activations = activations[:, kept]
    names = np.array(list(data.labels))[visible][kept].tolist()
    aucs = concept_aucs(activations[data.test], data.columns(names)[data.test])
    right = is_right(sparse_logits(activations, data, 2e-4, run.seed), data)
    return LabelFreeScores(right, mean_or_none(aucs[np.isin(names, data.bank)]))


def _learn_projections(data: ConceptData, similarities: np.ndarray, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Activations (n, concepts) whose cubes are trained to follow the similarities', and which of them do."""
    width = data.x.shape[1]
    x = torch.tensor(data.x * width**0.5, device=run.device)
    wanted = torch.tensor(similarities, device=run.device)
    start = run.random().normal(width, wanted.shape[1]) / width**0.5
    projection = nn.ParameterList([start])
    train = torch.tensor(data.train, device=run.device)
    check = torch.tensor(data.val if len(data.val) > 1 else data.train, device=run.device)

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


# MERGED Post-hoc CBMs.
class PostHocAccuracy(NamedTuple):
    """Whether each test image is answered rightly."""

    plain: np.ndarray
    hybrid: np.ndarray


def post_hoc(data: ConceptData, texts: ConceptTexts, run: Run) -> PostHocAccuracy:
    """PCBM classifies the projections on concept texts. PCBM-h adds a linear residual on the embeddings."""
    logits = sparse_logits(data.x @ texts.vectors.T, data, 1e-5, run.seed)
    inputs = data.x * data.x.shape[1] ** 0.5
    x = torch.tensor(inputs[data.train], device=run.device)
    y = torch.tensor(data.y[data.train].astype(np.int64), device=run.device)
    frozen = torch.tensor(logits[data.train], device=run.device)
    residual = nn.ParameterList([x.new_zeros(x.shape[1], data.n_classes), x.new_zeros(data.n_classes)])

    def loss(rows: Tensor) -> Tensor:
        weights, bias = residual
        return cross_entropy(frozen[rows] + x[rows] @ weights + bias, y[rows]) + 1e-3 * weights.square().mean()

    optimise(residual, loss, len(x), Schedule(20, 256, 1e-2, 20), run, "PCBM-h")
    weights, bias = (part.detach().cpu().numpy() for part in residual)
    return PostHocAccuracy(is_right(logits, data), is_right(logits + inputs @ weights + bias, data))


# MERGED The second paper's baselines, on stored embeddings.
class BaselineRow(TypedDict):
    model: str
    task_accuracy: float | None
    provided_auc: float | None
    discovered_auc: float | None
    without_leaks: NotRequired[dict[str, Any] | None]
    curves: NotRequired[NamedCurves]


def _answered(model: str, right: np.ndarray | None, data: ConceptData, discovered: float | None = None) -> BaselineRow:
    task = None if right is None else float(right.mean())
    row = BaselineRow(model=model, task_accuracy=task, provided_auc=None, discovered_auc=discovered)
    if right is not None and data.leaked.any():
        row["without_leaks"] = {"task_accuracy": mean_without(right, data.leaked)}
    return row


def _scored(model: str, network: ConceptNetwork, data: ConceptData) -> BaselineRow:
    scores = score_network(network, data)
    return cast(BaselineRow, {"model": model} | {k: v for k, v in scores.items() if k in BaselineRow.__annotations__})


def run_baselines(data: ConceptData, texts: ConceptTexts | None, run: Run) -> Iterator[BaselineRow]:
    """One row a model, trained as the paper trains them. Those that need text are left out without it."""
    recipe = ConceptSplitting()
    provided = Labelled(data.provided, data.truth(data.provided))
    plain = replace(recipe.plan, intervention_rate=0.0)

    box = train_network(DeepNetwork, provided, data, replace(plain, concept_weight=0.0), run, "Black box")
    yield _answered("Black box", Intervener(box, data.x[data.test]).unaided.labels == data.y[data.test], data)
    if texts:
        free = label_free(data, texts, run)
        yield _answered("LF-CBM", free.right, data, free.discovered_auc)
        accuracy = post_hoc(data, texts, run)
        yield _answered("PCBM", accuracy.plain, data)
        yield _answered("PCBM-h", accuracy.hybrid, data)
    yield _scored("CBM", train_network(CBM, provided, data, plain, run, "CBM"), data)

    cem = train_cem(data, recipe.cem_plan, run)
    yield _scored("CEM", cem, data)
    found = recipe.split_cem(cem, data, DiscoveryOptions(absent=data.needs_absent), run).found
    hicem = train_hicem(attach_truth(found, data), data, recipe.plan, run)
    yield {**_scored("HiCEM + Concept Splitting", hicem, data), "curves": curves_by_scope(hicem, data)}


# MERGED Training the second paper's baselines on a workspace.
def concept_texts(workspace: Workspace, data: ConceptData, progress: Progress) -> ConceptTexts | None:
    if not workspace.has_text:
        return None
    backbone = workspace.require_backbone()
    names = [name.rpartition("/")[2] for name in data.labels]
    typical = load_backbone(backbone, workspace.device, progress).typical_cosine
    return ConceptTexts(embed_texts(backbone, names, workspace.device, progress), typical)


def store_baselines(name: str, progress: Progress = silent) -> Outcome:
    """They are kept for the Evaluate page."""
    with exclusive(name):
        workspace = read_workspace(name)
        data = concept_data(workspace, sample_rows(workspace), workspace.tree)
        texts = concept_texts(workspace, data, progress)
        save_baselines(workspace, list(run_baselines(data, texts, Run(0, workspace.device, progress))))
    return {}
