"""Scoring a concept network on the test images."""

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.interventions.curves import SCOPES, correctable, corrected_accuracy
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.reports import NetworkScores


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


def score_network(network: ConceptNetwork, data: ConceptData) -> NetworkScores:
    scores = _score_rows(network, data, data.test)
    if data.leaked.any():
        scores["without_leaks"] = (
            None if data.leaked.all() else dict(_score_rows(network, data, data.test[~data.leaked]))
        )
    return scores


def _score_rows(network: ConceptNetwork, data: ConceptData, rows: np.ndarray) -> NetworkScores:
    tree = network.tree
    y = data.y[rows]
    truth = data.truth(tree)[rows]
    intervener = Intervener(network, data.x[rows])
    aucs = concept_aucs(intervener.unaided.concepts, truth)

    def corrected(scope: str) -> float | None:
        concepts = correctable(tree, truth, scope)
        return corrected_accuracy(intervener, truth, y, concepts) if concepts else None

    return NetworkScores(
        task_accuracy=float((intervener.unaided.labels == y).mean()),
        provided_auc=mean_or_none(aucs[~tree.discovered]),
        discovered_auc=mean_or_none(aucs[tree.discovered]),
        intervened_accuracy={scope: corrected(scope) for scope in SCOPES},
        concept_aucs={id: float(auc) for id, auc in zip(tree.ids, aucs, strict=True) if not np.isnan(auc)},
    )
