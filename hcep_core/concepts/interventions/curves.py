"""Scoring a concept network on the test images, as it is and as concepts are corrected (Figures 2 and 3)."""

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.reports import NetworkScores
from hcep_core.concepts.tree import ConceptTree
from hcep_core.runtime.errors import HcepError

# MERGED Accuracy as concepts are corrected on every image (Figures 2 and 3).
SCOPES = ("provided", "discovered", "all")
ORDERS = ("fixed", "random", "uncertain", "suggested")
_ADAPTIVE_STEPS = 3
NamedCurves = dict[str, list[tuple[int, float]]]


def correctable(tree: ConceptTree, truth: np.ndarray, scope: str = "all") -> list[int]:
    """The concepts of a scope that have true labels, in the paper's order: children before their parent."""

    def below(concept: int) -> list[int]:
        return [n for child in tree.children(concept) for n in (*below(child), child)]

    order = []
    if scope != "discovered":
        order += np.flatnonzero(~tree.discovered).tolist()
    if scope != "provided":
        order += [concept for concept in below(-1) if tree.discovered[concept]]
    return [concept for concept in order if not np.isnan(truth[:, concept]).all()]


def corrected_accuracy(intervener: Intervener, truth: np.ndarray, y: np.ndarray, concepts: list[int]) -> float:
    overrides = intervener.set_everywhere([(concept, truth[:, concept]) for concept in concepts])
    return float((intervener.predict(overrides).labels == y).mean())


def _first_priority(order: str, concepts: list[int], probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, concepts): in each image, the highest is corrected first."""
    if order == "random":
        return rng.random(probabilities.shape)
    if order == "fixed":
        priority = np.zeros(probabilities.shape)
        priority[:, concepts] = -np.arange(len(concepts))
        return priority
    return probabilities * (1 - probabilities)


def intervention_curve(
    intervener: Intervener,
    truth: np.ndarray,
    y: np.ndarray,
    scope: str = "all",
    order: str = "fixed",
    error_rate: float = 0.0,
    seed: int = 0,
) -> dict[int, float]:
    """Accuracy by the number of concepts corrected in each image, by a corrector wrong ``error_rate`` of the time."""
    if scope not in SCOPES or order not in ORDERS:
        raise HcepError(f"The scope must be one of {', '.join(SCOPES)}, and the order one of {', '.join(ORDERS)}.")
    rng = np.random.default_rng(seed)
    rows = np.arange(len(y))
    concepts = correctable(intervener.tree, truth, scope)
    allowed = np.isin(np.arange(truth.shape[1]), concepts)
    answers = np.where(rng.random(truth.shape) < error_rate, 1 - truth, truth)
    priority = _first_priority(order, concepts, intervener.unaided.concepts, rng)
    counts = {1, 2, 3, *np.linspace(0, len(concepts), 13).round().astype(int).tolist()}

    overrides = intervener.blank()
    left = np.tile(allowed, (len(y), 1))
    curve = {0: float((intervener.unaided.labels == y).mean())}
    for count in range(1, len(concepts) + 1):
        if order == "suggested" and count <= _ADAPTIVE_STEPS:
            priority = intervener.expected_changes(overrides, allowed)
        chosen = np.where(left, priority, -np.inf).argmax(1)
        left[rows, chosen] = False
        overrides = intervener.set_each(overrides, chosen, answers[rows, chosen])
        if count in counts:
            curve[count] = float((intervener.predict(overrides).labels == y).mean())
    return curve


def _on_test_rows(network: ConceptNetwork, data: ConceptData) -> tuple[Intervener, np.ndarray, np.ndarray]:
    return Intervener(network, data.x[data.test]), data.truth(network.tree)[data.test], data.y[data.test]


def curves_by_scope(network: ConceptNetwork, data: ConceptData) -> NamedCurves:
    """The paper's curves, in its fixed order."""
    test = _on_test_rows(network, data)
    return {scope: list(intervention_curve(*test, scope).items()) for scope in SCOPES}


def curves_by_order(network: ConceptNetwork, data: ConceptData) -> NamedCurves:
    """Over all concepts."""
    test = _on_test_rows(network, data)
    return {order: list(intervention_curve(*test, "all", order).items()) for order in ORDERS}


def single_gains(intervener: Intervener, truth: np.ndarray, y: np.ndarray) -> dict[int, float]:
    """The change in accuracy from correcting each concept alone."""
    start = float((intervener.unaided.labels == y).mean())
    return {c: corrected_accuracy(intervener, truth, y, [c]) - start for c in correctable(intervener.tree, truth)}


# MERGED Scoring a concept network on the test images.
def concept_aucs(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(concepts,): each one's ROC-AUC over the rows where it is known; NaN unless both values occur."""
    from sklearn.metrics import roc_auc_score

    aucs = np.full(truth.shape[1], np.nan)
    for concept in np.flatnonzero((truth == 0).any(0) & (truth == 1).any(0)):
        known = ~np.isnan(truth[:, concept])
        aucs[concept] = roc_auc_score(truth[known, concept], probabilities[known, concept])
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
