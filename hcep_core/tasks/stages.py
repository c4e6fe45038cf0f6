"""Every stage that runs on a GPU, run there and on the CPU: whether the two agree, and both times.

It needs no download. The images are generated, and the embeddings are those of the bundled ``fashion``.
"""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from PIL import Image

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.batches import Embedded, embed_batches
from hcep_core.backbones.registry import DEFAULT_BACKBONE, is_available_offline, load_backbone
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts, score_networks, train_networks
from hcep_core.concepts.discovery.recipes.paper import HISAE_SCHEDULE, train_as_published
from hcep_core.datasets.kitchens import draw_scene
from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.comparison import MethodComparison
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.pursuit.solving import Pursuit
from hcep_core.review.suspects import score_labels
from hcep_core.runtime.devices import CPU_AS_GPU, Backend, computing_on
from hcep_core.runtime.errors import describe_error
from hcep_core.runtime.precision import LEAST_COSINE, on_gpu
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Random, Run
from hcep_core.store.manifest import BUNDLED, read_manifest
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.discover.model import load_model

_IMAGES_ON_A_GPU = 256
_IMAGES_ON_A_CPU = 8
_ONE_PNG_IN = 4
_MOST_ROWS = 1500


class StageRecord(TypedDict):
    name: str
    agrees: bool
    agreement: float | None
    """The mean cosine, the share of equal answers, or the ratio of two losses or accuracies."""
    seconds: float | None
    cpu_seconds: float | None
    error: str | None


class Stage(NamedTuple):
    work: Callable[[str], Any]
    """Takes the device."""
    agreement: Callable[[Any, Any], float]
    needed: float


class RandomViT(Backbone):
    """A small vision transformer with random weights, for a host that has downloaded no model."""

    has_text = False

    def __init__(self, device: str) -> None:
        import timm

        super().__init__("a small ViT with random weights", device)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._model = timm.create_model("vit_tiny_patch16_224", num_classes=0, global_pool="avg").eval().to(device)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        pixels = np.array(image.resize((224, 224), Image.Resampling.BICUBIC), np.float32)
        return torch.from_numpy(pixels / 127.5 - 1).movedim(-1, 0)

    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._model(pixels)


@cache
def _encoder(device: str) -> Backbone:
    backbone = load_backbone(device=device) if is_available_offline(DEFAULT_BACKBONE) else RandomViT(device)
    return backbone.at(on_gpu(device))


@cache
def _image_file(seed: int) -> bytes:
    file = io.BytesIO()
    draw_scene(seed).resize((500, 375)).save(file, "JPEG" if seed % _ONE_PNG_IN else "PNG")
    return file.getvalue()


def _embed(count: int, device: str) -> np.ndarray:
    batches = embed_batches(_encoder(device), _image_file, range(count), with_patches=True)
    found = [image for batch in batches for image in batch.values()]
    return unit_rows(np.array([image.vector for image in found if isinstance(image, Embedded)]))


@cache
def _fashion(device: str) -> Workspace:
    """As bundled, whatever the user has done to their copy."""
    return Workspace(BUNDLED / "fashion", read_manifest(BUNDLED / "fashion"), device)


def _labelled() -> tuple[np.ndarray, np.ndarray]:
    workspace = _fashion("cpu")
    return unit_rows(workspace.images.embeddings[:]), workspace.images.targets(workspace.tree)


def _fit(device: str) -> np.ndarray:
    tree = _fashion(device).tree
    x, y = _labelled()
    return Pursuit(tree, fit_images(tree, x, y, device=device)).solve(x).answers


def _solve(method: str, device: str) -> np.ndarray:
    workspace = _fashion(device)
    pursuit = Pursuit(workspace.tree, workspace.pursuit.fit, Backend(device))
    return MethodComparison(pursuit, workspace.method_comparison.training).codes(_labelled()[0], method).answers


def _neighbours(device: str) -> np.ndarray:
    with computing_on(device):
        return np.sort(nearest(_labelled()[0], 10).rows)


def _score_labels(device: str) -> np.ndarray:
    tree = _fashion(device).tree
    x, y = _labelled()
    with computing_on(device):
        return score_labels(x, y, tree.parents[tree.leaves], np.arange(len(y)), 0).suggested


def _autoencode(device: str) -> float:
    """The loss of the paper's HiSAE, at its full size, after a few steps on noise."""
    x = Random(0).normal(200, 16).to(device)
    return train_as_published(x, replace(HISAE_SCHEDULE, epochs=3), Run(0, device), "").training_loss(x).item()


def _discover(device: str) -> float:
    workspace = _fashion(device)
    rows = sample_rows(workspace)
    data = concept_data(workspace, rows[:: len(rows) // _MOST_ROWS + 1], workspace.tree)
    options, run = DiscoveryOptions(), Run(0, device)
    result = find_concepts(data, options, run)
    return score_networks(train_networks(result.found, data, options, run, result.cem), data)["task_accuracy"]


def _intervene(device: str) -> np.ndarray:
    model = load_model(_fashion(device))
    return model.intervener.predict(model.intervener.set_everywhere([(0, model.test_truth[:, 0])])).labels


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return (first * second).sum(1).mean()


def _same(first: np.ndarray, second: np.ndarray) -> float:
    return (first == second).mean()


def _ratio(first: float, second: float) -> float:
    return min(first, second) / max(first, second)


def stages(device: str) -> dict[str, Stage]:
    model = DEFAULT_BACKBONE if is_available_offline(DEFAULT_BACKBONE) else "a small ViT with random weights"
    count = _IMAGES_ON_A_CPU if device == CPU_AS_GPU else _IMAGES_ON_A_GPU
    return {
        f"embedding {count} images with {model}": Stage(partial(_embed, count), _cosine, LEAST_COSINE),
        "fitting": Stage(_fit, _same, 0.99),
        **{method: Stage(partial(_solve, method), _same, 0.97) for method in SOLVERS},
        "neighbours": Stage(_neighbours, _same, 0.99),
        "label scores": Stage(_score_labels, _same, 0.99),
        "HiSAE": Stage(_autoencode, _ratio, 0.99),
        "discovery": Stage(_discover, _ratio, 0.95),
        "intervention": Stage(_intervene, _same, 0.99),
    }


def run_stages(device: str, progress: Progress = silent) -> Iterator[StageRecord]:
    """Without a GPU, the GPU's code runs on the CPU."""
    device = CPU_AS_GPU if device == "cpu" else device
    chosen = stages(device)
    for number, (name, stage) in enumerate(chosen.items()):
        progress("Running each stage", number, len(chosen))
        try:
            if device != CPU_AS_GPU:
                stage.work(device)  # which starts the GPU and loads the models
            expected, cpu_seconds = _timed(stage, "cpu")
            found, seconds = _timed(stage, device)
            agreement, error = float(stage.agreement(expected, found)), None
        except Exception as failure:  # the other stages still say something
            agreement, seconds, cpu_seconds, error = None, None, None, describe_error(failure)
        agrees = agreement is not None and agreement >= stage.needed
        yield StageRecord(
            name=name, agrees=agrees, agreement=agreement, seconds=seconds, cpu_seconds=cpu_seconds, error=error
        )


def _timed(stage: Stage, device: str) -> tuple[Any, float]:
    started = time.perf_counter()
    return stage.work(device), time.perf_counter() - started
