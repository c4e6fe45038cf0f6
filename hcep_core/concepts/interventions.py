"""Predicting under interventions, and scoring a network as its concepts are corrected (Figures 2 and 3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.reports import NetworkScores
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.vectors import mean_or_none
from hcep_core.runtime.errors import HcepError

_CELLS = 1 << 20  # concepts x rows x size in one pass: small enough to stay in a CPU's cache
_SHORTLIST = 8
SCOPES = ("provided", "discovered", "all")
ORDERS = ("fixed", "random", "uncertain", "suggested", "best")
_ADAPTIVE_STEPS = 3
NamedCurves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Prediction:
    classes: np.ndarray
    """(n, classes) probabilities."""
    concepts: np.ndarray
    """(n, concepts) probabilities."""

    @property
    def labels(self) -> np.ndarray:
        return self.classes.argmax(1)

    def accuracy(self, y: np.ndarray) -> float:
        return float((self.labels == y).mean())


class Intervener:
    """A network and unit embeddings (n, d), encoded once. It holds no interventions, so callers can share it."""

    def __init__(self, network: ConceptNetwork, x: np.ndarray) -> None:
        self.network = network
        self.tree = network.tree
        self.count = len(x)
        self._device = network.entry.device
        cells = _CELLS if self._device.type == "cpu" else 64 * _CELLS
        self._step = max(64, cells // (len(self.tree) * network.size))
        with torch.no_grad():
            inputs = torch.tensor(x, dtype=torch.float32, device=self._device)
            self._encodings = [network.encode(part) for part in inputs.split(self._step)]
        self.unaided = self.predict(self.blank())

    def blank(self) -> np.ndarray:
        """Overrides (n, concepts) that leave every concept to the model."""
        return np.full((self.count, len(self.tree)), np.nan, np.float32)

    @torch.no_grad()
    def predict(self, overrides: np.ndarray) -> Prediction:
        """``overrides`` is (n, concepts), or (concepts,) for all images alike, with NaN for the model's own view."""
        values = torch.tensor(np.broadcast_to(overrides, (self.count, len(self.tree))), device=self._device).float()
        parts = zip(self._encodings, values.split(self._step), strict=True)
        decisions = [self.network.decide(encoding, part.T) for encoding, part in parts]
        classes = torch.cat([decision.class_logits for decision in decisions]).softmax(1)
        concepts = torch.cat([decision.probabilities for decision in decisions], dim=1)
        return Prediction(classes.cpu().numpy(), concepts.T.cpu().numpy())

    def set_everywhere(self, settings: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
        """Overrides for concepts set in order to values (n,) of 0, 1 or NaN, with what they imply. Later ones win."""
        overrides = self.blank().T.copy()
        for concept, values in settings:
            for state, forced in enumerate(self.tree.implications[concept]):
                implied = np.flatnonzero(~np.isnan(forced))
                overrides[np.ix_(implied, np.flatnonzero(values == state))] = forced[implied, None]
        return overrides.T

    def set_each(self, overrides: np.ndarray, concepts: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Add one setting for each image: ``concepts`` (n,) to ``values`` (n,) of 0, 1 or NaN."""
        forced = self.tree.implications[concepts, (values == 1).astype(int)]
        return np.where(np.isnan(forced) | np.isnan(values)[:, None], overrides, forced)

    def expected_changes(self, overrides: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(n, concepts): how far the class probabilities are expected to move on learning each concept's state.

        No true label is used. Only each image's eight most uncertain ``allowed`` concepts are tried; the rest get a
        tiny score that keeps their order of uncertainty.
        """
        now = self.predict(overrides)
        rows = np.arange(self.count)
        variance = np.where(allowed & np.isnan(overrides), now.concepts * (1 - now.concepts), -1)
        scores = variance.astype(np.float64) * 1e-9

        def movement(concepts: np.ndarray, value: float) -> np.ndarray:
            then = self.predict(self.set_each(overrides, concepts, np.full(self.count, value)))
            return np.abs(then.classes - now.classes).sum(1)

        shortlist = np.argsort(-variance, axis=1)[:, : min(_SHORTLIST, int(allowed.sum()))]
        for concepts in shortlist.T:
            probability = now.concepts[rows, concepts]
            expected = ((1 - probability) * movement(concepts, 0.0) + probability * movement(concepts, 1.0)) / 2
            scores[rows, concepts] += np.where(variance[rows, concepts] >= 0, expected, 0)
        return scores

    def true_gains(self, overrides: np.ndarray, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(n, concepts): how far each of the ``answers`` would raise the probability of the true class ``y``.

        Only the eight that surprise the model most are tried in each image; the rest keep their order of surprise.
        """
        now = self.predict(overrides)
        rows = np.arange(self.count)
        surprise = np.nan_to_num(np.abs(answers - now.concepts))
        scores = surprise.astype(np.float64) * 1e-9
        for concepts in np.argsort(-surprise, axis=1)[:, :_SHORTLIST].T:
            then = self.predict(self.set_each(overrides, concepts, answers[rows, concepts]))
            scores[rows, concepts] += (then.classes - now.classes)[rows, y]
        return scores


@dataclass(frozen=True)
class InterventionPreview:
    """One image before and after some settings, and what one more would do."""

    before: Prediction
    after: Prediction
    overrides: np.ndarray
    standing: list[tuple[int, float]]
    """The settings that no later one contradicts."""
    flips: np.ndarray
    """(concepts, 2, classes): the class probabilities were each concept now set absent, or present."""

    @property
    def expected_changes(self) -> np.ndarray:
        """(concepts,): the expected total variation of the class probabilities; zero for settled concepts."""
        probability = self.after.concepts[0]
        moves = np.abs(self.flips - self.after.classes[0]).sum(2) / 2
        return np.where(np.isnan(self.overrides), (1 - probability) * moves[:, 0] + probability * moves[:, 1], 0)


def preview_interventions(
    network: ConceptNetwork, x: np.ndarray, settings: Sequence[tuple[int, float]]
) -> InterventionPreview:
    """For one unit embedding (d,), with settings in the order that they were made."""
    tree = network.tree
    alone = Intervener(network, x[None])
    overrides, standing = tree.resolve(settings)
    forced = tree.implications.reshape(-1, len(tree))
    trials = np.where(np.isnan(forced), overrides, forced)
    for row in np.flatnonzero((np.abs(forced - overrides) > 0).any(1)).tolist():  # these would undo earlier settings
        trials[row] = tree.resolve([*standing, divmod(row, 2)])[0]
    flips = Intervener(network, np.tile(x, (len(trials), 1))).predict(trials).classes.reshape(len(tree), 2, -1)
    return InterventionPreview(alone.unaided, alone.predict(overrides), overrides, standing, flips)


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
    """With these concepts set to their true labels in every image."""
    overrides = intervener.set_everywhere([(concept, truth[:, concept]) for concept in concepts])
    return intervener.predict(overrides).accuracy(y)


def single_gains(intervener: Intervener, truth: np.ndarray, y: np.ndarray) -> dict[int, float]:
    """The change in accuracy from correcting each concept alone."""
    start = intervener.unaided.accuracy(y)
    return {c: corrected_accuracy(intervener, truth, y, [c]) - start for c in correctable(intervener.tree, truth)}


def intervention_curve(
    intervener: Intervener,
    truth: np.ndarray,
    y: np.ndarray,
    scope: str = "all",
    order: str = "fixed",
    error_rate: float = 0.0,
    seed: int = 0,
    only: Sequence[int] = (),
) -> dict[int, float]:
    """Accuracy by the number of concepts corrected in each image, by a person wrong ``error_rate`` of the time.

    ``only`` lists the concepts to correct, in place of the scope's and in the ``fixed`` order. The ``best`` order
    reads the true classes, so it shows what a perfect choice would gain, and nobody can follow it.
    """
    if scope not in SCOPES or order not in ORDERS:
        raise HcepError(f"The scope must be one of {', '.join(SCOPES)}, and the order one of {', '.join(ORDERS)}.")
    rng = np.random.default_rng(seed)
    rows = np.arange(len(y))
    concepts = list(only) or correctable(intervener.tree, truth, scope)
    allowed = np.isin(np.arange(truth.shape[1]), concepts)
    answers = np.where(rng.random(truth.shape) < error_rate, 1 - truth, truth)
    counts = {1, 2, 3, *np.linspace(0, len(concepts), 13).round().astype(int).tolist()}

    # In each image, the concept of highest priority is corrected first.
    priority = intervener.unaided.concepts * (1 - intervener.unaided.concepts)
    if order == "random":
        priority = rng.random(priority.shape)
    elif order == "fixed":
        priority[:, concepts] = -np.arange(len(concepts))

    overrides = intervener.blank()
    left = np.tile(allowed, (len(y), 1))
    curve = {0: intervener.unaided.accuracy(y)}
    for count in range(1, len(concepts) + 1):
        if order == "suggested" and count <= _ADAPTIVE_STEPS:
            priority = intervener.expected_changes(overrides, allowed)
        elif order == "best" and count <= _ADAPTIVE_STEPS:
            priority = intervener.true_gains(overrides, np.where(left, answers, np.nan), y)
        chosen = np.where(left, priority, -np.inf).argmax(1)
        left[rows, chosen] = False
        overrides = intervener.set_each(overrides, chosen, answers[rows, chosen])
        if count in counts:
            curve[count] = intervener.predict(overrides).accuracy(y)
    return curve


def accuracy_curves(network: ConceptNetwork, data: ConceptData, by_order: bool = False) -> NamedCurves:
    """On the test images: the paper's curve for each scope, or else one over all concepts for each order."""
    test = Intervener(network, data.x[data.test]), data.truth(network.tree)[data.test], data.y[data.test]
    if by_order:
        return {order: list(intervention_curve(*test, order=order).items()) for order in ORDERS}
    return {scope: list(intervention_curve(*test, scope).items()) for scope in SCOPES}


def score_network(network: ConceptNetwork, data: ConceptData) -> NetworkScores:
    """On the test images, and again without those that are leaked."""
    scores = _score_rows(network, data, data.test)
    if data.leaked.any():
        clean = data.test[~data.leaked]
        scores["without_leaks"] = dict(_score_rows(network, data, clean)) if len(clean) else None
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
        task_accuracy=intervener.unaided.accuracy(y),
        provided_auc=mean_or_none(aucs[~tree.discovered]),
        discovered_auc=mean_or_none(aucs[tree.discovered]),
        intervened_accuracy={scope: corrected(scope) for scope in SCOPES},
        concept_aucs={id: float(auc) for id, auc in zip(tree.ids, aucs, strict=True) if not np.isnan(auc)},
    )


def concept_aucs(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(concepts,): each one's ROC-AUC over the rows where it is known; NaN unless both values occur."""
    from sklearn.metrics import roc_auc_score

    aucs = np.full(truth.shape[1], np.nan)
    for concept in np.flatnonzero((truth == 0).any(0) & (truth == 1).any(0)):
        known = ~np.isnan(truth[:, concept])
        aucs[concept] = roc_auc_score(truth[known, concept], probabilities[known, concept])
    return aucs
