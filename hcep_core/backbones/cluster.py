"""Embedding through Ray Data, across the GPUs or nodes of a cluster."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypedDict

import numpy as np

from hcep_core.backbones.batches import EmbeddedImage, EncoderSettings, FailedImage, Outcome, ReadImage, embed_batches
from hcep_core.backbones.images import ImageError
from hcep_core.backbones.registry import load_backbone
from hcep_core.runtime.errors import HcepError

_BLOCK = 32
_ROUND_BYTES = 2 * 1024**3


class _Item(TypedDict):
    number: int
    image: bytes


class _Embedder:
    """One of Ray's actors. It holds no results, so Ray can restart it and run its block again."""

    def __init__(self, settings: EncoderSettings, device: str) -> None:
        self._backbone = load_backbone(settings.spec, device).at(settings.precision)
        self._preprocessing = settings.preprocessing

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        images = block["image"]
        batches = embed_batches(self._backbone, lambda row: bytes(images[row]), range(len(images)), self._preprocessing)
        results = list(chain.from_iterable(batches))
        return _pack(block["number"][[result.number for result in results]], results)


def _pack(numbers: np.ndarray, results: list[Outcome]) -> dict[str, np.ndarray]:
    """Columns for Ray. An image that failed has an empty embedding, and its reason in place of a thumbnail."""
    # Arrays of objects, because NumPy's own byte strings drop trailing zeros.
    vectors = np.empty(len(results), object)
    notes = np.empty(len(results), object)
    answers = np.zeros(len(results), np.int64)
    for row, result in enumerate(results):
        if isinstance(result, FailedImage):
            vectors[row] = b""
            notes[row] = result.reason.encode()
        else:
            vectors[row] = result.vector.astype("<f4").tobytes()
            notes[row] = result.thumbnail
            answers[row] = result.answer
    return {"number": numbers, "embedding": vectors, "note": notes, "answer": answers}


def _unpack(block: dict[str, np.ndarray]) -> Iterator[Outcome]:
    columns = (block[name] for name in ("number", "embedding", "note", "answer"))
    for number, vector, note, answer in zip(*columns, strict=True):
        if len(vector):
            yield EmbeddedImage(int(number), np.frombuffer(vector, "<f4"), bytes(note), int(answer))
        else:
            yield FailedImage(int(number), None, bytes(note).decode())


def embed_on_ray(
    address: str, settings: EncoderSettings, read: ReadImage, numbers: Sequence[int], device: str | None
) -> Iterator[list[Outcome]]:
    """This process reads the images and sends their bytes, 2 GB a round, so workers need no shared disk."""
    with _connected(address) as ray:
        pending: list[_Item] = []
        size = 0
        for number in numbers:
            try:
                image = read(number)
            except ImageError as error:
                yield [FailedImage(number, None, str(error))]
                continue
            pending.append(_Item(number=number, image=image))
            size += len(image)
            if size > _ROUND_BYTES:
                yield from _run_round(ray, pending, settings, device)
                pending = []
                size = 0
        if pending:
            yield from _run_round(ray, pending, settings, device)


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


def _run_round(ray: Any, items: list[_Item], settings: EncoderSettings, device: str | None) -> Iterator[list[Outcome]]:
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
    blocks = ray.data.from_items(items, override_num_blocks=math.ceil(len(items) / _BLOCK))
    embedded = blocks.map_batches(
        _Embedder,
        fn_constructor_args=(settings, "cuda" if gpus else "cpu"),
        batch_size=_BLOCK,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most_actors),
        **needs,
    )
    for block in embedded.iter_batches(batch_size=None):
        yield list(_unpack(block))
