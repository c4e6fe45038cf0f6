"""Splitting a concept by what lies where it is, and not by the whole scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.locator import train_locator, windows_of
from hcep_core.concepts.discovery.overlap import f1_scores
from hcep_core.concepts.discovery.sides import Side
from hcep_core.concepts.loop import Run
from hcep_core.concepts.projections import to_unit
from hcep_core.patch_codes import Codebook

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

    def of(self, side: Side) -> np.ndarray:
        """A concept lies where its top concept does."""
        return self.points[side.parent.partition("/")[0]]

    def elsewhere(self, side: Side, data: ConceptData) -> np.ndarray:
        """The windows of images without a concept."""
        return self.windows[data.labels[side.parent][self.sampled] == 0]


def top_concepts(data: ConceptData) -> list[str]:
    return [data.provided.ids[top] for top in data.provided.children(-1)]


def twin_of(side: Side, data: ConceptData) -> str | None:
    """Another top concept with nearly the same images. No label then says which of the two things is which."""
    tops = top_concepts(data)
    own = side.parent.partition("/")[0]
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
        chances = locator(torch.tensor(block))
        hottest = chances.topk(min(_HOTTEST, chances.shape[1]), dim=1)
        shares = torch.zeros_like(chances).scatter_(1, hottest.indices, hottest.values.log().clamp_min(-50).softmax(1))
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

    def seen_in(self, side: Side, data: ConceptData) -> np.ndarray:
        """(rows,) booleans: the side's training and validation images."""
        return np.isin(self.rows, data.seen) & side.holds(data.labels[side.parent][self.rows])


def view_of(side: Side, data: ConceptData, regions: Regions | None) -> View:
    """An absence lies nowhere, and what every image has cannot be located, so those are split by whole images."""
    is_everywhere = not (data.labels[side.parent.partition("/")[0]][data.seen] == 0).any()
    if regions is None or not side.positive or is_everywhere:
        return View(np.arange(len(data.x)), data.x, is_region=False)
    return View(regions.rows, to_unit(regions.of(side)), is_region=True)
