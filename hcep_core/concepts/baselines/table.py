"""The second paper's baselines, on stored embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NotRequired, TypedDict

from hcep_core.concepts.baselines.concept_splitting import ConceptSplitting
from hcep_core.concepts.baselines.label_free import label_free
from hcep_core.concepts.baselines.post_hoc import post_hoc
from hcep_core.concepts.baselines.text_features import ConceptTexts
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.pipeline import request_for, train_hicem
from hcep_core.concepts.discovery.sides import Splitting
from hcep_core.concepts.interventions.curves import NamedCurves, curves_by_scope
from hcep_core.concepts.interventions.scoring import score_network
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.loop import Run
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.cbm import CBM
from hcep_core.concepts.networks.deep import DeepNetwork
from hcep_core.concepts.networks.training import train_network


class BaselineRow(TypedDict):
    model: str
    task_accuracy: float | None
    provided_auc: float | None
    discovered_auc: float | None
    curves: NotRequired[NamedCurves]


def _row(model: str, task: float | None, provided: float | None = None, discovered: float | None = None) -> BaselineRow:
    return BaselineRow(model=model, task_accuracy=task, provided_auc=provided, discovered_auc=discovered)


def _scored(model: str, network: ConceptNetwork, data: ConceptData) -> BaselineRow:
    scores = score_network(network, data)
    return _row(model, scores["task_accuracy"], scores["provided_auc"], scores["discovered_auc"])


def run_baselines(data: ConceptData, texts: ConceptTexts | None, run: Run) -> Iterator[BaselineRow]:
    """One row a model, trained as the paper trains them. Those that need text are left out without it."""
    recipe = ConceptSplitting()
    provided = Labelled(data.provided, data.truth(data.provided))
    plain = replace(recipe.plan, intervention_rate=0.0)

    box = train_network(DeepNetwork, provided, data, replace(plain, concept_weight=0.0), run, "Black box")
    yield _row("Black box", score_network(box, data)["task_accuracy"])
    if texts:
        free = label_free(data, texts, run)
        yield _row("LF-CBM", free.task_accuracy, discovered=free.discovered_auc)
        accuracy = post_hoc(data, texts, run)
        yield _row("PCBM", accuracy.plain)
        yield _row("PCBM-h", accuracy.hybrid)
    yield _scored("CBM", train_network(CBM, provided, data, plain, run, "CBM"), data)

    request = request_for(data, recipe, Splitting(absent=data.needs_absent), run)
    yield _scored("CEM", request.cem(), data)
    hicem = train_hicem(attach_truth(recipe.split(request).found, data), data, recipe.plan, run)
    yield {**_scored("HiCEM + Concept Splitting", hicem, data), "curves": curves_by_scope(hicem, data)}
