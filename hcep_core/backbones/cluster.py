"""Embedding through Ray Data, across the GPUs or nodes of a cluster."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hcep_core.backbones.embedding import Embedded, ReadImage, embed_batches
from hcep_core.backbones.images import ImageError
from hcep_core.backbones.registry import load_backbone
from hcep_core.errors import HcepError

_BLOCK = 32
_ROUND_BYTES = 2 * 1024**3


class _Embedder:
    """One of Ray's actors. It holds no results, so Ray can restart it and run its block again."""

    def __init__(self, spec: str, device: str) -> None:
        self._backbone = load_backbone(spec, device)

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, Any]:
        images = block["image"]
        results = [
            r for batch in embed_batches(self._backbone, lambda n: bytes(images[n]), range(len(images))) for r in batch
        ]
        vectors, notes = np.empty(len(results), object), np.empty(len(results), object)
        vectors[:] = [b"" if vector is None else vector.astype("<f4").tobytes() for _, vector, _ in results]
        notes[:] = [note.encode() if isinstance(note, str) else note for _, _, note in results]
        return {"number": block["number"][[r[0] for r in results]], "embedding": vectors, "note": notes}


def embed_on_ray(
    address: str, spec: str, read: ReadImage, numbers: Sequence[int], device: str | None
) -> Iterator[list[Embedded]]:
    """This process reads the images and sends their bytes, 2 GB a round, so workers need no shared disk."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise HcepError("--ray needs Ray. Install it: pip install 'hcep-explorer[ray]'.") from error
    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise HcepError(f"No Ray cluster answers at '{address}' ({error}). Start one, or leave --ray out.") from error
    try:
        ray.data.DataContext.get_current().enable_progress_bars = False
        pending: list[dict[str, Any]] = []
        size = 0
        for count, number in enumerate(numbers, 1):
            try:
                pending.append({"number": number, "image": read(number)})
                size += len(pending[-1]["image"])
            except ImageError as error:
                yield [(number, None, str(error))]
            if pending and (size > _ROUND_BYTES or count == len(numbers)):
                yield from _run_round(ray, pending, spec, device)
                pending, size = [], 0
    finally:
        if ours:
            ray.shutdown()


def _run_round(ray: Any, items: list[dict[str, Any]], spec: str, device: str | None) -> Iterator[list[Embedded]]:
    resources = ray.cluster_resources()
    gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
    cores = min(4, max(1, int(resources.get("CPU", 1)) // 2))
    embedded = ray.data.from_items(items, override_num_blocks=-(-len(items) // _BLOCK)).map_batches(
        _Embedder,
        fn_constructor_args=(spec, "cuda" if gpus else "cpu"),
        batch_size=_BLOCK,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=gpus or max(1, int(resources["CPU"]) // cores)),
        **({"num_gpus": 1} if gpus else {"num_cpus": cores}),
    )
    for block in embedded.iter_batches(batch_size=None):
        yield [
            (int(n), np.frombuffer(vector, "<f4"), bytes(note)) if len(vector) else (int(n), None, bytes(note).decode())
            for n, vector, note in zip(block["number"], block["embedding"], block["note"], strict=True)
        ]
