"""Multi-Level Concept Splitting as published: one large HiSAE on the CEM's embeddings of each concept."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcep_core.concepts.discovery.matching import LEAST_AUC, compare
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.discovery.recipes.base import Request
from hcep_core.concepts.discovery.recipes.pooling import Candidates, Pool, PoolingRecipe, Seen, firing_of
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.networks.training import AS_PUBLISHED
from hcep_core.runtime.training import Run, Schedule, optimise

HISAE_SIZES = (4096, 512)
HISAE_KS = (32, 16)
HISAE_SCHEDULE = Schedule(100, 1000, 1e-3, 75)


def within_cap(schedule: Schedule, run: Run) -> Schedule:
    return replace(schedule, epochs=min(schedule.epochs, run.autoencoder_epochs or schedule.epochs))


def train_as_published(x: Tensor, schedule: Schedule, run: Run, stage: str) -> HiSAE:
    """From random weights, on the whole reconstruction's error alone, with no bias and no revival.

    Centring would undo it. Uncentred, a few hundred latents point near the mean and each fires on much of the data.
    Centred, thousands share the work, and none fires often enough to match a concept.
    """
    model = HiSAE(x.shape[1], HISAE_SIZES, HISAE_KS, run.seed).to(x.device)
    model.bias.requires_grad_(False)
    if not run.untrained:
        optimise(model, lambda rows: model.training_loss(x[rows]), len(x), schedule, run, stage)
    return model


class Paper(PoolingRecipe):
    summary = "The second paper's method as published; slow on a CPU"
    trusts_given_labels = False
    plan = AS_PUBLISHED
    cem_plan = AS_PUBLISHED

    def pool(self, request: Request, seen: Seen, subset: ParentSubset, inside: np.ndarray, learnt: np.ndarray) -> Pool:
        """An active latent is a label."""
        run = request.run
        inputs = torch.tensor(learnt, device=run.device)
        model = train_as_published(inputs, within_cap(HISAE_SCHEDULE, run), run, f"Splitting {subset}")
        with torch.no_grad():
            top_level, fine_level = model.encode(inputs)
        top = firing_of(top_level, len(learnt))
        labels = top.strengths > 0
        parents = np.full(len(labels), -1)
        if _wants_variants(request, subset):
            fine = firing_of(fine_level, len(learnt))
            labels = np.concatenate([labels, fine.strengths > 0])
            parents = np.concatenate([parents, np.searchsorted(top.latents, fine.latents // model.sizes[1])])
        return Pool(subset, seen.rows[inside], [learnt], replace(Candidates.join([labels]), parents=parents))

    def match(self, candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, np.ndarray]:
        """Each sub-concept takes the top latent of best AUC, averaged with its best children's for its own variants."""
        auc = compare(candidates.labels, truth).auc
        n_top = int((candidates.parents < 0).sum())
        matches = {}
        for row in (row for row, name in enumerate(names) if "/" not in name):
            variants = [other for other, name in enumerate(names) if name.startswith(f"{names[row]}/")]
            best_children = np.full((n_top, len(variants)), 0.5)
            np.maximum.at(best_children, candidates.parents[n_top:], auc[variants, n_top:].T)
            merit = np.where(auc[row, :n_top] > LEAST_AUC, auc[row, :n_top] + best_children.sum(1), 0)
            if not merit.any():
                continue
            matches[row] = int(merit.argmax())
            children = np.flatnonzero(candidates.parents == matches[row])
            for variant in variants:
                if auc[variant, children].max(initial=0) > LEAST_AUC:
                    matches[variant] = int(children[auc[variant, children].argmax()])
        return {row: candidates.labels[candidate] for row, candidate in matches.items()}


def _wants_variants(request: Request, subset: ParentSubset) -> bool:
    """The second level is left out only where a bank has nothing to match it to."""
    names = request.data.bank_below(subset.parent, subset.positive)
    return not request.uses_bank or any("/" in name.removeprefix(f"{subset.parent}/") for name in names)
