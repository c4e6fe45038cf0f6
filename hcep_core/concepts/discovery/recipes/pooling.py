"""What the recipes that split a CEM's embeddings share: find many candidates in each subset, then keep some.

With a bank, the candidates that match it are kept. Without, a compact tree of the best supported ones is.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, ConceptLabels, nearest_above
from hcep_core.concepts.discovery.options import DiscoveryOptions, ParentSubset
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult, Recipe
from hcep_core.concepts.hisae import Active
from hcep_core.concepts.matching import f1_scores
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.networks.training import train_cem
from hcep_core.concepts.tree import Concept
from hcep_core.linalg.vectors import to_unit
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run

SIZES = (3, 5, 8, 12, 16, 24, 32, 48)
IMAGES_A_LATENT = 12
LEAST_IMAGES = 10
_LEAST_LIMIT = 12
_LARGEST_SHARE = 0.6
_LEAST_MERIT = 0.2
# Two candidates are the same above this Jaccard index. They are apart, or nested, by the smaller one's shared part.
_SAME = 0.55
_APART = 0.2
_INSIDE = 0.8


@dataclass(frozen=True)
class SubsetImages:
    """The training and validation images of one subset."""

    subset: ParentSubset
    present: np.ndarray
    """(seen, provided) booleans: the provided concepts of all the training and validation images."""
    inside: np.ndarray
    """(seen,) booleans: which of those are in the subset."""
    cem_embeddings: np.ndarray
    """(images, size): the CEM's positive or negative embeddings of the parent."""


@dataclass(frozen=True)
class Candidates:
    """Possible sub-concepts of one subset."""

    trials: list[np.ndarray]
    """For each autoencoder, labels (candidates, images)."""
    views: list[np.ndarray]
    """The vectors (images, ·) that the autoencoders were given."""
    parents: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """If the last candidates come from a HiSAE's second level, the candidate above each of them."""

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate(self.trials)


