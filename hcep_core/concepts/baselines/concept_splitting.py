"""One-level Concept Splitting, which came before the second paper: a BatchTopK autoencoder for each concept."""

import numpy as np
import torch

from hcep_core.concepts.autoencoders.batch_top_k import fit_batch_top_k
from hcep_core.concepts.discovery.candidates import Candidates, firing_of
from hcep_core.concepts.discovery.recipes.base import Request
from hcep_core.concepts.discovery.recipes.paper import Paper, within_cap
from hcep_core.concepts.discovery.recipes.pooling import Pool, Seen
from hcep_core.concepts.discovery.sides import Side
from hcep_core.concepts.loop import Schedule

DICTIONARY_SIZE = 12288
ACTIVE_LATENTS = 32
SCHEDULE = Schedule(300, 50000, 3e-4, 10, betas=(0.9, 0.99))


class ConceptSplitting(Paper):
    def pool(self, request: Request, seen: Seen, side: Side, inside: np.ndarray, learnt: np.ndarray) -> Pool:
        run = request.run
        inputs = torch.tensor(learnt, device=run.device)
        schedule = within_cap(SCHEDULE, run)
        model = fit_batch_top_k(inputs, DICTIONARY_SIZE, ACTIVE_LATENTS, schedule, run, f"Splitting {side}")
        with torch.no_grad():
            labels = firing_of(model.encode(inputs)[0], len(learnt)).strengths > 0
        return Pool(side, seen.rows[inside], [learnt], Candidates.join([labels]))
