"""What a discovery found, apart from its networks, and how a person's edits pass from one discovery to the next."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice

import numpy as np

from hcep_core.concepts.data import ConceptLabels, TrainingLabels
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.interventions import Intervener
from hcep_core.concepts.matching import best_pairs, f1_scores
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.parts.model import Parts
from hcep_core.concepts.reports import Origin
from hcep_core.concepts.tree import ConceptTree
from hcep_core.files.text import loose
from hcep_core.hierarchy.tree import Hierarchy

_SAME_IMAGES = 0.75
_BONUS_IF_SHOWN = 0.1
_MOST_PARTS_TRAINED = 48


@dataclass(frozen=True)
class Findings:
    """The stored part of a discovery: its concepts, their labels, and the images that they were found in."""

    origin: Origin
    rows: np.ndarray
    """The workspace's images that are the model's data, in order."""
    hierarchy: Hierarchy
    """As it was at the discovery."""
    found: ConceptLabels
    """The provided concepts and the kinds, with the labels that the networks train on."""
    clusterings: Clusterings | None
    stability: dict[str, float] | None
    """By id, as are the next two. None if it has not been measured."""
    names: dict[str, str]
    """Those chosen so far for the clusterings' nodes, so that they stay the same at every granularity."""
    suggestions: dict[str, list[str]]
    applied: Edits
    """The user's edits that ``found`` includes. They can be undone, because the clusterings can be cut again."""
    training_labels: TrainingLabels
    first_classes: list[str]
    """The classes that there were at the discovery, before any of its concepts became one."""
    digests: np.ndarray | None
    """Of its images, if known, to recognise them after a rebuild."""
    permanent_edits: Edits = field(default_factory=Edits)
    """The user's names and marks that ``found`` includes for good, because its recipe keeps no clusterings."""
    parts: Parts | None = None

    def with_note(self, note: str) -> "Findings":
        return replace(self, origin={**self.origin, "notes": [*self.origin["notes"], note]})

    def with_parts(self, tree: ConceptTree) -> ConceptTree:
        """A tree of provided concepts and kinds, with all the parts beside them."""
        return ConceptTree([*tree.concepts, *self.parts.tree.concepts]) if self.parts else tree

    def part_labels(self, rows: np.ndarray) -> ConceptLabels | None:
        """For some of the workspace's images."""
        return self.parts.labels(self.parts.scores[rows]) if self.parts else None

    def for_training(self, test: np.ndarray) -> ConceptLabels:
        """``found``, with the parts that the networks predict through: the coarsest, and any that a person has edited.

        Time grows with the concepts, so the background and the finer parts are left out. So are the ``test`` labels.
        """
        if not self.parts:
            return self.found
        edits = self.applied
        edited = edits.apply(self.found.joined(self.part_labels(self.rows)))
        tree = edited.tree
        leading = (id for id in tree.ids if id in self.parts.tree.index and id not in self.parts.background)
        wanted = list(islice(leading, _MOST_PARTS_TRAINED))
        wanted += edits.ids & tree.index.keys()
        kept = sorted({above for id in wanted for above in tree.path(tree.index[id]) if tree.is_part[above]})
        if not kept:
            return self.found
        chosen = ConceptLabels.gathered(ConceptTree(tree.concepts[part] for part in kept), edited)
        chosen.labels[test] = np.nan
        return self.found.joined(chosen)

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
            found=ConceptLabels(self.found.tree, labels),
            clusterings=self.clusterings and self.clusterings.moved(before),
            applied=self.applied.moved(before),
            permanent_edits=self.permanent_edits.moved(before),
        )

    def label(
        self,
        tree: ConceptTree,
        x: np.ndarray,
        provided_labels: np.ndarray,
        positions: np.ndarray,
        network: ConceptNetwork | None,
    ) -> ConceptLabels:
        """A cut's labels for unit embeddings (n, d) with provided labels (n, provided). It has no parts.

        Clusterings label any image. Without them the stored labels stand, and the network fills in the rest.
        An image with a blank label has neither that concept nor any found in its presence or absence.
        """
        if self.clusterings:
            return ConceptLabels(tree, np.nan_to_num(self.clusterings.columns(tree.ids, x, provided_labels, positions)))
        labels = np.where(positions[:, None] >= 0, self.found.labels[positions], np.nan)
        for id, column in zip(self.origin["provided"], provided_labels.T, strict=True):
            labels[np.ix_(np.isnan(column), tree.subtree(tree.index[id]))] = 0
        labels[:, [tree.index[id] for id in self.origin["provided"]]] = np.nan_to_num(provided_labels)
        unknown = np.isnan(labels).any(1)
        if network and unknown.any():
            known = labels[unknown]
            numbers = [network.tree.index[id] for id in tree.ids]  # the network may have taught concepts too
            intervener = Intervener(network, x[unknown])
            overrides = intervener.blank()
            overrides[:, numbers] = known
            guesses = network.tree.likeliest(intervener.predict(overrides).concepts)[:, numbers]
            labels[unknown] = np.where(np.isnan(known), guesses, known)
        return ConceptLabels(tree, tree.enforce(np.nan_to_num(labels)))

    def label_new(self, tree: ConceptTree, x: np.ndarray, network: ConceptNetwork) -> ConceptLabels:
        """For images known by their embeddings alone. The network says which concepts they show, but for kinds."""
        found = self.label(tree.without_parts(), x, self.guess_provided(x, network), np.full(len(x), -1), network)
        guessed = network.tree.likeliest(Intervener(network, x).unaided.concepts).astype(np.float32)
        absent = ConceptLabels(tree, np.zeros((len(x), len(tree)), np.float32))
        return ConceptLabels.gathered(tree, absent, ConceptLabels(network.tree, guessed), found)

    def guess_provided(self, x: np.ndarray, network: ConceptNetwork) -> np.ndarray:
        """(n, provided): the network's labels for the provided concepts."""
        present = network.tree.likeliest(Intervener(network, x).unaided.concepts)
        return present[:, [network.tree.index[id] for id in self.origin["provided"]]].astype(np.float32)


