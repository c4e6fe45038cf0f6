"""What the default recipe finds, and keeps: for each parent, a HiSAE and its merge tree. Any cut follows from it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import Labelled
from hcep_core.concepts.discovery.clustering.latents import latents_of
from hcep_core.concepts.discovery.clustering.merge_tree import MergeTree
from hcep_core.concepts.discovery.clustering.projection import Projection
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.vectors import to_unit

GRANULARITIES = range(-6, 4)
"""Each step multiplies the number of finest concepts by √2. 0 is the cut that the graph chose."""
# With the whole of the mean patch a region is named "stuff", and with none of it by any word of its colour.
_SHARE_OF_CENTRE = 0.5


@dataclass(frozen=True)
class RegionLatents:
    """What a grove that was grown from regions saw in them."""

    latents: np.ndarray
    """For each row of the data, or -1 for one without patches."""
    rows: np.ndarray
    """(k,): the rows that it was grown from, in which the thing is seen clear of clutter."""
    points: np.ndarray
    """(k, m) float16: their regions, along ``axes`` (m, d) from ``centre`` (d,)."""
    axes: np.ndarray
    centre: np.ndarray

    def moved(self, before: np.ndarray) -> "RegionLatents":
        """For other data, whose images were at the positions ``before``, or -1."""
        now = np.full(len(self.latents), -1)
        now[before[before >= 0]] = np.flatnonzero(before >= 0)
        stays = now[self.rows] >= 0
        latents = np.where(before >= 0, self.latents[before], -1).astype(np.int32)
        return replace(self, latents=latents, rows=now[self.rows][stays], points=self.points[stays])

    def embeddings(self) -> np.ndarray:
        """(k, d): the regions as unit vectors in the embeddings' own space, to name them by."""
        return to_unit(self.points.astype(np.float32) @ self.axes + _SHARE_OF_CENTRE * self.centre)


