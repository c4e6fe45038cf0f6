"""What the default recipe keeps: for each subset, a HiSAE and its merge tree. Every granularity follows from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.merge_tree import MergeTree
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.linalg.vectors import to_unit
from hcep_core.linalg.whitening import Projection

# With the whole of the mean patch a region is named "stuff", and with none of it by any word of its colour.
_SHARE_OF_CENTRE = 0.5


@dataclass(frozen=True)
class RegionLatents:
    """The latent assigned to each image's region, and the regions that were clustered."""

    latents: np.ndarray
    """For each row of the data, or -1 for one without patches."""
    rows: np.ndarray
    """(k,): the rows that were clustered, whose regions are free of clutter."""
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
    """The clustering of one subset: embeddings are projected, and the HiSAE gives each a leaf of the merge tree."""

    subset: ParentSubset
    projection: Projection
    autoencoder: HiSAE
    tree: MergeTree
    stability: np.ndarray
    """(nodes,)."""
    n_pieces: int
    """The number of finest concepts at granularity 0."""
    region_latents: RegionLatents | None = None
    """With these the projection only estimates a region's point from the whole embedding, for other images."""

    def latents(self, x: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
        """(n,): the finest latent of each unit embedding (n, d). ``positions`` are their rows in the data, or -1."""
        latents = latents_of(self.autoencoder, self.projection(x))
        if self.region_latents is None or positions is None:
            return latents
        known = np.where(positions >= 0, self.region_latents.latents[positions], -1)
        return np.where(known >= 0, known, latents)

    def count_at(self, granularity: int) -> int:
        """The number of finest concepts. One means that the subset is left whole."""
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


@dataclass(frozen=True)
class Clusterings:
    provided: ConceptTree
    per_subset: list[ParentClustering]
    grouped: bool = True
    """Whether a level of groups is shown above the finest concepts."""

    @cached_property
    def nodes(self) -> dict[str, tuple[ParentClustering, int]]:
        """The clustering and node of each concept of any granularity, by id."""
        return {self._concept(own, node).id: (own, node) for own in self.per_subset for node in own.numbers}

    @property
    def stability(self) -> dict[str, float]:
        return {id: float(clustering.stability[node]) for id, (clustering, node) in self.nodes.items()}

    def _concept(self, clustering: ParentClustering, node: int, above: int = 0) -> Concept:
        above_id = self._concept(clustering, above).id if above else None
        return clustering.subset.concept(clustering.numbers[node], above_id, self.provided.index)

    def moved(self, before: np.ndarray) -> "Clusterings":
        """For other data, whose images were at the positions ``before``, or -1."""
        per_subset = [
            replace(clustering, region_latents=clustering.region_latents and clustering.region_latents.moved(before))
            for clustering in self.per_subset
        ]
        return replace(self, per_subset=per_subset)

    def can_split(self, id: str) -> bool:
        if id not in self.nodes:
            return False
        clustering, node = self.nodes[id]
        return bool(clustering.tree.children(node))

    def concepts(self, granularity: int = 0, split: Collection[str] = ()) -> ConceptTree:
        """The provided concepts over a cut. The finest concepts whose ids are in ``split`` gain their two halves."""
        concepts = list(self.provided.concepts)
        with_given_children = {concept.parent for concept in concepts}
        for clustering in self.per_subset:
            shown = clustering.cut(granularity, self.grouped)
            waiting = [node for node in shown if node not in shown.values()]
            for node in waiting:
                if self._concept(clustering, node).id in split:
                    shown |= dict.fromkeys(clustering.tree.children(node), node)
                    waiting += clustering.tree.children(node)
            for node, above in shown.items():
                concept = self._concept(clustering, node, above)
                concepts.append(replace(concept, exclusive=concept.parent not in with_given_children))
        return ConceptTree(concepts)

    def label(
        self, tree: ConceptTree, x: np.ndarray, provided_labels: np.ndarray, positions: np.ndarray | None = None
    ) -> ConceptLabels:
        """The labels of a cut, for unit embeddings (n, d) with ``provided_labels`` (n, provided)."""
        return ConceptLabels(tree, self.columns(tree.ids, x, provided_labels, positions))

    def label_for_training(self, tree: ConceptTree, data: ConceptData) -> ConceptLabels:
        """The labels of a cut for all the data, with the test images' left unknown."""
        provided_labels = data.truth(self.provided)
        provided_labels[data.test] = np.nan
        return self.label(tree, data.x, provided_labels, np.arange(len(provided_labels)))

    def columns(
        self, ids: Sequence[str], x: np.ndarray, provided_labels: np.ndarray, positions: np.ndarray | None
    ) -> np.ndarray:
        """(n, ids): the labels of concepts of any granularity. One is unknown where its provided ancestor is."""
        provided = dict(zip(self.provided.ids, provided_labels.T, strict=True))
        assigned = {}
        for clustering in self.per_subset:
            rows = np.flatnonzero(clustering.subset.holds(provided[clustering.subset.parent]))
            latents = clustering.latents(x[rows], None if positions is None else positions[rows])
            assigned[clustering.subset] = rows, latents

        labels = np.zeros((len(ids), len(provided_labels)), np.float32)
        for number, id in enumerate(ids):
            if id in provided:
                labels[number] = provided[id]
                continue
            clustering, node = self.nodes[id]
            rows, latents = assigned[clustering.subset]
            labels[number, rows] = clustering.tree.holds[node, latents]
            labels[number, np.isnan(provided[clustering.subset.parent])] = np.nan
        return labels.T


def latents_of(model: HiSAE, points: np.ndarray) -> np.ndarray:
    """(n,): each point's finest latent. Unlike ``encode``, this gives one even where no activation is positive."""
    encoders = [encoder.detach().numpy() for encoder in model.encoders]
    return strongest_paths(points - model.bias.detach().numpy(), encoders)


def strongest_paths(points: np.ndarray, encoders: Sequence[np.ndarray]) -> np.ndarray:
    """(n,): the last latent of the path that takes the strongest latent at each level."""
    latents = (points @ encoders[0].T).argmax(1)
    for encoder in encoders[1:]:
        halves = encoder.reshape(-1, 2, points.shape[1])[latents]
        latents = 2 * latents + np.einsum("nd,nhd->nh", points, halves).argmax(1)
    return latents
