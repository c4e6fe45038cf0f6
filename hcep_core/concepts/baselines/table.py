"""The second paper's baselines, on stored embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from hcep_core.concepts.baselines.concept_splitting import ConceptSplitting
from hcep_core.concepts.baselines.label_free import label_free
from hcep_core.concepts.baselines.post_hoc import post_hoc
from hcep_core.concepts.baselines.text_features import ConceptTexts
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.pipeline import request_for, train_hicem
from hcep_core.concepts.discovery.sides import Splitting
from hcep_core.concepts.interventions.curves import NamedCurves, curves_by_scope
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.interventions.scoring import score_network
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.loop import Run
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.cbm import CBM
from hcep_core.concepts.networks.deep import DeepNetwork
from hcep_core.concepts.networks.training import train_network
from hcep_core.leaks import mean_without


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

    request = request_for(data, recipe, Splitting(absent=data.needs_absent), run)
    yield _scored("CEM", request.cem(), data)
    hicem = train_hicem(attach_truth(recipe.split(request).found, data), data, recipe.plan, run)
    yield {**_scored("HiCEM + Concept Splitting", hicem, data), "curves": curves_by_scope(hicem, data)}
