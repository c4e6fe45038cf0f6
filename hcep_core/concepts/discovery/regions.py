"""Splitting a concept by the region of the image in which it lies, and not by the whole scene."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hcep_core.concepts.data import ConceptData, Regions
from hcep_core.concepts.discovery.clustering.communities import centroids_of, find_communities, projections_for
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT
from hcep_core.concepts.discovery.clustering.result import ParentClustering, RegionLatents
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.matching import f1_scores
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import to_unit
from hcep_core.linalg.whitening import Projection
from hcep_core.patches.codes import Codebook
from hcep_core.runtime.training import Run, Schedule, optimise

_STEPS = 400
_PENALTY = 2e-5
_FIRST_SHARE = 0.25
_FEWEST_WINDOWS = 2
_HOTTEST = 6
_IMAGES_IN_FULL = 400
_BLOCK = 128
_TWINS = 0.98
_MOST_ELSEWHERE = 0.15  # a community is clutter if it shows as strongly in more of the images without the concept
_PASSES = 2


def find_regions(data: ConceptData, rows: np.ndarray, codes: np.ndarray, book: Codebook, run: Run) -> Regions:
    """``codes`` are the patch codes of some ``rows`` of the data. Only the top concepts' labels are read."""
    tops = data.top_concepts
    is_seen = np.isin(rows, data.train_and_val)
    locator = train_locator(_scaled_words(book, codes), codes[is_seen], data.columns(tops)[rows[is_seen]], run)
    pooled = []
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK]
        probabilities = locator(torch.tensor(block))
        values, hottest = probabilities.topk(min(_HOTTEST, probabilities.shape[1]), dim=1)
        shares = torch.zeros_like(probabilities).scatter_(1, hottest, values.log().clamp_min(-50).softmax(1))
        pooled.append((shares.mT @ _windows(torch.tensor(book.points(block)))).numpy())
    points = dict(zip(tops, np.concatenate(pooled).swapaxes(0, 1), strict=True))
    sampled = sample_of(np.flatnonzero(is_seen), _IMAGES_IN_FULL, run.seed)
    windows = to_unit(_windows(torch.tensor(book.points(codes[sampled]))).numpy())
    return Regions(rows, points, book, rows[sampled], windows)


def _windows(grids: Tensor) -> Tensor:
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
        logits = _windows(scores.unflatten(0, codes.shape[:3])) + self.bias
        return functional.pad(logits, (0, 1)).softmax(-1)[..., :-1]


def train_locator(words: np.ndarray, codes: np.ndarray, labels: np.ndarray, run: Run) -> Locator:
    """Labels (n, concepts) may hold NaN. An image has a concept as far as its likeliest windows do.

    Those windows are many at first, so that every kind of the concept gets a say, and dwindle to two.
    """
    locator = Locator(words, labels.shape[1])
    inputs = torch.tensor(codes)
    targets = torch.tensor(labels)
    steps = itertools.count()

    def loss(rows: Tensor) -> Tensor:
        probabilities = locator(inputs[rows])
        n_windows = probabilities.shape[1]
        count = max(_FEWEST_WINDOWS, int(n_windows * _FIRST_SHARE * (1 - 2 * next(steps) / _STEPS)))
        present = probabilities.topk(min(count, n_windows), dim=1).values.mean(1)
        error = functional.binary_cross_entropy(present, targets[rows].nan_to_num(), targets[rows].isfinite().float())
        return error + _PENALTY * locator.weights.square().sum()

    schedule = Schedule(epochs=1, batch_size=64, learning_rate=0.3, least_steps=_STEPS)
    optimise(locator, loss, len(inputs), schedule, run.on_cpu(), "Finding where each label lies")
    return locator.requires_grad_(False)


def _scaled_words(book: Codebook, codes: np.ndarray) -> np.ndarray:
    """The words, half whitened and scaled to give patches about unit length, so that one learning rate suits all."""
    points = book.points(codes[:: len(codes) // _BLOCK + 1]).reshape(-1, len(book.axes))
    scales = np.sqrt(points.std(0) + 1e-6)
    return book.words / scales / max(np.linalg.norm(points / scales, axis=1).mean(), 1e-6)


class View(NamedTuple):
    """The unit vectors ``x`` by which a subset is split, for some ``rows`` of the data."""

    rows: np.ndarray
    x: np.ndarray
    is_inside: np.ndarray
    """(rows,) booleans: the subset's images."""
    is_seen: np.ndarray
    """(rows,) booleans: its training and validation images."""
    regions: Regions | None
    """None if the vectors are those of whole images."""


def view_of(subset: ParentSubset, data: ConceptData) -> View:
    """A subset's regions, or its whole images if it has none: an absence, or a concept that every image has."""
    top = subset.parent.partition("/")[0]
    can_locate = subset.positive and (data.labels[top][data.train_and_val] == 0).any()
    regions = data.regions if can_locate else None
    rows = regions.rows if regions else np.arange(len(data.x))
    x = to_unit(regions.points[top]) if regions else data.x
    is_inside = subset.holds(data.labels[subset.parent][rows])
    return View(rows, x, is_inside, is_inside & np.isin(rows, data.train_and_val), regions)


def twin_of(subset: ParentSubset, data: ConceptData) -> str | None:
    """Another top concept with nearly the same images, if any. The labels cannot tell their regions apart."""
    tops = data.top_concepts
    own = subset.parent.partition("/")[0]
    present = data.columns(tops)[data.train_and_val].T == 1
    overlaps = f1_scores(present[[tops.index(own)]], present)[0]
    return next((top for top, f1 in zip(tops, overlaps, strict=True) if top != own and f1 >= _TWINS), None)


def for_embeddings(clustering: ParentClustering, view: View, chosen: np.ndarray, data: ConceptData) -> ParentClustering:
    """A clustering of the ``chosen`` rows of a view, made to take whole images' embeddings.

    One of regions records the latent of each known region, and estimates any other image's region by regression.
    """
    regions = view.regions
    if regions is None:
        return clustering
    latents = np.full(len(data.x), -1, np.int32)
    latents[view.rows] = clustering.latents(view.x)
    points = regions.points[clustering.subset.parent.partition("/")[0]][chosen].astype(np.float16)
    known = RegionLatents(latents, view.rows[chosen], points, regions.book.axes, regions.book.centre)
    estimate = _projection_onto(data.x[view.rows[view.is_seen]], clustering.projection(view.x[view.is_seen]))
    return replace(clustering, projection=estimate, region_latents=known)


def _projection_onto(x: np.ndarray, points: np.ndarray) -> Projection:
    """The ridge regression from unit embeddings (n, d) to points (n, m), which lie about the origin."""
    from sklearn.linear_model import RidgeCV

    regression = RidgeCV(np.logspace(-3, 1, 5)).fit(x, points)
    return Projection(x.mean(0), regression.coef_.reshape(points.shape[1], -1).T.astype(np.float32))


def without_clutter(x: np.ndarray, elsewhere: np.ndarray, seed: int) -> np.ndarray:
    """Which of a concept's regions (n, m) are in a community that stands out by something only this concept has.

    That tells a kind of a thing from the thing beside something else, such as milk behind a teapot. ``elsewhere``
    (images, windows, m) covers some images without the concept. Where most regions would go, its kinds may well be
    what other things have too, such as colours, so all stay unless a quarter are left.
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
