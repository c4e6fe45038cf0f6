"""Multi-Level Concept Splitting (MLCS) as published: one large HiSAE on the CEM's embeddings of each concept."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.pooling import Candidates, PoolingRecipe, SubsetImages, frequent_latents
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.matching import LEAST_AUC, compare
from hcep_core.concepts.networks.training import AS_PUBLISHED
from hcep_core.runtime.training import Run, Schedule, optimise

HISAE_SIZES = (4096, 512)
HISAE_KS = (32, 16)
HISAE_SCHEDULE = Schedule(100, 1000, 1e-3, 75)


class Paper(PoolingRecipe):
    summary = "The second paper's method as published; slow on a CPU"
    trusts_given_labels = False
    plan = AS_PUBLISHED
    cem_plan = AS_PUBLISHED

    def candidates(self, images: SubsetImages, data: ConceptData, options: DiscoveryOptions, run: Run) -> Candidates:
        """An active latent is a label."""
        subset = images.subset
        x = images.cem_embeddings
        model = train_as_published(run.tensor(x), HISAE_SCHEDULE, run, f"Splitting {subset}")
        with torch.no_grad():
            top_level, fine_level = model.encode(run.tensor(x))
        top_latents, top = frequent_latents(top_level, len(x))
        below = [name.removeprefix(f"{subset.parent}/") for name in data.bank_below(subset.parent, subset.positive)]
        if self.uses_bank(data, options) and not any("/" in name for name in below):
            return Candidates([top > 0], [x])  # the bank has nothing to match the second level to
        fine_latents, fine = frequent_latents(fine_level, len(x))
        parents = np.searchsorted(top_latents, fine_latents // model.sizes[1])
        return Candidates([np.concatenate([top > 0, fine > 0])], [x], parents)

    def match(self, candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, np.ndarray]:
        """Each sub-concept takes the top latent of best AUC, averaged with its best children's for its own variants."""
        auc = compare(candidates.labels, truth).auc
        n_top = len(candidates.labels) - len(candidates.parents)
        matches = {}
        for row in (row for row, name in enumerate(names) if "/" not in name):
            variants = [other for other, name in enumerate(names) if name.startswith(f"{names[row]}/")]
            best_children = np.full((n_top, len(variants)), 0.5)
            np.maximum.at(best_children, candidates.parents, auc[variants, n_top:].T)
            merit = np.where(auc[row, :n_top] > LEAST_AUC, auc[row, :n_top] + best_children.sum(1), 0)
            if not merit.any():
                continue
            matches[row] = int(merit.argmax())
            children = n_top + np.flatnonzero(candidates.parents == matches[row])
            for variant in variants:
                if auc[variant, children].max(initial=0) > LEAST_AUC:
                    matches[variant] = int(children[auc[variant, children].argmax()])
        return {row: candidates.labels[candidate] for row, candidate in matches.items()}


def train_as_published(x: Tensor, schedule: Schedule, run: Run, stage: str) -> HiSAE:
    """From random weights, on the whole reconstruction's error alone, with no bias and no revival of dead latents.

    Centring would undo it. Uncentred, a few hundred latents point near the mean and each fires on much of the data.
    Centred, thousands share the work, and none fires often enough to match a concept.
    """
    model = HiSAE(x.shape[1], HISAE_SIZES, HISAE_KS, run.seed).to(x.device)
    model.bias.requires_grad_(False)
    optimise(model, lambda rows: model.training_loss(x[rows]), len(x), within_cap(schedule, run), run, stage)
    return model


def within_cap(schedule: Schedule, run: Run) -> Schedule:
    """With no more epochs than the run allows a large autoencoder, which in the untrained control is none."""
    cap = 0 if run.untrained else run.autoencoder_epochs or schedule.epochs
    return replace(schedule, epochs=min(schedule.epochs, cap))
