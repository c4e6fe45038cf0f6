"""Predicting under interventions, for one image or a whole set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hcep_core.concepts.networks.base import ConceptNetwork

# MERGED Predicting under interventions, for one image or a whole set.
_CELLS = 1 << 20  # concepts x rows x size in one pass: small enough to stay in a CPU's cache
_SHORTLIST = 8


@dataclass(frozen=True)
class Prediction:
    classes: np.ndarray
    """(n, classes) probabilities."""
    concepts: np.ndarray
    """(n, concepts) probabilities."""

    @property
    def labels(self) -> np.ndarray:
        return self.classes.argmax(1)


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
        doubt = np.where(allowed & np.isnan(overrides), now.concepts * (1 - now.concepts), -1)
        scores = doubt.astype(np.float64) * 1e-9

        def movement(concepts: np.ndarray, value: float) -> np.ndarray:
            then = self.predict(self.set_each(overrides, concepts, np.full(self.count, value)))
            return np.abs(then.classes - now.classes).sum(1)

        shortlist = np.argsort(-doubt, axis=1)[:, : min(_SHORTLIST, int(allowed.sum()))]
        for concepts in shortlist.T:
            chance = now.concepts[rows, concepts]
            expected = ((1 - chance) * movement(concepts, 0.0) + chance * movement(concepts, 1.0)) / 2
            scores[rows, concepts] += np.where(doubt[rows, concepts] >= 0, expected, 0)
        return scores


# MERGED One image under some settings, and what one more would do.
@dataclass(frozen=True)
class InterventionPreview:
    before: Prediction
    after: Prediction
    overrides: np.ndarray
    standing: list[tuple[int, float]]
    flips: np.ndarray
    """(concepts, 2, classes): the class probabilities were each concept now set absent, or present."""

    @property
    def expected_changes(self) -> np.ndarray:
        """(concepts,): the expected total variation of the class probabilities; zero for settled concepts."""
        chance = self.after.concepts[0]
        moves = np.abs(self.flips - self.after.classes[0]).sum(2) / 2
        return np.where(np.isnan(self.overrides), (1 - chance) * moves[:, 0] + chance * moves[:, 1], 0)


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
