"""The guided recipe, which groups the classes that were given.

It pools the latents of small HiSAEs of several sizes, on several views of a concept's images, and rounds each to a
set of classes where it nearly is one. The classes and the bank do most of the work.
"""

from dataclasses import replace

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.pooling import (
    IMAGES_A_LATENT,
    LEAST_IMAGES,
    SIZES,
    Candidates,
    PoolingRecipe,
    SubsetImages,
    distinct_rows,
    frequent_latents,
)
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.matching import match_by_f1
from hcep_core.concepts.networks.training import CLEAN_LABELS, NOISY_LABELS, Plan
from hcep_core.linalg.projections import discriminant_view, leading_axes, regress_out
from hcep_core.linalg.vectors import group_means
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run, Schedule

_SCHEDULE = Schedule(10, 256, 1e-2, anneal=True, least_steps=100)
_CONSISTENT = 0.7
# Active latents: one suits images of one thing; more, cut at a threshold, suit scenes.
_ONE_THING = 1
_SCENE = 3


class Guided(PoolingRecipe):
    summary = "Groups the classes that you gave, and picks by the bank"
    trusts_given_labels = True

    def candidates(self, images: SubsetImages, data: ConceptData, options: DiscoveryOptions, run: Run) -> Candidates:
        y = data.y[data.train_and_val][images.inside]
        present = images.present.astype(np.float32)
        # Latents would split on the other provided concepts. Their effect is estimated on all images: among one
        # concept's alone it is confounded with the very sub-concepts that are sought.
        rest = regress_out(data.x[data.train_and_val], present)[images.inside]
        rest -= rest.mean(0)
        # The views: the directions in which classes differ, the principal ones, and the CEM's own.
        views = [discriminant_view(rest, y, 0.5)] if len(np.unique(y)) > 2 else []
        views += [rest @ leading_axes(rest, 32), regress_out(images.cem_embeddings, present[images.inside])]
        sizes = [size for size in sorted(options.sizes or SIZES) if size * IMAGES_A_LATENT <= len(y)]
        return Candidates(_split_many_ways(views, y, sizes, run, f"Splitting {images.subset}"), views)

    def match(self, candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, np.ndarray]:
        # Of two kinds, the autoencoders may find one alone. The other is then the rest of the parent's images.
        labels = np.concatenate([candidates.labels, ~candidates.labels])
        return {row: labels[candidate] for row, candidate in match_by_f1(labels, truth).items()}

    def plan_for(self, found: ConceptLabels, use_bank: bool) -> Plan:
        """A concept that the bank picked bears its name, so a person would correct it as the bank does."""
        if use_bank:
            return replace(CLEAN_LABELS, bank_corrects=True)
        return NOISY_LABELS if found.tree.discovered.any() else CLEAN_LABELS


def _split_many_ways(
    views: list[np.ndarray], y: np.ndarray, sizes: list[int], run: Run, stage: str
) -> list[np.ndarray]:
    """Each trial's labels. No one size suits all data, so all are tried: whatever is real turns up again and again."""
    trials = []
    for view in views:
        for size in sizes:
            trials.append((view, size, _ONE_THING))
            if size in sizes[1::2]:
                trials.append((view, size, _SCENE))

    found = []
    for number, (view, size, k) in enumerate(trials):
        run.progress(stage, number, len(trials))
        top, fine = _activations(view, size, k, replace(run, seed=run.seed * 1000 + number, progress=silent))
        if k == _ONE_THING:
            labels = np.concatenate([top > 0, fine > 0, _unions(top > 0, views[0])])
        else:
            strong = np.quantile(top, 1 - LEAST_IMAGES / 2 / len(view), axis=1, keepdims=True)
            labels = top > strong / 2
        found.append(_clean_by_class(labels, y))
    return found


def _activations(view: np.ndarray, size: int, k: int, run: Run) -> list[np.ndarray]:
    """(latents, images) for each of the two levels of one small HiSAE."""
    inputs = run.tensor((view / max(float(view.std()), 1e-6)).astype(np.float32))
    model = HiSAE(inputs.shape[1], (size, 3), (k, 1), run.seed).to(run.device)
    model.start_from(inputs)
    model.learn(inputs, _SCHEDULE, run, "", revive=True)
    with torch.no_grad():
        return [frequent_latents(active, len(view))[1] for active in model.encode(inputs)]


def _unions(labels: np.ndarray, view: np.ndarray) -> np.ndarray:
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
    return distinct_rows(np.where((agreement >= _CONSISTENT)[:, None], rounded, labels))
