"""The second paper's baselines, trained on a workspace's embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.pipeline import request_for, train_hicem
from hcep_core.concepts.discovery.subsets import Splitting
from hcep_core.concepts.interventions.curves import NamedCurves, curves_by_scope, score_network
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.cbm import CBM
from hcep_core.concepts.networks.deep import DeepNetwork
from hcep_core.concepts.networks.training import train_network
from hcep_core.linalg.scores import mean_without
from hcep_core.papers.baselines.concept_splitting import ConceptSplitting
from hcep_core.papers.baselines.text_bottlenecks import ConceptTexts, label_free, post_hoc
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.files import exclusive
from hcep_core.store.parts.reports import save_baselines
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.types import Outcome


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

    request = request_for(data, recipe, Splitting(absent=data.needs_absent), run)
    yield _scored("CEM", request.cem(), data)
    hicem = train_hicem(attach_truth(recipe.split(request).found, data), data, recipe.plan, run)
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
