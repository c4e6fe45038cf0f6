"""A Deep-HiCEM that is ready for corrections: the examples that it conditions on, and the concepts to leave out."""

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.interventions import Intervener
from hcep_core.concepts.matching import compare
from hcep_core.concepts.networks.layers import ConceptNetwork, DeepNetwork
from hcep_core.concepts.networks.training import FEWEST_TO_VALIDATE, Plan, train_network
from hcep_core.linalg.sampling import sample_of
from hcep_core.runtime.training import Run

_EXAMPLES = 1000
_FEWEST_A_CLASS = 2
_MOST_ROWS = 1000
_MOST_TRIALS = 8
"""Concepts that are tried in each image."""
_LEAST_SURPRISE = 0.1
_CLOSE_F1 = 0.95
_STANDARD_ERRORS = 2
_TRUSTS = (2.0, 4.0, 8.0, 12.0)
_UNVALIDATED_TRUST = 4.0


def train_deep_hicem(found: ConceptLabels, data: ConceptData, plan: Plan, run: Run) -> ConceptNetwork:
    network = train_network(DeepNetwork, found, data, plan, run, "Training the Deep-HiCEM")
    return conditioned(network, plan.answers(found, data), data) if plan.conditions else network


def conditioned(network: ConceptNetwork, answers: np.ndarray, data: ConceptData) -> ConceptNetwork:
    """The network, with the same unaided predictions. ``answers`` (n, concepts) are the labels that corrected it."""
    examples = _examples(answers, data)
    ready = DeepNetwork(network.tree, **{**network.shape, "n_examples": examples.shape[1]})
    added = {"conditioning.labels": torch.tensor(examples)}
    ready.load_state_dict(ready.state_dict() | network.state_dict() | added)
    ready.requires_grad_(False).to(network.entry.device)
    ready.get_buffer("conditioning.unused").copy_(torch.tensor(_harmful(ready, answers, data)))
    ready.get_buffer("conditioning.trust").fill_(_best_trust(ready, data))
    return ready


def _examples(answers: np.ndarray, data: ConceptData) -> np.ndarray:
    """(classes, examples, concepts): training labels, as many of each class. An unknown one is its class's mean."""
    rng = np.random.default_rng(0)
    labels = answers[data.train]
    y = data.y[data.train]
    count = min(max(_EXAMPLES // data.n_classes, _FEWEST_A_CLASS), np.bincount(y).max())
    overall = np.nansum(labels, 0) / np.maximum((~np.isnan(labels)).sum(0), 1)
    examples = np.tile(overall, (data.n_classes, count, 1)).astype(np.float32)
    for number in np.unique(y):
        own = labels[y == number]
        mean = (np.nansum(own, 0) + overall) / ((~np.isnan(own)).sum(0) + 1)
        chosen = own[np.resize(rng.permutation(len(own)), count)]
        examples[number] = np.where(np.isnan(chosen), mean, chosen)
    return examples


def _best_trust(network: ConceptNetwork, data: ConceptData) -> float:
    """That which makes the validation images' classes likeliest, once all that has true labels is corrected."""
    if len(data.val) < FEWEST_TO_VALIDATE:
        return _UNVALIDATED_TRUST
    rows = sample_of(data.val, _MOST_ROWS)
    intervener = Intervener(network, data.x[rows])
    overrides = intervener.set_everywhere(list(enumerate(data.truth(network.tree)[rows].T)))

    def log_likelihood(trust: float) -> float:
        network.get_buffer("conditioning.trust").fill_(trust)
        return np.log(intervener.predict(overrides).classes[np.arange(len(rows)), data.y[rows]] + 1e-6).mean()

    return max(_TRUSTS, key=log_likelihood)


def _harmful(network: ConceptNetwork, answers: np.ndarray, data: ConceptData) -> np.ndarray:
    """(concepts,) booleans: those whose right correction breaks more predictions than it fixes.

    Validation images can be few or none, so training images count too, each split with the same total weight. They
    show what a correction breaks, though hardly what it would fix. A concept that was learnt from labels close to the
    true ones is harmful only if the loss is too large for chance.
    """
    truth = data.truth(network.tree)
    gains = np.zeros(len(network.tree))
    variances = np.zeros(len(network.tree))
    for split in (data.train, data.val):
        if len(rows := sample_of(split, _MOST_ROWS)):
            fixed, broken = _fixed_and_broken(network, data.x[rows], data.y[rows], truth[rows])
            gains += (fixed - broken) / len(rows)
            variances += (fixed + broken) / len(rows) ** 2
    is_close = compare(answers[data.train].T == 1, truth[data.train].T).f1.diagonal() >= _CLOSE_F1
    return gains < np.where(is_close, -_STANDARD_ERRORS * np.sqrt(variances), 0)


def _fixed_and_broken(
    network: ConceptNetwork, x: np.ndarray, y: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(concepts,) each: how many predictions correcting it alone fixes, and breaks. Only surprises are tried."""
    surprise = np.nan_to_num(np.abs(truth - Intervener(network, x).unaided.concepts))
    fixed, broken = np.zeros((2, truth.shape[1]))
    for concepts in np.argsort(-surprise, axis=1)[:, :_MOST_TRIALS].T:
        rows = np.flatnonzero(surprise[np.arange(len(x)), concepts] > _LEAST_SURPRISE)
        if not len(rows):
            break
        trial = Intervener(network, x[rows])
        overrides = trial.set_each(trial.blank(), concepts[rows], truth[rows, concepts[rows]])
        before = trial.unaided.labels == y[rows]
        after = trial.predict(overrides).labels == y[rows]
        np.add.at(fixed, concepts[rows], after & ~before)
        np.add.at(broken, concepts[rows], before & ~after)
    return fixed, broken
