"""Discovery from end to end: a CEM, splitting, then a HiCEM and a Deep-HiCEM, and their scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.matching import compare
from hcep_core.concepts.discovery.splitting import Labelled, Splitting, attach_truth, split_concepts
from hcep_core.concepts.interventions.curves import SCOPES, correctable, corrected_accuracy
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.loop import Run
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.training import train_network
from hcep_core.concepts.recipes import DEFAULT_CEM, MILD_BLEND, Recipe
from hcep_core.concepts.tree import ConceptTree

_TRUSTED_F1 = 0.9


@dataclass(frozen=True)
class Discovery:
    found: Labelled
    networks: dict[str, ConceptNetwork]
    """By name: ``deep-hicem``, and for comparison ``cem`` and ``hicem``."""


def train_cem(data: ConceptData, recipe: Recipe, run: Run) -> ConceptNetwork:
    tree, recipe = data.provided, DEFAULT_CEM if recipe.name == "default" else recipe
    return train_network("deep-hicem", tree, data.truth(tree), data, recipe, run, "Training the CEM")


def train_hicem(found: Labelled, data: ConceptData, recipe: Recipe, run: Run) -> ConceptNetwork:
    """On the provided concepts and the first level of discovered ones."""
    tree = ConceptTree(found.tree.concepts[: found.tree.levels[:2][-1].stop])
    return train_network("hicem", tree, found.labels[:, : len(tree)], data, recipe, run, "Training the HiCEM")


def discover(data: ConceptData, recipe: Recipe, how: Splitting, run: Run) -> Discovery:
    cem = train_cem(data, recipe, run)
    found = split_concepts(data, cem, replace(how, method="hisae" if recipe.name == "paper" else "pooled"), run)
    return train_on(found, cem, data, recipe, how.use_bank, run)


def train_on(
    found: Labelled, cem: ConceptNetwork, data: ConceptData, recipe: Recipe, use_bank: bool, run: Run
) -> Discovery:
    """The strong blend makes a model trust its labels, so discovered ones must be shown good by a bank."""
    found = attach_truth(found, data)
    quality = [f1 for _, f1 in label_quality(found, data, data.val if len(data.val) >= 100 else data.train).values()]
    if found.tree.discovered.any() and not (use_bank and quality and np.mean(quality) >= _TRUSTED_F1):
        recipe = replace(recipe, blend=min(recipe.blend, MILD_BLEND))
    deep = train_network("deep-hicem", found.tree, found.labels, data, recipe, run, "Training the Deep-HiCEM")
    return Discovery(found, {"deep-hicem": deep, "cem": cem, "hicem": train_hicem(found, data, recipe, run)})


def label_quality(found: Labelled, data: ConceptData, rows: np.ndarray) -> dict[int, tuple[float, float]]:
    """For each matched concept that occurs in the rows, the AUC and F1 of its labels against the bank's."""
    truth = data.truth(found.tree)[rows]
    matched = [n for n in np.flatnonzero(found.tree.discovered).tolist() if (truth[:, n] == 1).any()]
    scores = {n: compare(found.labels[None, rows, n] == 1, truth[None, :, n]) for n in matched}
    return {n: (auc.item(), f1.item()) for n, (auc, f1) in scores.items()}


def concept_aucs(chances: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(concepts,): each one's ROC-AUC over the rows where it is known; NaN unless both values occur."""
    from sklearn.metrics import roc_auc_score

    aucs = np.full(truth.shape[1], np.nan)
    for concept in np.flatnonzero((truth == 0).any(0) & (truth == 1).any(0)):
        known = ~np.isnan(truth[:, concept])
        aucs[concept] = roc_auc_score(truth[known, concept], chances[known, concept])
    return aucs


def mean_or_none(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def score_network(network: ConceptNetwork, data: ConceptData) -> dict[str, Any]:
    """On the test rows. None stands wherever there is no truth to score against."""
    tree, y, intervener = network.tree, data.y[data.test], Intervener(network, data.x[data.test])
    truth = data.truth(tree)[data.test]
    aucs = concept_aucs(intervener.unaided.concepts, truth)
    scopes = {scope: correctable(tree, truth, scope) for scope in SCOPES}
    return {
        "task_accuracy": float((intervener.unaided.labels == y).mean()),
        "provided_auc": mean_or_none(aucs[~tree.discovered]),
        "discovered_auc": mean_or_none(aucs[tree.discovered]),
        "intervened_accuracy": {
            s: corrected_accuracy(intervener, truth, y, c) if c else None for s, c in scopes.items()
        },
        "concept_aucs": {id: float(auc) for id, auc in zip(tree.ids, aucs, strict=True) if not np.isnan(auc)},
    }


def score(discovery: Discovery, data: ConceptData) -> dict[str, Any]:
    tree = discovery.found.tree
    return score_network(discovery.networks["deep-hicem"], data) | {
        "cem_accuracy": score_network(discovery.networks["cem"], data)["task_accuracy"],
        "n_discovered": int(tree.discovered.sum()),
        "n_matched": sum(concept.match is not None for concept in tree.concepts),
        "bank_size": len(data.bank),
        "notes": discovery.found.notes,
    }
