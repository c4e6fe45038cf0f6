"""What a discovery found, apart from the networks that are then trained on it."""

from dataclasses import dataclass, field, replace

import numpy as np

from hcep_core.concepts.data import Labelled, TrainingLabels
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.reports import Origin
from hcep_core.concepts.tree import ConceptTree
from hcep_core.hierarchy.tree import Hierarchy


@dataclass(frozen=True)
class Findings:
    origin: Origin
    rows: np.ndarray
    """The workspace's images that are the model's data, in order."""
    hierarchy: Hierarchy
    """As it was then."""
    found: Labelled
    """What the networks train on."""
    clusterings: Clusterings | None
    stability: dict[str, float] | None
    """By id, as are the next two. Format 1 stored none."""
    names: dict[str, str]
    """Those chosen so far for a forest's nodes, so that they stay the same at every granularity."""
    suggestions: dict[str, list[str]]
    applied: Edits
    """The edits behind ``found`` that can still be taken back, which takes a forest."""
    training_labels: TrainingLabels
    first_classes: list[str]
    """Those that there were at the discovery, before any of its concepts became one."""
    digests: np.ndarray | None
    """Of its images, to know them again after a rebuild. Format 1 stored none."""
    folded: Edits = field(default_factory=Edits)
    """The names and marks that have become part of ``found``, where there is no forest."""

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where some of the workspace's images are in the model's data, or -1."""
        positions = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        return np.where(self.rows[positions] == rows, positions, -1)

    def moved_to(self, rows: np.ndarray) -> "Findings":
        """For other rows of the same workspace. What is not known of the new ones is left open."""
        before = self.positions(rows)
        labels = np.where(before[:, None] >= 0, self.found.labels[before], np.float32(np.nan))
        return replace(
            self,
            rows=rows,
            found=Labelled(self.found.tree, labels),
            clusterings=self.clusterings and self.clusterings.moved(before),
            applied=self.applied.moved(before),
            folded=self.folded.moved(before),
        )

    def label(
        self, tree: ConceptTree, x: np.ndarray, given: np.ndarray, positions: np.ndarray, network: ConceptNetwork | None
    ) -> Labelled:
        """A cut's labels for unit embeddings (n, d) with provided labels (n, provided).

        A forest's HiSAEs label any image. Without them the stored labels stand, and the network fills in the rest.
        An image with a blank label has neither that concept nor any found in its presence or absence.
        """
        if self.clusterings:
            return Labelled(tree, np.nan_to_num(self.clusterings.assign(x, given, positions).labelled(tree).labels))
        labels = np.where(positions[:, None] >= 0, self.found.labels[positions], np.nan)
        for id, column in zip(self.origin["provided"], given.T, strict=True):
            labels[np.ix_(np.isnan(column), tree.subtree(tree.index[id]))] = 0
        labels[:, [tree.index[id] for id in self.origin["provided"]]] = np.nan_to_num(given)
        unknown = np.isnan(labels).any(1)
        if network and unknown.any():
            known = labels[unknown]
            guesses = network.tree.likeliest(Intervener(network, x[unknown]).predict(known).concepts)
            labels[unknown] = np.where(np.isnan(known), guesses, known)
        return Labelled(tree, tree.enforce(np.nan_to_num(labels)))

    def label_new(self, tree: ConceptTree, x: np.ndarray, network: ConceptNetwork) -> Labelled:
        """For images with no labels at all: the network says which provided concepts they show."""
        return self.label(tree, x, self.guess_provided(x, network), np.full(len(x), -1), network)

    def guess_provided(self, x: np.ndarray, network: ConceptNetwork) -> np.ndarray:
        """(n, provided)."""
        present = network.tree.likeliest(Intervener(network, x).unaided.concepts)
        return present[:, [network.tree.index[id] for id in self.origin["provided"]]].astype(np.float32)
