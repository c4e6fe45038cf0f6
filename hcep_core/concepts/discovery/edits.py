"""A person's corrections to discovered concepts, and the labels that follow from them."""

from dataclasses import dataclass, field, replace

import numpy as np

from hcep_core.concepts.data import ConceptLabels
from hcep_core.concepts.tree import ConceptTree


@dataclass(frozen=True)
class Edits:
    """Keyed by concept id. Names show at once; the rest reach the Deep-HiCEM when it is trained again."""

    names: dict[str, str] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    merged: dict[str, str] = field(default_factory=dict)
    """Each concept, and the sibling that absorbs it."""
    marks: dict[str, dict[str, bool]] = field(default_factory=dict)
    """For each concept, whether it is right for the image at each position in the model's data: saved corrections."""
    split: list[str] = field(default_factory=list)
    granularity: int = 0
    proposed: dict[str, str] = field(default_factory=dict)
    """Names from a word list that was tried after the discovery. Those that a person typed or picked win."""
    suggestions: dict[str, list[str]] = field(default_factory=dict)
    """Their runners-up, best first."""
    repairs: dict[str, str] = field(default_factory=dict)
    """For each concept that has answers, the id under which those are stored."""

    def rename(self, tree: ConceptTree) -> ConceptTree:
        return tree.renamed(self.proposed | self.names)

    def followed_by(self, later: "Edits") -> "Edits":
        """The later edits, with these names and marks beneath them."""
        marks = {id: self.marks.get(id, {}) | later.marks.get(id, {}) for id in self.marks | later.marks}
        return replace(later, names=self.names | later.names, marks=marks)

    def is_gone(self, id: str) -> bool:
        return id in self.hidden or self.target_of(id) != id

    def moved(self, before: np.ndarray) -> "Edits":
        """For other data, whose images were at the positions ``before``, or -1."""
        now = {str(old): str(new) for new, old in enumerate(before.tolist())}
        marks = {id: {now[old]: right for old, right in own.items() if old in now} for id, own in self.marks.items()}
        return replace(self, marks=marks)

    @property
    def ids(self) -> set[str]:
        """Of the concepts that a person has edited."""
        marked = (id for id, own in self.marks.items() if own)
        return {*self.names, *self.hidden, *self.merged, *self.merged.values(), *marked, *self.split, *self.repairs}

    @property
    def marked(self) -> np.ndarray:
        """The positions of the images that have a mark."""
        return np.unique([int(position) for marks in self.marks.values() for position in marks]).astype(np.int64)

    def count_since(self, earlier: "Edits") -> int:
        """How many changes a model trained with the ``earlier`` edits does not know of."""
        count = len(self._changes() ^ earlier._changes())
        return count if self.granularity == earlier.granularity else count + 1

    def _changes(self) -> set[tuple[object, ...]]:
        changes: set[tuple[object, ...]] = {("hidden", id) for id in self.hidden}
        changes |= {("merged", id, target) for id, target in self.merged.items()}
        changes |= {("marked", id, *mark) for id, marks in self.marks.items() for mark in marks.items()}
        changes |= {("split", id) for id in self.split}
        return changes

    def apply(self, found: ConceptLabels, positions: np.ndarray | None = None) -> ConceptLabels:
        """The concepts and labels after these edits. Edits of concepts that are not in ``found`` are skipped.

        ``positions`` says where each labelled image is in the model's data, or -1. By default they are that data.
        """
        tree = self.rename(found.tree)
        labels = self._marked(found, np.arange(len(found.labels)) if positions is None else positions)
        concepts = dict(zip(tree.ids, tree.concepts, strict=True))
        columns = dict(zip(tree.ids, labels.T, strict=True))
        for id in self.merged:
            target = self.target_of(id)
            if target != id and {id, target} <= concepts.keys() and concepts[id].parent == concepts[target].parent:
                del concepts[id]
                columns[target] = np.maximum(columns[target], columns[id])
                concepts[target] = replace(concepts[target], match=None, also=(), merged=True)
                concepts |= {c.id: replace(c, parent=target) for c in concepts.values() if c.parent == id}
        for id in self.hidden:
            if gone := concepts.pop(id, None):
                orphans = [concept for concept in concepts.values() if concept.parent == id]
                concepts |= {c.id: replace(c, parent=gone.parent, positive=gone.positive) for c in orphans}
        return ConceptLabels.of({concept: columns[id] for id, concept in concepts.items()})

    def tree_of(self, tree: ConceptTree) -> ConceptTree:
        """The concepts that are left, as they are then arranged."""
        return self.apply(ConceptLabels(tree, np.zeros((0, len(tree)), np.float32))).tree

    def target_of(self, id: str) -> str:
        """The concept that one ends up in, after any chain of merges. Hiding a concept frees those merged into it."""
        while id in self.merged and self.merged[id] not in self.hidden:
            id = self.merged[id]
        return id

    def _marked(self, found: ConceptLabels, positions: np.ndarray) -> np.ndarray:
        """The labels (n, concepts), with each mark and all that it implies."""
        labels = found.labels.copy()
        for id in (id for id in self.marks if id in found.tree.index):
            for position, right in self.marks[id].items():
                forced = found.tree.implications[found.tree.index[id], int(right)]
                image = positions == int(position)
                labels[image] = np.where(np.isnan(forced), labels[image], forced)
        return labels
