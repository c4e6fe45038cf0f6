"""The concept bottleneck models that work from the concepts' names: label-free and post-hoc."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.interventions.curves import concept_aucs, mean_or_none
from hcep_core.runtime.training import Run, Schedule, optimise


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
    start = torch.randn(width, wanted.shape[1], generator=run.generator(), device=run.device) / width**0.5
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
