"""Embedding through Ray Data, across the GPUs or nodes of a cluster."""

import math
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hcep_core.backbones.batches import Batch, EncoderSettings, ReadImage, embed_batches
from hcep_core.backbones.images import ImageError
from hcep_core.backbones.registry import load_backbone
from hcep_core.runtime.errors import HcepError

_BLOCK = 32
_ROUND_BYTES = 2 * 1024**3


def embed_on_ray(
    address: str, settings: EncoderSettings, read: ReadImage, numbers: Sequence[int], device: str | None
) -> Iterator[Batch]:
    """This process reads the images and sends their bytes, 2 GB a round, so workers need no shared disk."""
    with _connected(address) as ray:
        pending: dict[int, bytes] = {}
        size = 0
        for number in numbers:
            try:
                pending[number] = read(number)
                size += len(pending[number])
            except ImageError as error:
                yield {number: error}
            if pending and (size > _ROUND_BYTES or number == numbers[-1]):
                yield from _run_round(ray, pending, settings, device)
                pending = {}
                size = 0


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """The ``ray`` module, connected. A connection that the caller made earlier is used, and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise HcepError("--ray needs Ray. Install it: pip install 'hcep-explorer[ray]'.") from error
    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ImportError, ConnectionError, ValueError, RuntimeError) as error:
        raise HcepError(f"No Ray cluster answers at '{address}' ({error}). Start one, or leave --ray out.") from error
    try:
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
    finally:
        if ours:
            ray.shutdown()


def _run_round(ray: Any, images: dict[int, bytes], settings: EncoderSettings, device: str | None) -> Iterator[Batch]:
    resources = ray.cluster_resources()
    gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
    if gpus:
        most_actors = gpus
        needs = {"num_gpus": 1}
    else:
        cpus = int(resources["CPU"])
        cores_each = min(4, max(1, cpus // 2))
        most_actors = max(1, cpus // cores_each)
        needs = {"num_cpus": cores_each}
    items = [{"number": number, "image": image} for number, image in images.items()]
    blocks = ray.data.from_items(items, override_num_blocks=math.ceil(len(items) / _BLOCK))
    embedded = blocks.map_batches(
        _Embedder,
        fn_constructor_args=(settings, "cuda" if gpus else "cpu"),
        batch_size=_BLOCK,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most_actors),
        **needs,
    )
    for row in embedded.iter_rows():
        yield pickle.loads(row["batch"])


class _Embedder:
    """One of Ray's actors. It holds no results, so Ray can restart it and run its block again."""

    def __init__(self, settings: EncoderSettings, device: str) -> None:
        self._backbone = load_backbone(settings.spec, device).at(settings.precision)
        self._preprocessing = settings.preprocessing

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        images = dict(zip(block["number"].tolist(), map(bytes, block["image"]), strict=True))
        batches = embed_batches(self._backbone, images.__getitem__, list(images), self._preprocessing)
        whole = {number: result for batch in batches for number, result in batch.items()}
        # Pickled, as is all else that passes between Ray's processes.
        return {"batch": np.array([pickle.dumps(whole)], object)}
