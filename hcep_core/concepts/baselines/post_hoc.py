"""Post-hoc CBMs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hcep_core.concepts.baselines.text_features import ConceptTexts, is_right, sparse_logits
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.loop import Run, Schedule, optimise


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
