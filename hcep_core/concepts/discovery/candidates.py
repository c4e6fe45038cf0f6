"""Candidate sub-concepts from an autoencoder's latents, and choosing a compact tree of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.autoencoders.sparse import Active
from hcep_core.concepts.discovery.matching import f1_scores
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
