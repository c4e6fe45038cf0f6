"""What the recipes that split a CEM's embeddings share: find many candidates for each side, then keep some."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, Labelled, nearest_above
from hcep_core.concepts.discovery.candidates import LEAST_IMAGES, Candidates, choose, nest, rank
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.subsets import ParentSubset
from hcep_core.concepts.tree import Concept

SIZES = (3, 5, 8, 12, 16, 24, 32, 48)
IMAGES_A_LATENT = 12
_LEAST_LIMIT = 12


@dataclass(frozen=True)
class Seen:
    """The rows that are not for test, as the provided labels and the CEM see them."""

    rows: np.ndarray
    present: np.ndarray
    """(rows, provided) booleans."""
    embeddings: np.ndarray
    """(2 * provided, rows, size): the CEM's positive embeddings, then its negative ones."""


@dataclass(frozen=True)
class Pool:
    """One side's rows, the views (rows, ·) of them that were split, and what was found."""

    subset: ParentSubset
    rows: np.ndarray
    views: list[np.ndarray]
    candidates: Candidates


class PoolingRecipe(Recipe):
    """Autoencoders see the training and validation images; a bank is matched on the training images alone."""

    trusts_given_labels: ClassVar[bool]
    """An image's side is the one that its label says, where it has one, and not the one that the CEM says."""

    @abstractmethod
    def pool(self, request: Request, seen: Seen, subset: ParentSubset, inside: np.ndarray, learnt: np.ndarray) -> Pool:
        """``inside`` marks the side's rows among the seen ones, and ``learnt`` is the CEM's embeddings of them."""

    @abstractmethod
    def match(self, candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, np.ndarray]:
        """Labels for some rows of a bank's ``truth`` (bank, n). ``names`` are its paths below the side's concept."""

    def split(self, request: Request) -> Split:
        data = request.data
        seen = self._see(request)
        least = max(2 * LEAST_IMAGES, IMAGES_A_LATENT * min(request.how.sizes or SIZES))
        pools = []
        notes = []
        for subset in request.how.subsets(data.provided):
            if request.uses_bank and not data.bank_below(subset.parent, subset.positive):
                continue
            number = data.provided.index[subset.parent]
            inside = seen.present[:, number] == subset.positive
            if inside.sum() < least:
                notes.append(subset.too_few(int(inside.sum()), least))
                continue
            row = number if subset.positive else number + len(data.provided)
            pools.append(self.pool(request, seen, subset, inside, seen.embeddings[row, inside]))

        request.run.progress("Choosing concepts", 0, 0)
        columns = dict(zip(data.provided.concepts, data.truth(data.provided).T, strict=True))
        columns |= self._matched(data, pools) if request.uses_bank else _chosen(data, pools, request.how.max_concepts)
        found = Labelled.of(columns)
        found.labels[data.test] = np.nan
        return Split(found, notes)

    def _see(self, request: Request) -> Seen:
        data = request.data
        cem = request.cem()
        with torch.no_grad():
            encoding = cem.encode(torch.tensor(data.x[data.seen], device=request.run.device))
        present = encoding.logits.cpu().numpy().T > 0
        if self.trusts_given_labels:
            given = data.truth(data.provided)[data.seen]
            present = np.where(np.isnan(given), present, given == 1)
        return Seen(data.seen, present, encoding.embeddings[0].cpu().numpy())

    def _matched(self, data: ConceptData, pools: list[Pool]) -> dict[Concept, np.ndarray]:
        columns = {}
        for pool in (pool for pool in pools if len(pool.candidates)):
            subset = pool.subset
            names = data.bank_below(subset.parent, subset.positive)
            truth = np.where(np.isin(pool.rows, data.train), data.columns(names)[pool.rows].T, np.nan)
            matches = self.match(pool.candidates, [name.removeprefix(f"{subset.parent}/") for name in names], truth)
            found = {names[row]: matches[row] for row in sorted(matches)}
            for name, labels in found.items():
                above = nearest_above(name, found)
                positive = subset.positive or above is not None
                concept = Concept(name, name.rpartition("/")[2], above or subset.parent, positive, match=name)
                columns[concept] = _spread(data, pool, labels)
        return columns


def _chosen(data: ConceptData, pools: list[Pool], limit: int | None) -> dict[Concept, np.ndarray]:
    limit = limit or max(int(0.6 * data.n_classes + 4 * len(data.provided)), _LEAST_LIMIT)
    kept = choose([rank(pool.candidates, pool.views) for pool in pools], limit)
    columns = {}
    for pool, labels in zip(pools, kept, strict=True):
        ids: list[str] = []
        for number, (above, row) in enumerate(zip(nest(labels), labels, strict=True), 1):
            concept = pool.subset.concept(number, ids[above] if above >= 0 else None, data.provided.index)
            ids.append(concept.id)
            columns[concept] = _spread(data, pool, row)
    return columns


def _spread(data: ConceptData, pool: Pool, labels: np.ndarray) -> np.ndarray:
    column = np.zeros(len(data.y), np.float32)
    column[pool.rows] = labels
    return column