@dataclass(frozen=True)
class ParentClustering:
    """One side of one provided concept."""

    subset: ParentSubset
    projection: Projection
    autoencoder: HiSAE
    tree: MergeTree
    stability: np.ndarray
    """(nodes,)."""
    n_pieces: int
    """At granularity 0."""
    region_latents: RegionLatents | None = None
    """With these the projection only estimates a region's point from the whole embedding, for other images."""

    def latents(self, x: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
        """``positions`` says where the images are in the data, or -1."""
        latents = latents_of(self.autoencoder, self.projection(x))
        if self.region_latents is None or positions is None:
            return latents
        known = np.where(positions >= 0, self.region_latents.latents[positions], -1)
        return np.where(known >= 0, known, latents)

    def count_at(self, granularity: int) -> int:
        """The number of finest pieces. One is the side left whole."""
        count = round(self.n_pieces * 2 ** (granularity / 2))
        fewest = 2 if self.n_pieces > 1 else 1
        return min(max(count, fewest), len(self.tree.opened) + 1)

    def cut(self, granularity: int, grouped: bool = True) -> dict[int, int]:
        """The nodes shown, each with the node that it is shown under, or 0. Larger ones come first."""
        tree = self.tree
        count = self.count_at(granularity)
        groups = tree.groups(count) if grouped else []
        above = dict.fromkeys(groups, 0)
        for piece in tree.pieces(count):
            above[piece] = next((group for group in groups if (tree.holds[group] >= tree.holds[piece]).all()), 0)
        return {node: above[node] for node in sorted(above, key=lambda node: -tree.sizes[node]) if node}

    @cached_property
    def numbers(self) -> dict[int, int]:
        """Each node's number in its id and plain name. Those of the chosen cut come first."""
        nodes = dict.fromkeys([*self.cut(0), *range(1, len(self.tree.sizes))])
        return {node: number for number, node in enumerate(nodes, 1)}


class Place(NamedTuple):
    clustering: int
    node: int


@dataclass(frozen=True)
class Clusterings:
    provided: ConceptTree
    per_subset: list[ParentClustering]
    grouped: bool = True
    """Whether a level of groups is shown above the finest concepts."""

    @cached_property
    def ids(self) -> dict[Place, str]:
        return {
            Place(number, node): clustering.subset.concept(clustering.numbers[node], None, self.provided.index).id
            for number, clustering in enumerate(self.per_subset)
            for node in clustering.numbers
        }

    @cached_property
    def places(self) -> dict[str, Place]:
        return {id: place for place, id in self.ids.items()}

    @property
    def stability(self) -> dict[str, float]:
        return {id: float(self.per_subset[place.clustering].stability[place.node]) for place, id in self.ids.items()}

    def moved(self, before: np.ndarray) -> "Clusterings":
        per_subset = [
            replace(clustering, region_latents=clustering.region_latents and clustering.region_latents.moved(before))
            for clustering in self.per_subset
        ]
        return replace(self, per_subset=per_subset)

    def can_split(self, id: str) -> bool:
        return id in self.places and bool(
            self.per_subset[self.places[id].clustering].tree.children(self.places[id].node)
        )

    def concepts(self, granularity: int = 0, split: Collection[str] = ()) -> ConceptTree:
        """The provided concepts over a cut. The finest concepts whose ids are in ``split`` gain their two halves."""
        concepts = list(self.provided.concepts)
        with_given_children = {concept.parent for concept in concepts}
        for number, clustering in enumerate(self.per_subset):
            shown = clustering.cut(granularity, self.grouped)
            waiting = [node for node in shown if node not in shown.values()]
            for node in waiting:
                if self.ids[Place(number, node)] in split:
                    shown |= dict.fromkeys(clustering.tree.children(node), node)
                    waiting += clustering.tree.children(node)
            for node, above in shown.items():
                above_id = self.ids[Place(number, above)] if above else None
                concept = clustering.subset.concept(clustering.numbers[node], above_id, self.provided.index)
                concepts.append(replace(concept, exclusive=concept.parent not in with_given_children))
        return ConceptTree(concepts)

    def assign(self, x: np.ndarray, given: np.ndarray, positions: np.ndarray | None = None) -> "Assignment":
        """Run each HiSAE on those of the unit embeddings (n, d) that its side holds, by labels (n, provided)."""
        if positions is None:
            positions = np.full(len(x), -1)
        rows = [np.flatnonzero(g.subset.holds(given[:, self.provided.index[g.subset.parent]])) for g in self.per_subset]
        latents = [
            clustering.latents(x[own], positions[own]) for clustering, own in zip(self.per_subset, rows, strict=True)
        ]
        return Assignment(self, given, rows, latents)


@dataclass(frozen=True)
class Assignment:
    """Some images' provided labels, and for each grove, the rows that it holds and their finest latents."""

    clusterings: Clusterings
    given: np.ndarray
    rows: list[np.ndarray]
    latents: list[np.ndarray]

    def members(self, id: str) -> np.ndarray:
        """(n,) booleans, for a discovered concept."""
        place = self.clusterings.places[id]
        members = np.zeros(len(self.given), bool)
        members[self.rows[place.clustering]] = self.clusterings.per_subset[place.clustering].tree.holds[
            place.node, self.latents[place.clustering]
        ]
        return members

    def labelled(self, tree: ConceptTree) -> Labelled:
        """The labels of any cut. A concept is unknown where its provided ancestor is."""
        provided = self.clusterings.provided
        labels = np.empty((len(tree), len(self.given)), np.float32)
        for number, id in enumerate(tree.ids):
            if id in provided.index:
                labels[number] = self.given[:, provided.index[id]]
                continue
            subset = self.clusterings.per_subset[self.clusterings.places[id].clustering].subset
            labels[number] = np.where(np.isnan(self.given[:, provided.index[subset.parent]]), np.nan, self.members(id))
        return Labelled(tree, labels.T)
