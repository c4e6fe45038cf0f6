"""One image under some settings, and what one more would do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcep_core.concepts.interventions.intervener import Intervener, Prediction
from hcep_core.concepts.networks.base import ConceptNetwork


@dataclass(frozen=True)
class Outlook:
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


def look_ahead(network: ConceptNetwork, x: np.ndarray, settings: Sequence[tuple[int, float]]) -> Outlook:
    """For one unit embedding (d,), with settings in the order that they were made."""
    tree = network.tree
    alone = Intervener(network, x[None])
    overrides, standing = tree.resolve(settings)
    forced = tree.implications.reshape(-1, len(tree))
    trials = np.where(np.isnan(forced), overrides, forced)
    for row in np.flatnonzero((np.abs(forced - overrides) > 0).any(1)).tolist():  # these would undo earlier settings
        trials[row] = tree.resolve([*standing, divmod(row, 2)])[0]
    flips = Intervener(network, np.tile(x, (len(trials), 1))).predict(trials).classes.reshape(len(tree), 2, -1)
    return Outlook(alone.unaided, alone.predict(overrides), overrides, standing, flips)
