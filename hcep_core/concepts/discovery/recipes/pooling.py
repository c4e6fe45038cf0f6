"""What the recipes that split a CEM's embeddings share: find many candidates for each side, then keep some."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, Labelled, nearest_above
from hcep_core.concepts.discovery.matching import f1_scores
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.hisae import Active
from hcep_core.concepts.tree import Concept
from hcep_core.linalg.vectors import to_unit

# MERGED Possible sub-concepts, from an autoencoder's latents.
LEAST_IMAGES = 10


@dataclass(frozen=True)
class Candidates:
    """Possible sub-concepts of one side of one concept, as labels (candidates, images)."""

    labels: np.ndarray
    runs: np.ndarray
    """Which autoencoder found each."""
    parents: np.ndarray
    """The candidate that gates each in its HiSAE, or -1."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def join(cls, runs: list[np.ndarray]) -> "Candidates":
        numbers = np.repeat(np.arange(len(runs)), [len(labels) for labels in runs])
        return cls(np.concatenate(runs), numbers, np.full(len(numbers), -1))


class Firing(NamedTuple):
    latents: np.ndarray
    strengths: np.ndarray
    """(latents, images)."""


def firing_of(active: Active, n_images: int) -> Firing:
    """The latents of one level that fire on enough images."""
    examples, latents, values = (tensor.detach().cpu().numpy() for tensor in active)
    kept = np.flatnonzero(np.bincount(latents) >= LEAST_IMAGES // 2)
    used = np.isin(latents, kept)
    strengths = np.zeros((len(kept), n_images), np.float32)
    strengths[np.searchsorted(kept, latents[used]), examples[used]] = values[used]
    return Firing(kept, strengths)


# MERGED Choosing a compact tree of concepts from many candidates, with no bank to say which are real.
_LARGEST_SHARE = 0.6
_SAME = 0.55
_APART = 0.2
_INSIDE = 0.8
_LEAST_MERIT = 0.2


def rank(candidates: Candidates, views: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct, well-supported candidates' labels, and their merit.

    Merit is how well all the autoencoders agree on a candidate, plus how clear of other images it stands.
    """
    sizes = candidates.labels.sum(1)
    labels = candidates.labels[(sizes >= LEAST_IMAGES) & (sizes <= _LARGEST_SHARE * candidates.labels.shape[1])]
    if not len(labels):
        return labels, np.zeros(0)
    labels = labels[np.unique(np.packbits(labels, axis=1), axis=0, return_index=True)[1]]
    runs = np.unique(candidates.runs)
    agreement = np.ones(len(labels))
    if len(runs) > 1:
        agreement = np.mean([f1_scores(labels, candidates.labels[candidates.runs == r]).max(1) ** 4 for r in runs], 0)
    return labels, agreement + sum(_clearance(labels, view) for view in views[:2])


def _clearance(labels: np.ndarray, view: np.ndarray) -> np.ndarray:
    """How much nearer to a candidate's centre its outlying members are than the nearest other images, as cosines."""
    points = view - view.mean(0)
    points = to_unit(points)
    few = max(LEAST_IMAGES, len(view) // 75)
    gaps = []
    for members in labels:
        centre = points[members].sum(0)
        cosines = points @ centre / max(float(np.linalg.norm(centre)), 1e-9)
        gaps.append(np.quantile(cosines[members], 0.2) - np.sort(cosines[~members])[-few:].mean())
    return np.array(gaps)


def choose(ranked: list[tuple[np.ndarray, np.ndarray]], limit: int) -> list[np.ndarray]:
    """For each split concept, the labels kept, largest first. All compete by merit for ``limit`` places.

    Two kept concepts are either apart, or one lies inside the other and is clearly smaller.
    """
    kept: list[list[np.ndarray]] = [[] for _ in ranked]
    queue = sorted((-m, group, row) for group, (_, merits) in enumerate(ranked) for row, m in enumerate(merits))
    for negative_merit, group, row in queue:
        if -negative_merit < _LEAST_MERIT or sum(map(len, kept)) >= limit:
            break
        if all(_compatible(ranked[group][0][row], other) for other in kept[group]):
            kept[group].append(ranked[group][0][row])
    return [np.array(sorted(rows, key=lambda row: -row.sum()), bool) for rows in kept]


def _compatible(first: np.ndarray, second: np.ndarray) -> bool:
    shared = (first & second).sum()
    return shared / (first | second).sum() <= _SAME and not _APART < shared / min(first.sum(), second.sum()) < _INSIDE


def nest(labels: np.ndarray) -> list[int]:
    """For labels sorted largest first: the smallest earlier one that contains each, or -1."""
    return [
        max((n for n in range(number) if (labels[n] & row).sum() >= _INSIDE * row.sum()), default=-1)
        for number, row in enumerate(labels)
    ]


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
