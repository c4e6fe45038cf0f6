"""Each stage on a GPU against the CPU: how well the results agree, and both times."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.measure import report
from hcep_core.backbones.batches import Embedded, embed_batches
from hcep_core.backbones.images import encode_png
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_encoder
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts, score_networks, train_networks
from hcep_core.concepts.discovery.recipes.paper import HISAE_SCHEDULE, train_as_published
from hcep_core.datasets.kitchens import draw_scene
from hcep_core.linalg.vectors import unit_rows
from hcep_core.papers import baselines
from hcep_core.papers.baselines import fit_batch_top_k
from hcep_core.pursuit.comparison import MethodComparison
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend, resolve_device
from hcep_core.runtime.training import Random, Run
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.discover.model import load_model


@dataclass(frozen=True)
class Stage:
    work: Callable[[str], Any]
    """Takes the device."""
    agreement: Callable[[Any, Any], float]
    needed: float


@cache
def _scenes() -> list[bytes]:
    return [encode_png(draw_scene(seed)) for seed in range(512)]


def embed(spec: str, device: str) -> np.ndarray:
    batches = embed_batches(
        load_encoder(spec, device, "float32" if device == "cpu" else None), _scenes().__getitem__, range(len(_scenes()))
    )
    return unit_rows(
        np.array([image.vector for batch in batches for image in batch.values() if isinstance(image, Embedded)])
    )


def solve(method: str, device: str) -> np.ndarray:
    """The answers for every image of `fashion`, with the method's preparation or training."""
    workspace = read_workspace("fashion", device)
    method_comparison = MethodComparison(
        Pursuit(workspace.tree, workspace.pursuit.fit, Backend(device)), workspace.method_comparison.training
    )
    return method_comparison.codes(workspace.images.embeddings, method).answers


def fit(device: str) -> np.ndarray:
    workspace = read_workspace("fashion")
    tree = workspace.tree
    images = workspace.images
    found = fit_images(tree, images.embeddings, images.targets(tree), device=device)
    return Pursuit(tree, found).solve(images.embeddings).answers


def autoencode(hierarchical: bool, device: str) -> float:
    """The loss of one of the paper's autoencoders, at its full size, after ten steps on made-up inputs."""
    x = Random(0).normal(1000, 16).to(device)
    run = Run(0, device)
    if hierarchical:
        return train_as_published(x, replace(HISAE_SCHEDULE, epochs=10), run, "").training_loss(x).item()
    sizes = (baselines.DICTIONARY_SIZE, baselines.ACTIVE_LATENTS)
    return fit_batch_top_k(x, *sizes, replace(baselines.SCHEDULE, epochs=10), run, "").loss(x).item()


def discovery(recipe: str, device: str) -> float:
    workspace = read_workspace("fashion")
    data = concept_data(workspace, sample_rows(workspace), workspace.tree)
    options = DiscoveryOptions(recipe, sizes=(3, 8))
    run = Run(0, device)
    result = find_concepts(data, options, run)
    return score_networks(train_networks(result.found, data, options, run, result.cem), data)["task_accuracy"]


def intervene(device: str) -> np.ndarray:
    model = load_model(read_workspace("fashion", device))
    tester = model.intervener
    return tester.predict(tester.set_everywhere([(0, model.test_truth[:, 0])])).labels


def stages(backbone: str) -> dict[str, Stage]:
    """Agreement is the least cosine, the share of equal answers, the ratio of losses, or one less the accuracy gap."""

    def same(first: np.ndarray, second: np.ndarray) -> float:
        return (first == second).mean()

    def near(first: float, second: float) -> float:
        return 1 - abs(first - second)

    def ratio(first: float, second: float) -> float:
        return min(first, second) / max(first, second)

    return {
        "embedding": Stage(partial(embed, backbone), lambda a, b: (a * b).sum(1).min(), 0.995),
        "fitting": Stage(fit, same, 0.99),
        **{method: Stage(partial(solve, method), same, 0.97) for method in SOLVERS},
        "HiSAE": Stage(partial(autoencode, True), ratio, 0.99),
        "BatchTopK": Stage(partial(autoencode, False), ratio, 0.99),
        "discovery": Stage(partial(discovery, "default"), near, 0.97),
        "guided discovery": Stage(partial(discovery, "guided"), near, 0.97),
        "intervention": Stage(intervene, same, 0.99),
    }


def timed(stage: Stage, device: str) -> tuple[Any, float]:
    """The second run, as the first loads models and starts the device."""
    stage.work(device)
    started = time.perf_counter()
    return stage.work(device), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    backbone = parser.parse_args().backbone
    if (device := resolve_device("auto")) == "cpu":
        raise SystemExit("There is no GPU to compare with.")
    failed = False
    for name, stage in stages(backbone).items():
        expected, on_cpu = timed(stage, "cpu")
        found, on_gpu = timed(stage, device)
        agreement = stage.agreement(expected, found)
        report(name, f"agreement {agreement:.5f}; CPU {on_cpu:.3f} s, GPU {on_gpu:.3f} s", f"≥ {stage.needed}")
        failed |= not agreement >= stage.needed
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
