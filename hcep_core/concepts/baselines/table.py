"""The second paper's baselines, on stored embeddings."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.pipeline import concept_aucs, mean_or_none, score_network, train_cem, train_hicem
from hcep_core.concepts.discovery.splitting import Splitting, attach_truth, split_concepts
from hcep_core.concepts.interventions.curves import curves_by_scope
from hcep_core.concepts.loop import Run, optimise
from hcep_core.concepts.networks.training import train_network
from hcep_core.concepts.recipes import PAPER, Schedule

COLUMNS = ("task_accuracy", "provided_auc", "discovered_auc")
_CLIP_TYPICAL, _CLIP_VISIBLE, _INTERPRETABLE = 0.28, 0.26, 0.45


@dataclass(frozen=True)
class ConceptTexts:
    """Unit text embeddings (concepts, d) of the names in ``ConceptData.labels``, in order."""

    vectors: np.ndarray
    typical_cosine: float


def run_baselines(data: ConceptData, texts: ConceptTexts | None, run: Run) -> Iterator[dict[str, Any]]:
    """One row a model, trained as the paper trains them. Those that need text are left out without it."""

    def row(model: str, scores: dict[str, Any]) -> dict[str, Any]:
        return {"model": model} | {column: scores.get(column) for column in COLUMNS}

    tree, plain = data.provided, replace(PAPER, intervention_rate=0.0)
    box = train_network(
        "deep-hicem", tree, data.truth(tree), data, replace(plain, concept_weight=0.0), run, "Black box"
    )
    yield row("Black box", {"task_accuracy": score_network(box, data)["task_accuracy"]})
    if texts:
        yield row("LF-CBM", _label_free(data, texts, run))
        post_hoc, hybrid = _post_hoc(data, texts, run)
        yield row("PCBM", {"task_accuracy": post_hoc})
        yield row("PCBM-h", {"task_accuracy": hybrid})
    yield row("CBM", score_network(train_network("cbm", tree, data.truth(tree), data, plain, run, "CBM"), data))
    cem = train_cem(data, PAPER, run)
    yield row("CEM", score_network(cem, data))
    found = attach_truth(split_concepts(data, cem, Splitting("batch-top-k", absent=data.needs_absent), run), data)
    hicem = train_hicem(found, data, PAPER, run)
    yield row("HiCEM + Concept Splitting", score_network(hicem, data)) | {"curves": curves_by_scope(hicem, data)}


def _sparse_logits(features: np.ndarray, data: ConceptData, penalty: float, seed: int) -> np.ndarray:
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


def _accuracy(logits: np.ndarray, data: ConceptData) -> float:
    return float((logits[data.test].argmax(1) == data.y[data.test]).mean())


def _post_hoc(data: ConceptData, texts: ConceptTexts, run: Run) -> tuple[float, float]:
    """PCBM classifies the projections on concept texts. PCBM-h adds a linear residual on the embeddings."""
    logits = _sparse_logits(data.x @ texts.vectors.T, data, 1e-5, run.seed)
    inputs = data.x * data.x.shape[1] ** 0.5
    x, y, frozen = (torch.tensor(a[data.train], device=run.device) for a in (inputs, data.y.astype(np.int64), logits))
    residual = nn.ParameterList([x.new_zeros(x.shape[1], data.n_classes), x.new_zeros(data.n_classes)])

    def loss(rows: Tensor) -> Tensor:
        return (
            cross_entropy(frozen[rows] + x[rows] @ residual[0] + residual[1], y[rows])
            + 1e-3 * residual[0].square().mean()
        )

    optimise(residual, loss, len(x), Schedule(20, 256, 1e-2, 20), run, "PCBM-h")
    weights, bias = (part.detach().cpu().numpy() for part in residual)
    return _accuracy(logits, data), _accuracy(logits + inputs @ weights + bias, data)


def _label_free(data: ConceptData, texts: ConceptTexts, run: Run) -> dict[str, float | None]:
    """Learn projections whose cubed activations follow image-text similarities, and keep those that do."""
    similarities = data.x @ texts.vectors.T
    visible = (
        np.sort(similarities[data.train], axis=0)[-5:].mean(0) > _CLIP_VISIBLE * texts.typical_cosine / _CLIP_TYPICAL
    )
    if not visible.any():
        return {}
    x, wanted = (
        torch.tensor(a, device=run.device) for a in (data.x * data.x.shape[1] ** 0.5, similarities[:, visible])
    )
    start = torch.randn(x.shape[1], wanted.shape[1], generator=run.generator()) / x.shape[1] ** 0.5
    projection = nn.ParameterList([start.to(run.device)])

    def agreement(rows: Any) -> Tensor:
        made, target = x[rows] @ projection[0], wanted[rows]
        return cosine_similarity((made - made.mean(0)) ** 3, (target - target.mean(0)) ** 3, dim=0, eps=1e-20)

    train, check = torch.tensor(data.train, device=run.device), data.val if len(data.val) > 1 else data.train
    schedule = Schedule(1000, 50_000, 1e-3, 50)
    optimise(projection, lambda r: 1 - agreement(train[r]).mean(), len(train), schedule, run, "LF-CBM",
             lambda: 1 - agreement(check).mean().item())  # fmt: skip
    kept = (agreement(check) > _INTERPRETABLE).cpu().numpy()
    if not kept.any():
        return {}
    activations = (x @ projection[0]).detach().cpu().numpy()[:, kept]
    names = np.array(list(data.labels))[visible][kept].tolist()
    aucs = concept_aucs(activations[data.test], data.columns(names)[data.test])
    accuracy = _accuracy(_sparse_logits(activations, data, 2e-4, run.seed), data)
    return {"task_accuracy": accuracy, "discovered_auc": mean_or_none(aucs[np.isin(names, data.bank)])}
