"""Splitting a concept: fitting autoencoders to its images, and turning their latents into candidate labels."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from hcep_core.concepts.autoencoders.batch_top_k import fit_batch_top_k
from hcep_core.concepts.autoencoders.hisae import Active, fit_hisae
from hcep_core.concepts.loop import Run
from hcep_core.concepts.projections import group_means
from hcep_core.concepts.recipes import PAPER_BATCH_TOP_K, PAPER_HISAE, Schedule

LEAST_IMAGES = 10
_SMALL = Schedule(10, 256, 1e-2, 10, anneal=True, least_steps=100)
_CONSISTENT = 0.7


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


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(len(first), len(second)): how many images each pair of label rows shares."""
    step, right = 4096, second.T.astype(np.float32)
    return np.concatenate([first[n : n + step].astype(np.float32) @ right for n in range(0, max(len(first), 1), step)])


def f1_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 2 * overlaps(first, second) / np.maximum(first.sum(1)[:, None] + second.sum(1), 1)


def _strengths(active: Active, n_images: int, least: int = LEAST_IMAGES // 2) -> tuple[np.ndarray, np.ndarray]:
    """The latents that fire on enough images, and their activations (latents, images)."""
    examples, latents, values = (tensor.detach().cpu().numpy() for tensor in active)
    kept = np.flatnonzero(np.bincount(latents) >= least)
    used = np.isin(latents, kept)
    strengths = np.zeros((len(kept), n_images), np.float32)
    strengths[np.searchsorted(kept, latents[used]), examples[used]] = values[used]
    return kept, strengths


def split_as_published(x: np.ndarray, levels: int, hierarchical: bool, run: Run, stage: str) -> Candidates:
    """One autoencoder of the paper's size on a concept's embeddings (n, m). An active latent is a label."""
    inputs = torch.tensor(x, device=run.device)
    published = PAPER_HISAE[2] if hierarchical else PAPER_BATCH_TOP_K[2]
    schedule = replace(published, epochs=min(published.epochs, run.autoencoder_epochs or published.epochs))
    model = (
        fit_hisae(inputs, *PAPER_HISAE[:2], schedule, run, stage, as_published=True)
        if hierarchical
        else fit_batch_top_k(inputs, *PAPER_BATCH_TOP_K[:2], schedule, run, stage)
    )
    with torch.no_grad():
        found = [(ids, values > 0) for ids, values in (_strengths(a, len(x)) for a in model.encode(inputs)[:levels])]
    parents = [
        np.full(len(found[0][0]), -1),
        *(np.searchsorted(found[0][0], ids // PAPER_HISAE[0][1]) for ids, _ in found[1:]),
    ]
    return replace(Candidates.join([np.concatenate([labels for _, labels in found])]), parents=np.concatenate(parents))


def split_many_ways(views: list[np.ndarray], y: np.ndarray, sizes: list[int], run: Run, stage: str) -> Candidates:
    """Pool the latents of small HiSAEs of several sizes on several views (n, d) of a concept's images.

    No one size suits all data, so none is chosen: whatever is real turns up again and again. Single-latent codes
    suit images of one thing; wider ones, cut at a threshold, suit scenes.
    """
    runs: list[np.ndarray] = []
    plans = [(view, size, k) for view in views for size in sizes for k in (1, 3) if k == 1 or size in sizes[1::2]]
    for number, (view, size, k) in enumerate(plans):
        run.progress(stage, number, len(plans))
        inputs = torch.tensor(view / max(float(view.std()), 1e-6), dtype=torch.float32, device=run.device)
        own = Run(run.seed * 1000 + number, run.device)
        model = fit_hisae(inputs, (size, 3), (k, 1), _SMALL, own, stage)
        with torch.no_grad():
            top, fine = (_strengths(active, len(view))[1] for active in model.encode(inputs))
        if k == 1:
            found = [top > 0, fine > 0, _grow_upward(top > 0, views[0])]
        else:
            found = [top > 0.5 * np.quantile(top, 1 - LEAST_IMAGES / 2 / len(view), axis=1, keepdims=True)]
        runs.append(_clean_by_class(np.concatenate(found), y))
    return Candidates.join(runs)


def _grow_upward(labels: np.ndarray, view: np.ndarray) -> np.ndarray:
    """Unions of latents that point the same way, by average linkage: an apple from its red and green kinds."""
    from scipy.cluster.hierarchy import linkage

    groups = list(labels)
    if len(groups) > 2:
        for first, second, *_ in linkage(labels @ (view - view.mean(0)) + 1e-9, "average", "cosine")[:-1].astype(int):
            groups.append(groups[first] | groups[second])
    return np.array(groups[len(labels) :], bool).reshape(-1, labels.shape[1])


def _clean_by_class(labels: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where a latent nearly coincides with a set of classes, the classes say which images it missed or mistook."""
    y = np.unique(y, return_inverse=True)[1]
    rounded = (group_means(labels.T.astype(np.float32), y) > 0.5)[y].T
    agreement = 2 * (labels & rounded).sum(1) / np.maximum(labels.sum(1) + rounded.sum(1), 1)
    cleaned = np.where((agreement >= _CONSISTENT)[:, None], rounded, labels)
    return cleaned[np.unique(np.packbits(cleaned, axis=1), axis=0, return_index=True)[1]]
