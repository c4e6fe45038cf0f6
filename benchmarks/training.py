"""The speed of a HiSAE step at the paper's size, of the default pipeline, and of a toggle."""

import numpy as np
import torch

from benchmarks.measure import best_time, data_file, empty_home, report, watching_memory
from hcep_core import build_workspace, discover_concepts
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.recipes import PAPER_HISAE
from hcep_core.workspace.concept_store import load_model
from hcep_core.workspace.intervening import apply_to_test_set
from hcep_core.workspace.workspace import open_workspace
from tests.oracles import dense_hisae


def time_hisae(x: torch.Tensor) -> None:
    """The dense loop is timed on its forward pass alone, as its backward pass would not fit in memory."""
    model = HiSAE(x.shape[1], *PAPER_HISAE[:2])
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimiser.zero_grad(set_to_none=False)
        model.loss(x).backward()
        optimiser.step()
        model.normalise()

    with watching_memory() as memory:
        ours = best_time(step, 4)
    with torch.no_grad():
        active, dense = len(model.encode(x)[0].latents.unique()), best_time(lambda: dense_hisae(model, x), 1)
    measured = f"{dense / ours:.0f}× ({ours:.2f} s; {active:,} active latents), {max(memory):.1f} GB"
    report("A whole HiSAE step against the dense loop's forward pass", measured, "≥ 50×, < 3 GB")


def main() -> None:
    time_hisae(torch.randn(1000, 16, generator=torch.Generator().manual_seed(0)))
    with empty_home():
        build_workspace(data_file("grocery.npz"), "grocery")
        report(
            "The default pipeline on Grocery", f"{best_time(lambda: discover_concepts('grocery'), 1):.0f} s", "≤ 180 s"
        )
        workspace = open_workspace("grocery")
        count = len(load_model(workspace).network.tree)
        for what, concepts in (("one concept", [5]), (f"all {count} concepts", range(count))):
            actions = [(concept, "correct") for concept in concepts]
            times = [best_time(lambda: apply_to_test_set(workspace, actions), 1) for _ in range(21)]  # noqa: B023
            report(
                f"Toggling {what} on Grocery's test set, in the engine", f"{1000 * np.median(times):.0f} ms", "≤ 50 ms"
            )


if __name__ == "__main__":
    main()
