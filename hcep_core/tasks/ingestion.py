"""Getting a dataset's embeddings and thumbnails, from a backbone or from an embeddings file."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.backbones.cache import EmbeddingCache
from hcep_core.backbones.choosing import choose_precision
from hcep_core.backbones.embedding import fill_cache
from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.backbones.loader import split_revision
from hcep_core.backbones.precision import AUTO, FLOAT32, asked_precision
from hcep_core.backbones.registry import PRESETS, load_backbone
from hcep_core.datasets.dataset import TEST, Dataset
from hcep_core.errors import name_some
from hcep_core.magnitudes import within_range
from hcep_core.progress import Progress, silent
from hcep_core.store.images import Block, blocks_of
from hcep_core.store.recognising import digests_of
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.own_answers import with_answers

_MOST_COMPARED = 200_000


@dataclass(frozen=True)
class EmbeddedDataset:
    """A dataset without its unusable images, and where in the backbone's cache the others are."""

    dataset: Dataset
    backbone: str | None = None
    keys: list[str] | None = None
    n_embedded: int = 0
    precision: str | None = None

    def blocks(self, progress: Progress) -> Iterator[Block]:
        if self.keys is None or self.backbone is None:
            yield from self._ready_blocks(progress)
            return
        with EmbeddingCache(self.backbone, self.precision or FLOAT32) as cache:
            for start in range(0, len(self.keys), 1024):
                progress("Saving", start, len(self.keys))
                vectors, thumbnails = zip(*map(cache.get, self.keys[start : start + 1024]), strict=True)
                yield np.stack(vectors), list(thumbnails)

    def vectors(self) -> Iterator[np.ndarray]:
        """The blocks without their thumbnails, so that none are made."""
        return (vectors for vectors, _ in replace(self, dataset=replace(self.dataset, read=None)).blocks(silent))

    def digests(self, dtype: str) -> np.ndarray:
        """(n,): as they will be once the embeddings are stored in this type."""
        return np.concatenate([np.zeros(0, np.uint64), *(digests_of(block.astype(dtype)) for block in self.vectors())])

    def skip(self, reasons: dict[int, str]) -> "EmbeddedDataset":
        keys = self.keys and [key for number, key in enumerate(self.keys) if number not in reasons]
        dataset = replace(self.dataset.skip(reasons), warnings=self.dataset.warnings)
        return replace(self, dataset=dataset, keys=keys)

    def _ready_blocks(self, progress: Progress) -> Iterator[Block]:
        dataset = self.dataset
        done = 0

        def picture(number: int) -> bytes:
            try:
                return thumbnail(decode_image(dataset.read(number))) if dataset.read else b""
            except ImageError:
                return b""

        if dataset.embeddings is not None:
            illustrated = any(map(picture, dataset.numbers[:: len(dataset) // 20 + 1]))
            for vectors, numbers in blocks_of(dataset.embeddings, dataset.numbers, 256 if illustrated else 8192):
                progress("Saving", done, len(dataset))
                done += len(numbers)
                yield within_range(vectors), [picture(number) for number in numbers] if illustrated else []

    def leaks(self, dataset: Dataset) -> list[str]:
        """A warning if test images are among the training ones. ``dataset`` is this one with its final splits."""
        keys: list[str] | list[tuple[int, float]] = self.keys or []
        if dataset.embeddings is not None and len(dataset) <= _MOST_COMPARED:
            keys = [(zlib.crc32(row.tobytes()), row[0]) for row in map(dataset.embeddings.__getitem__, dataset.numbers)]
        known = {key for key, split in zip(keys, dataset.split, strict=False) if split != TEST}
        twice = [dataset.files[n] for n, key in enumerate(keys) if dataset.split[n] == TEST and key in known]
        message = f"{len(twice)} test images are duplicates of training images, which flatters the scores: "
        return [f"{message}{name_some(twice, 3)}."] if twice else []


@dataclass(frozen=True)
class Machinery:
    """Where and how images are embedded."""

    device: str | None = None
    ray: str | None = None
    precision: str | None = None
    earlier_precision: str | None = None
    """That of the images which these will be compared with."""


def embed(dataset: Dataset, backbone: str | None, how: Machinery, progress: Progress) -> EmbeddedDataset:
    if dataset.embeddings is not None or dataset.read is None or backbone is None:
        return EmbeddedDataset(dataset)
    read = dataset.read
    numbers = dataset.numbers.tolist()
    precision = _precision(backbone, how, progress)
    is_preset = split_revision(backbone)[0] in PRESETS
    classes = () if is_preset else load_backbone(backbone, how.device, progress).classes
    cached = fill_cache(
        backbone,
        lambda n: read(numbers[n]),
        len(dataset),
        device=how.device,
        precision=precision,
        classifies=bool(classes),
        ray_address=how.ray,
        progress=progress,
    )
    dataset = with_answers(dataset.skip(cached.failures), [classes[n] for n in cached.answers.values()], classes)
    return EmbeddedDataset(dataset, backbone, list(cached.keys.values()), cached.n_embedded, precision)


def _precision(backbone: str, how: Machinery, progress: Progress) -> str:
    if not how.ray:
        return choose_precision(backbone, how.device, how.precision, progress, how.earlier_precision)
    asked = asked_precision(how.precision)
    return FLOAT32 if asked == AUTO else asked  # this machine's speeds say nothing of the workers'


def embed_for(workspace: Workspace, dataset: Dataset, progress: Progress) -> EmbeddedDataset:
    """As the workspace's own images were, so that a copy of one gets the same embedding."""
    how = Machinery(workspace.device, earlier_precision=workspace.precision)
    return embed(dataset, workspace.require_backbone(), how, progress)
