"""The classifiers in a workspace that can be set beside another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hcep_core.datasets.dataset import TRAIN, VAL
from hcep_core.errors import HcepError
from hcep_core.hierarchy.grafting import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import Backend, unit_rows
from hcep_core.pursuit.model import Pursuit
from hcep_core.store.fit import read_fit
from hcep_core.store.parts.reports import can_open_concepts
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_runs import runs_of

BUILT = "built"
CONCEPTS = "concepts"


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    name: str
    tree: Hierarchy
    """Over the classes that it knows."""
    trained_on: np.ndarray
    """Rows of the workspace."""
    answer: Callable[[np.ndarray], np.ndarray]
    """From embeddings (n, d) to leaves (n,)."""

    def __str__(self) -> str:
        return f"{self.workspace.name}:{self.name}"


def runs_in(workspace: Workspace) -> dict[str, str]:
    """What each is, by its name."""
    runs = {method: method for method in workspace.contest.methods}
    if workspace.stamp("labels")["labels"] and len(workspace.built_labelling.tree.leaves) > 1:
        runs[BUILT] = "exact, before any edit of the labels"
    if can_open_concepts(workspace):
        runs[CONCEPTS] = "the Deep-HiCEM"
    for record in runs_of(workspace):
        runs[f"{CONCEPTS}-{record['run']}"] = f"earlier Deep-HiCEM {record['run']}"
    return runs


def open_run(workspace: Workspace, name: str) -> Run:
    workspace.require_classes("nothing to compare")
    if name not in runs_in(workspace):
        raise HcepError(f"'{workspace.name}' has no run '{name}'. Use one of {', '.join(runs_in(workspace))}.")
    if name == BUILT:
        return _as_built(workspace)
    if name.startswith(CONCEPTS):
        return _concept_model(workspace, name)
    trained_on = np.zeros(0, np.int64) if workspace.labelling.by_names else _training_rows(workspace.images.split)
    return Run(workspace, name, workspace.tree, trained_on, partial(_answers, workspace, name))


def _training_rows(split: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(split, (TRAIN, VAL)))


def _answers(workspace: Workspace, method: str, x: np.ndarray) -> np.ndarray:
    return workspace.contest.codes(x, method).answers


def _as_built(workspace: Workspace) -> Run:
    built = workspace.built_labelling
    tree = graft(workspace.stored_tree, built.tree.classes, built.tree)
    with workspace.reading("pursuit") as folder:
        pursuit = Pursuit(tree, read_fit(folder), Backend(workspace.device))
    return Run(workspace, BUILT, tree, _training_rows(built.split), lambda x: pursuit.solve(x).answers)


def _concept_model(workspace: Workspace, part: str) -> Run:
    from hcep_core.concepts.interventions.intervener import Intervener  # only now, as they load PyTorch
    from hcep_core.store.parts.concepts import read_findings, read_networks

    findings = read_findings(workspace, part)
    network = read_networks(workspace, part)["deep-hicem"]
    leaves = findings.hierarchy.leaves_of(findings.taught.classes)

    def answer(x: np.ndarray) -> np.ndarray:
        return leaves[Intervener(network, unit_rows(x)).unaided.labels]

    return Run(workspace, part, findings.hierarchy, findings.rows[_training_rows(findings.taught.split)], answer)