class PoolingRecipe(Recipe):
    """Autoencoders see the training and validation images; a bank is matched on the training images alone."""

    trusts_given_labels: ClassVar[bool]
    """An image's label says which subset it is in, where it has one. Otherwise the CEM's prediction does."""

    @abstractmethod
    def candidates(
        self, images: SubsetImages, data: ConceptData, options: DiscoveryOptions, run: Run
    ) -> Candidates: ...

    @abstractmethod
    def match(self, candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, np.ndarray]:
        """Labels for some rows of a bank's ``truth`` (bank, images). ``names`` are its paths below the parent."""

    def find(self, data: ConceptData, options: DiscoveryOptions, run: Run) -> DiscoveryResult:
        cem = train_cem(data, self.cem_plan, run)
        control = replace(run, untrained=True, progress=silent)
        result = self.split_cem(cem, data, options, run)
        return replace(result, cem=cem, untrained=lambda: self.split_cem(cem, data, options, control).found)

    def split_cem(self, cem: ConceptNetwork, data: ConceptData, options: DiscoveryOptions, run: Run) -> DiscoveryResult:
        uses_bank = self.uses_bank(data, options)
        present, embeddings = self._encode(cem, data, run)
        least = max(2 * LEAST_IMAGES, IMAGES_A_LATENT * min(options.sizes or SIZES))
        pools = {}
        rows = {}
        notes = []
        for subset in options.subsets(data.provided):
            if uses_bank and not data.bank_below(subset.parent, subset.positive):
                continue
            number = data.provided.index[subset.parent]
            inside = present[:, number] == subset.positive
            if inside.sum() < least:
                notes.append(subset.too_few(int(inside.sum()), least))
                continue
            own = embeddings[number if subset.positive else number + len(data.provided), inside]
            pools[subset] = self.candidates(SubsetImages(subset, present, inside, own), data, options, run)
            rows[subset] = data.train_and_val[inside]

        run.progress("Choosing concepts", 0, 0)
        if uses_bank:
            kept = {subset: self._matched(subset, pools[subset], rows[subset], data) for subset in pools}
        else:
            limit = options.max_concepts or max(int(0.6 * data.n_classes + 4 * len(data.provided)), _LEAST_LIMIT)
            kept = {subset: _nested(subset, labels, data) for subset, labels in _choose(pools, limit).items()}

        columns = dict(zip(data.provided.concepts, data.truth(data.provided).T, strict=True))
        for subset, concepts in kept.items():
            for concept, labels in concepts.items():
                columns[concept] = np.zeros(len(data.y), np.float32)
                columns[concept][rows[subset]] = labels
        found = ConceptLabels.of(columns)
        found.labels[data.test] = np.nan
        return DiscoveryResult(found, notes)

    @torch.no_grad()
    def _encode(self, cem: ConceptNetwork, data: ConceptData, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """The seen images' provided concepts (seen, provided), and the CEM's embeddings (2 * provided, seen, size)."""
        encoding = cem.encode(run.tensor(data.x[data.train_and_val]))
        present = encoding.logits.cpu().numpy().T > 0
        if self.trusts_given_labels:
            provided_labels = data.truth(data.provided)[data.train_and_val]
            present = np.where(np.isnan(provided_labels), present, provided_labels == 1)
        return present, encoding.embeddings[0].cpu().numpy()

    def _matched(
        self, subset: ParentSubset, candidates: Candidates, rows: np.ndarray, data: ConceptData
    ) -> dict[Concept, np.ndarray]:
        """The bank concepts that some candidate matches, each with that candidate's labels."""
        if not len(candidates.labels):
            return {}
        names = data.bank_below(subset.parent, subset.positive)
        truth = np.where(np.isin(rows, data.train), data.columns(names)[rows].T, np.nan)
        matches = self.match(candidates, [name.removeprefix(f"{subset.parent}/") for name in names], truth)
        found = {names[row]: matches[row] for row in sorted(matches)}
        concepts = {}
        for name, labels in found.items():
            above = nearest_above(name, found)
            positive = subset.positive or above is not None
            concepts[Concept(name, name.rpartition("/")[2], above or subset.parent, positive, match=name)] = labels
        return concepts


def frequent_latents(active: Active, n_images: int) -> tuple[np.ndarray, np.ndarray]:
    """The latents of one level that fire on enough images, and their activations (latents, images)."""
    examples, latents, values = (tensor.detach().cpu().numpy() for tensor in active)
    kept = np.flatnonzero(np.bincount(latents) >= LEAST_IMAGES // 2)
    used = np.isin(latents, kept)
    activations = np.zeros((len(kept), n_images), np.float32)
    activations[np.searchsorted(kept, latents[used]), examples[used]] = values[used]
    return kept, activations


def distinct_rows(labels: np.ndarray) -> np.ndarray:
    return labels[np.unique(np.packbits(labels, axis=1), axis=0, return_index=True)[1]]


def _choose(pools: dict[ParentSubset, Candidates], limit: int) -> dict[ParentSubset, list[np.ndarray]]:
    """The labels kept in each subset. All candidates compete by merit for ``limit`` places."""
    queue = [(merit, subset, labels) for subset, pool in pools.items() for labels, merit in _with_merits(pool)]
    kept: dict[ParentSubset, list[np.ndarray]] = {subset: [] for subset in pools}
    for merit, subset, labels in sorted(queue, key=lambda entry: -entry[0]):
        if merit < _LEAST_MERIT or sum(map(len, kept.values())) >= limit:
            break
        if all(_compatible(labels, other) for other in kept[subset]):
            kept[subset].append(labels)
    return kept


def _with_merits(candidates: Candidates) -> list[tuple[np.ndarray, float]]:
    """The distinct candidates of a fair size, each with its merit.

    Merit is how well all the autoencoders agree on a candidate, plus its margin from the other images.
    """
    sizes = candidates.labels.sum(1)
    labels = candidates.labels[(sizes >= LEAST_IMAGES) & (sizes <= _LARGEST_SHARE * candidates.labels.shape[1])]
    if not len(labels):
        return []
    labels = distinct_rows(labels)
    agreement = np.mean([f1_scores(labels, trial).max(1) ** 4 for trial in candidates.trials if len(trial)], axis=0)
    merits = agreement + sum(_margins(labels, view) for view in candidates.views[:2])
    return list(zip(labels, merits, strict=True))


def _margins(labels: np.ndarray, view: np.ndarray) -> np.ndarray:
    """How much nearer to a candidate's centre its outlying members are than the nearest other images, as cosines."""
    points = to_unit(view - view.mean(0))
    few = max(LEAST_IMAGES, len(view) // 75)
    margins = []
    for members in labels:
        cosines = points @ to_unit(points[members].sum(0))
        margins.append(np.quantile(cosines[members], 0.2) - np.sort(cosines[~members])[-few:].mean())
    return np.array(margins)


def _compatible(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two candidates are apart, or one lies inside the other and is clearly smaller."""
    shared = (first & second).sum()
    return shared / (first | second).sum() <= _SAME and not _APART < shared / min(first.sum(), second.sum()) < _INSIDE


def _nested(subset: ParentSubset, kept: list[np.ndarray], data: ConceptData) -> dict[Concept, np.ndarray]:
    """Numbered concepts, largest first, each under the smallest one that contains it."""
    concepts: dict[Concept, np.ndarray] = {}
    for number, labels in enumerate(sorted(kept, key=lambda labels: -labels.sum()), 1):
        around = [other.id for other, own in concepts.items() if (own & labels).sum() >= _INSIDE * labels.sum()]
        concepts[subset.concept(number, around[-1] if around else None, data.provided.index)] = labels
    return concepts
