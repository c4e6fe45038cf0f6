"""The label-free CBM."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from hcep_core.concepts.baselines.text_features import ConceptTexts, is_right, sparse_logits
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.interventions.scoring import concept_aucs, mean_or_none
from hcep_core.concepts.loop import Run, Schedule, optimise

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
