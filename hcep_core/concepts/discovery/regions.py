"""Splitting a concept by the region of the image in which it lies, and not by the whole scene."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.clustering.communities import centroids_of, find_communities
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT
from hcep_core.concepts.discovery.clustering.projection import projections_for
from hcep_core.concepts.discovery.matching import f1_scores
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.linalg.vectors import to_unit
from hcep_core.patches.codes import Codebook
from hcep_core.runtime.training import AdamW, Run

# MERGED Where in an image each provided concept lies, learnt from which images have it.
_STEPS = 400
_BATCH = 64
_LEARNING_RATE = 0.3
_PENALTY = 2e-5
_FIRST_SHARE = 0.25
_FEWEST_WINDOWS = 2


def windows_of(grids: Tensor) -> Tensor:
    """(n, rows, columns, m) as (n, windows, m): the mean of every 2 by 2 patches, as lone patches fire by chance."""
    size = (min(2, grids.shape[1]), min(2, grids.shape[2]))
    return functional.avg_pool2d(grids.movedim(-1, 1), size, stride=1).flatten(2).mT


class Locator(nn.Module):
    """A linear score for each concept, on patch codes. ``words`` is (stages, words, m).

    A window shows one concept or none, so the concepts compete for it. Without that, a concept would settle on
    whatever goes with it: vegetables on the rice beside them.
    """

    words: Tensor

    def __init__(self, words: np.ndarray, n_concepts: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.tensor(words))
        self.weights = nn.Parameter(torch.zeros(words.shape[-1], n_concepts))
        self.bias = nn.Parameter(torch.full((n_concepts,), -3.0))

    def forward(self, codes: Tensor) -> Tensor:
        """(n, rows, columns, stages) to each window's probability of each concept, (n, windows, concepts)."""
        stages, count, _ = self.words.shape
        entries = codes.long() + count * torch.arange(stages)
        scores = functional.embedding_bag(entries.flatten(0, 2), self.words.flatten(0, 1) @ self.weights, mode="sum")
        logits = windows_of(scores.unflatten(0, codes.shape[:3])) + self.bias
        return functional.pad(logits, (0, 1)).softmax(-1)[..., :-1]


def train_locator(words: np.ndarray, codes: np.ndarray, labels: np.ndarray, run: Run) -> Locator:
    """Labels (n, concepts) may hold NaN. An image has a concept as far as its likeliest windows do.

    Those windows are many at first, so that every kind of the concept gets a say, and dwindle to two.
    """
    locator = Locator(words, labels.shape[1])
    optimiser = AdamW(locator.parameters(), (0.9, 0.999), weight_decay=0)
    inputs = torch.tensor(codes)
    targets = torch.tensor(labels)
    generator = replace(run, device="cpu").generator()  # where it trains, whatever the run's device
    for step in range(_STEPS):
        run.progress("Finding where each label lies", step, _STEPS)
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        with torch.enable_grad():
            probabilities = locator(inputs[rows])
            n_windows = probabilities.shape[1]
            count = max(_FEWEST_WINDOWS, int(n_windows * _FIRST_SHARE * (1 - 2 * step / _STEPS)))
            present = probabilities.topk(min(count, n_windows), dim=1).values.mean(1)
            loss = functional.binary_cross_entropy(
                present, targets[rows].nan_to_num(), targets[rows].isfinite().float()
            )
            loss = loss + _PENALTY * locator.weights.square().sum()
        locator.zero_grad()
        loss.backward()
        optimiser.step(_LEARNING_RATE)
    return locator.requires_grad_(False)


# MERGED Splitting a concept by what lies where it is, and not by the whole scene.
_HOTTEST = 6
_IMAGES_IN_FULL = 400
_BLOCK = 128
_TWINS = 0.98


@dataclass(frozen=True)
class Regions:
    rows: np.ndarray
    """(m,): the rows of the data that have patches, in order."""
    points: dict[str, np.ndarray]
    """For each top concept, (m, ·): the mean of the patches where it most likely lies, in the space of ``book``."""
    book: Codebook
    sampled: np.ndarray
    """Some training and validation rows."""
    windows: np.ndarray
    """(sampled, windows, ·): all that those show, as unit vectors."""

    def of(self, subset: ParentSubset) -> np.ndarray:
        """A concept lies where its top concept does."""
        return self.points[subset.parent.partition("/")[0]]

    def elsewhere(self, subset: ParentSubset, data: ConceptData) -> np.ndarray:
        """The windows of images without a concept."""
        return self.windows[data.labels[subset.parent][self.sampled] == 0]


def top_concepts(data: ConceptData) -> list[str]:
    return [data.provided.ids[top] for top in data.provided.children(-1)]