@dataclass(frozen=True)
class Followed:
    edits: Edits
    lost: list[str]
    """The ids of the edited concepts that were not found again."""


def follow(
    edits: Edits, old: Findings, new: Findings, x: np.ndarray, before: np.ndarray, known: Mapping[str, str]
) -> Followed:
    """Carry edits to a new discovery's concepts that have the same images as the old ones.

    ``x`` holds the new data's unit embeddings, and ``before`` their positions in the old data, or -1. ``known`` gives
    the new ids of those that are recognised otherwise, as parts are by their patches.
    """
    edited = edits.ids
    same = {id: id for id in edited if id in old.origin["provided"] and id in new.origin["provided"]}
    same |= known

    shared = np.flatnonzero(before >= 0)
    shared = shared[_is_labelled(old, before[shared]) & _is_labelled(new, shared)]
    if len(shared):
        wanted = _members(old, x[shared], before[shared], edited)
        same |= _pair(wanted, _members(new, x[shared], shared), new.found.tree)

    moved = edits.moved(before)
    split = [same[id] for id in edits.split if id in same]
    followed = Edits(
        names={same[id]: name for id, name in edits.names.items() if id in same},
        hidden=[same[id] for id in edits.hidden if id in same],
        merged={same[id]: same[into] for id, into in edits.merged.items() if id in same and into in same},
        marks={same[id]: own for id, own in moved.marks.items() if id in same and own},
        split=[id for id in split if new.clusterings and new.clusterings.can_split(id)],
        granularity=new.applied.granularity,
        repairs={same[id]: taught for id, taught in edits.repairs.items() if id in same},
    )
    return Followed(_with_distinct_names(followed, new.with_parts(new.found.tree)), sorted(edited - same.keys()))


def _is_labelled(findings: Findings, positions: np.ndarray) -> np.ndarray:
    """Which images have any known label. Test images have none."""
    return ~np.isnan(findings.found.labels[positions]).all(1)


def _members(
    findings: Findings, x: np.ndarray, positions: np.ndarray, only: Collection[str] | None = None
) -> dict[str, np.ndarray]:
    """The images of each discovered concept, at any granularity."""
    tree = findings.found.tree
    labels = findings.found.labels[positions]
    clusterings = findings.clusterings
    ids = list(clusterings.nodes) if clusterings else [concept.id for concept in tree.concepts if concept.discovered]
    ids = [id for id in ids if only is None or id in only]
    if clusterings:
        provided_labels = labels[:, [tree.index[id] for id in clusterings.provided.ids]]
        columns = clusterings.columns(ids, x, provided_labels, positions)
    else:
        columns = labels[:, [tree.index[id] for id in ids]]
    return dict(zip(ids, columns.T == 1, strict=True))


def _pair(old: dict[str, np.ndarray], new: dict[str, np.ndarray], shown: ConceptTree) -> dict[str, str]:
    """Old ids to new ones, one to one by their images. Among near equals, a concept that is on the page wins."""
    if not old or not new:
        return {}
    scores = f1_scores(np.array(list(old.values())), np.array(list(new.values())))
    bonus = _BONUS_IF_SHOWN * np.array([id in shown.index for id in new])
    merit = np.where(scores >= _SAME_IMAGES, scores + bonus, 0)
    return {list(old)[row]: list(new)[column] for row, column in best_pairs(merit).items()}


def _with_distinct_names(edits: Edits, tree: ConceptTree) -> Edits:
    """Add a number to each automatic name that a sibling also has."""
    tree = edits.rename(tree)
    proposed = {}
    for concept in (number for number, id in enumerate(tree.ids) if id not in edits.names):
        taken = {loose(tree.names[other]) for other in tree.children(tree.parents[concept]) if other != concept}
        if loose(tree.names[concept]) in taken:
            options = (f"{tree.names[concept]} {number}" for number in count(2))
            proposed[tree.ids[concept]] = next(name for name in options if loose(name) not in taken)
    return replace(edits, proposed=proposed)
