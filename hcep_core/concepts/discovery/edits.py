"""A person's corrections to discovered concepts, and the labels that follow from them."""

from dataclasses import dataclass, field, replace

import numpy as np

from hcep_core.concepts.discovery.splitting import Labelled
from hcep_core.concepts.tree import ConceptTree


@dataclass(frozen=True)
class Edits:
    """Keyed by concept id. Names show at once; the rest wait for retraining."""

    names: dict[str, str] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    merged: dict[str, str] = field(default_factory=dict)
    """Each concept, and the sibling that absorbs it."""
    marks: dict[str, dict[str, bool]] = field(default_factory=dict)
    """For each concept, whether it is right for the image of each row number."""

    @property
    def n_pending(self) -> int:
        return len(self.hidden) + len(self.merged) + sum(map(len, self.marks.values()))

    def rename(self, tree: ConceptTree) -> ConceptTree:
        return ConceptTree(replace(concept, name=self.names.get(concept.id, concept.name)) for concept in tree.concepts)

    def apply(self, found: Labelled) -> Labelled:
        """A marked image takes what its mark implies too. A hidden concept's children move up to its parent."""
        tree, labels = self.rename(found.tree), found.labels.copy()
        for id, marks in self.marks.items():
            for row, right in marks.items():
                forced = tree.implications[tree.index[id], int(right)]
                labels[int(row)] = np.where(np.isnan(forced), labels[int(row)], forced)
        concepts, columns = dict(zip(tree.ids, tree.concepts, strict=True)), dict(zip(tree.ids, labels.T, strict=True))
        for id, target in self.merged.items():
            while target in self.merged:
                target = self.merged[target]
            del concepts[id]
            columns[target], concepts[target] = (
                np.maximum(columns[target], columns[id]),
                replace(concepts[target], match=None),
            )
            concepts = {key: replace(c, parent=target) if c.parent == id else c for key, c in concepts.items()}
        for id in (id for id in self.hidden if id in concepts):
            gone = concepts.pop(id)
            moved = {
                key: replace(c, parent=gone.parent, positive=gone.positive)
                for key, c in concepts.items()
                if c.parent == id
            }
            concepts |= moved
        return Labelled.of({concept: columns[id] for id, concept in concepts.items()}, found.notes)