def twin_of(subset: ParentSubset, data: ConceptData) -> str | None:
    """Another top concept with nearly the same images. No label then says which of the two things is which."""
    tops = top_concepts(data)
    own = subset.parent.partition("/")[0]
    present = data.columns(tops)[data.seen].T == 1
    overlaps = f1_scores(present[[tops.index(own)]], present)[0]
    return next((top for top, f1 in zip(tops, overlaps, strict=True) if top != own and f1 >= _TWINS), None)


def find_regions(data: ConceptData, rows: np.ndarray, codes: np.ndarray, book: Codebook, run: Run) -> Regions:
    """``codes`` are those of some ``rows`` of the data. Only the top concepts' labels are read."""
    tops = top_concepts(data)
    is_seen = np.isin(rows, data.seen)
    locator = train_locator(_evened(book, codes), codes[is_seen], data.columns(tops)[rows[is_seen]], run)
    pooled = []
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK]
        probabilities = locator(torch.tensor(block))
        hottest = probabilities.topk(min(_HOTTEST, probabilities.shape[1]), dim=1)
        shares = torch.zeros_like(probabilities).scatter_(
            1, hottest.indices, hottest.values.log().clamp_min(-50).softmax(1)
        )
        pooled.append((shares.mT @ windows_of(torch.tensor(book.points(block)))).numpy())
    by_concept = np.concatenate(pooled).swapaxes(0, 1)
    sampled = np.random.default_rng(run.seed).permutation(np.flatnonzero(is_seen))[:_IMAGES_IN_FULL]
    windows = to_unit(windows_of(torch.tensor(book.points(codes[sampled]))).numpy())
    return Regions(rows, dict(zip(tops, by_concept, strict=True)), book, rows[sampled], windows)


def _evened(book: Codebook, codes: np.ndarray) -> np.ndarray:
    """The words, half whitened and scaled to give patches about unit length, so that one learning rate suits all."""
    points = book.points(codes[:: len(codes) // _BLOCK + 1]).reshape(-1, len(book.axes))
    scales = np.sqrt(points.std(0) + 1e-6)
    return book.words / scales / max(np.linalg.norm(points / scales, axis=1).mean(), 1e-6)


class View(NamedTuple):
    """What a side is split by: unit vectors for some rows of the data."""

    rows: np.ndarray
    x: np.ndarray
    is_region: bool

    def seen_in(self, subset: ParentSubset, data: ConceptData) -> np.ndarray:
        """(rows,) booleans: the side's training and validation images."""
        return np.isin(self.rows, data.seen) & subset.holds(data.labels[subset.parent][self.rows])


def view_of(subset: ParentSubset, data: ConceptData, regions: Regions | None) -> View:
    """An absence lies nowhere, and what every image has cannot be located, so those are split by whole images."""
    is_everywhere = not (data.labels[subset.parent.partition("/")[0]][data.seen] == 0).any()
    if regions is None or not subset.positive or is_everywhere:
        return View(np.arange(len(data.x)), data.x, is_region=False)
    return View(regions.rows, to_unit(regions.of(subset)), is_region=True)


# MERGED Telling a kind of a thing from that thing beside something else, such as milk behind a teapot.
_MOST_ELSEWHERE = 0.15
_PASSES = 2


def without_clutter(x: np.ndarray, elsewhere: np.ndarray, seed: int) -> np.ndarray:
    """Which of a concept's regions (n, m) are in a community that stands out by something only this concept has.

    ``elsewhere`` (images, windows, m) covers some images without the concept. Where most regions would go, its kinds
    may well be what other things have too, such as colours, so all stay unless a quarter are left.
    """
    kept = np.arange(len(x))
    if min(len(x), len(elsewhere)) < FEWEST_TO_SPLIT:
        return kept
    fewest = max(len(x) / 4, FEWEST_TO_SPLIT)
    for _ in range(_PASSES):
        is_own = _is_own(x[kept], elsewhere, seed)
        if is_own.sum() < fewest:
            break
        kept = kept[is_own]
    return kept


def _is_own(x: np.ndarray, elsewhere: np.ndarray, seed: int) -> np.ndarray:
    points = projections_for([x])[0](x)
    communities = (points @ centroids_of(points, find_communities(points, seed).labels).T).argmax(1)
    is_own = np.ones(len(x), bool)
    for community in np.unique(communities):
        members = communities == community
        difference = x[members].mean(0) - x.mean(0)
        typical = np.median(x[members] @ difference)
        is_own[members] = np.mean((elsewhere @ difference).max(1) > typical) <= _MOST_ELSEWHERE
    return is_own
