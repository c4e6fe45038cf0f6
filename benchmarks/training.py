"""The speed of a HiSAE step at the paper's size, of the guided pipeline, and of a toggle."""

import numpy as np
import torch

from benchmarks.measure import best_time, data_file, empty_home, report, watching_memory
from hcep_core import build_workspace, discover_concepts
from hcep_core.concepts.discovery.recipes.paper import HISAE_KS, HISAE_SIZES
from hcep_core.concepts.hisae import HiSAE
from hcep_core.runtime.training import Random
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import load_model
from hcep_core.tasks.intervene import apply_to_test_set


def dense_step(model: HiSAE, x: torch.Tensor, active: list[int]) -> None:
    """The dense loop's forward and backward passes, in which each active latent's sub-encoder sees the whole batch.

    The whole graph would not fit in memory, so each latent's part is differentiated at once, against a stand-in for
    the loss's gradient. The top level and the optimiser are left out, which favours the dense loop.
    """
    tables = [table.detach().view(-1, model.sizes[1], x.shape[1]) for table in (model.encoders[1], model.decoders[1])]
    for latent in active:
        encoder, decoder = (table[latent].requires_grad_() for table in tables)
        scores = (x @ encoder.T).relu()
        values, chosen = scores.topk(model.ks[1], sorted=False)
        (torch.zeros_like(scores).scatter(1, chosen, values) @ decoder).backward(x)


def time_hisae(x: torch.Tensor) -> None:
    model = HiSAE(x.shape[1], HISAE_SIZES, HISAE_KS)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimiser.zero_grad(set_to_none=False)
        model.training_loss(x).backward()
        optimiser.step()
        model.normalise()

    with watching_memory() as memory:
        ours = best_time(step, 4)
    active = model.encode(x)[0].latents.unique().tolist()
    dense = best_time(lambda: dense_step(model, x, active), 1)
    measured = f"{dense / ours:.0f}× ({ours:.2f} s; {len(active):,} active latents), {max(memory):.1f} GB"
    report("A HiSAE step against the dense loop's", measured, "≥ 50×, < 3 GB")


def main() -> None:
    time_hisae(Random(0).normal(1000, 16))
    with empty_home():
        build_workspace(data_file("grocery.npz"), "grocery")
        seconds = best_time(lambda: discover_concepts("grocery", recipe="guided"), 1)
        report("The guided pipeline on Grocery", f"{seconds:.0f} s", "≤ 180 s")
        workspace = read_workspace("grocery")
        count = len(load_model(workspace).network.tree)
        for what, concepts in (("one concept", [5]), (f"all {count} concepts", range(count))):
            actions = [(concept, "correct") for concept in concepts]
            times = [best_time(lambda: apply_to_test_set(workspace, actions), 1) for _ in range(21)]  # noqa: B023
            report(
                f"Toggling {what} on Grocery's test set, in the engine", f"{1000 * np.median(times):.0f} ms", "≤ 50 ms"
            )


if __name__ == "__main__":
    main()
