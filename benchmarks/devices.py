"""Each stage on a GPU against the CPU: how well the results agree, and both times."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import best_time, report
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts import pipeline
from hcep_core.concepts.loop import Run
from hcep_core.concepts.recipes import DEFAULT
from hcep_core.concepts.splitting import Splitting
from hcep_core.datasets.kitchen_scenes import draw_scene
from hcep_core.devices import resolve_device
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.model import METHODS
from hcep_core.workspace.concept_store import concept_data, sample_rows
from hcep_core.workspace.workspace import open_workspace


def embed(device: str) -> np.ndarray:
    return unit_rows(load_backbone(device=device).embed_images([draw_scene(seed) for seed in range(16)]))


def solve(method: str, device: str) -> np.ndarray:
    workspace = open_workspace("fashion", device)
    return workspace.contest.codes(workspace.images.embeddings, method).answers


def discover(device: str) -> float:
    workspace = open_workspace("fashion")
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    recipe = replace(DEFAULT, schedule=replace(DEFAULT.schedule, epochs=20))
    return pipeline.score(pipeline.discover(data, recipe, Splitting(sizes=(3, 8)), Run(0, device)), data)[
        "task_accuracy"
    ]


def compare(device: str) -> list[dict[str, Any]]:
    """Agreement is the least cosine, the share of equal answers, or one less the gap in accuracy."""
    stages: list[tuple[str, Callable[[str], Any], Callable[[Any, Any], float], float]] = [
        ("embedding", embed, lambda a, b: (a * b).sum(1).min(), 0.999),
        *((method, partial(solve, method), lambda a, b: (a == b).mean(), 0.97) for method in METHODS),
        ("discovery", discover, lambda a, b: 1 - abs(a - b), 0.97),
    ]
    return [
        {"stage": name, "agreement": float(agree(work("cpu"), work(device))), "needed": needed,
         "seconds": [best_time(partial(work, place), 1) for place in ("cpu", device)]}
        for name, work, agree, needed in stages
    ]  # fmt: skip


def main() -> None:
    if (device := resolve_device("auto")) == "cpu":
        raise SystemExit("There is no GPU to compare with.")
    rows = compare(device)
    for row in rows:
        times = "CPU {:.2f} s, GPU {:.2f} s".format(*row["seconds"])
        report(row["stage"], f"agreement {row['agreement']:.4f}; {times}", f"≥ {row['needed']}")
    raise SystemExit(any(row["agreement"] < row["needed"] for row in rows))


if __name__ == "__main__":
    main()
