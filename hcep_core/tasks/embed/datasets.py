"""Getting a dataset's embeddings and thumbnails, from a backbone or from an embeddings file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hcep_core.backbones.base import split_revision
from hcep_core.backbones.batches import EncoderSettings, ImageSurvey, survey_images
from hcep_core.backbones.cache import CacheKey, fill_cache, read_cached
from hcep_core.backbones.coding import PatchCoder
from hcep_core.backbones.images import STANDARD, ImageError, Preprocessing, decode_image, thumbnail
from hcep_core.backbones.registry import PRESETS, load_backbone, precision_for
from hcep_core.datasets.dataset import Dataset
from hcep_core.hierarchy.matching import are_unnamed, match_outputs
from hcep_core.linalg.vectors import within_range
from hcep_core.runtime.errors import name_some
from hcep_core.runtime.precision import AUTO, FLOAT32, asked_precision
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import Block, blocks_of, content_number, digests_of
from hcep_core.store.results import write_patches
from hcep_core.store.transactions import Draft
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.images import check_matching

_FEWEST_FOR_PATCHES = 50
"""For fewer images, a second pass is quicker than learning a codebook that may never be wanted."""


@dataclass(frozen=True)
class EmbeddingOptions:
    """Where and how a workspace's images are embedded."""

    workspace: str
    device: str | None = None
    ray: str | None = None
    precision: str | None = None
    earlier_precision: str | None = None
    """That of the images which these will be compared with."""
    preprocessing: Preprocessing = STANDARD
    may_move_windows: bool = False
    """Whether the intensity windows may change, as they may only where all the images are embedded anew."""
    keeps_patches: bool = False


@dataclass(frozen=True)
class EmbeddedDataset:
    """A dataset without its unusable images, and where in the embedding cache the others are."""

    dataset: Dataset
    backbone: str | None = None
    keys: list[CacheKey] | None = None
    """None if the dataset came with its embeddings."""
    n_embedded: int = 0
    precision: str | None = None
    preprocessing: Preprocessing = STANDARD
    coder: PatchCoder | None = None
    """Holds the patch vectors that came with the embeddings, by their keys."""

    def write_patches(self, draft: Draft) -> None:
        """Add those patch vectors, if any, to a draft whose dataset starts with these images."""
        coder = self.coder
        keys = self.keys or []
        if coder and (rows := [row for row, key in enumerate(keys) if key in coder]):
            folder = draft.add("patches", {"dataset": draft.identity_of("dataset")})
            write_patches(folder, coder.finish(), np.array(rows), lambda row: coder.record(keys[row]))

    def blocks(self, progress: Progress) -> Iterator[Block]:
        """The embeddings and thumbnails, a few at a time."""
        if self.keys is None:
            yield from self._ready_blocks(progress)
            return
        for start in range(0, len(self.keys), 1024):
            progress("Saving", start, len(self.keys))
            images = list(read_cached(self.keys[start : start + 1024]))
            yield np.stack([image.vector for image in images]), [image.thumbnail for image in images]

    def vectors(self) -> Iterator[np.ndarray]:
        """The blocks without their thumbnails, so that none are made."""
        return (vectors for vectors, _ in replace(self, dataset=replace(self.dataset, read=None)).blocks(silent))

    def digests(self, dtype: str) -> np.ndarray:
        """(n,): the digests that the embeddings will have once they are stored in this type."""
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
                return thumbnail(decode_image(dataset.read(number), self.preprocessing)) if dataset.read else b""
            except ImageError:
                return b""

        if dataset.embeddings is not None:
            illustrated = any(map(picture, dataset.numbers[:: len(dataset) // 20 + 1]))
            for vectors, numbers in blocks_of(dataset.embeddings, dataset.numbers, 256 if illustrated else 8192):
                progress("Saving", done, len(dataset))
                done += len(numbers)
                yield within_range(vectors), [picture(number) for number in numbers] if illustrated else []


def embed(dataset: Dataset, backbone: str | None, how: EmbeddingOptions, progress: Progress) -> EmbeddedDataset:
    """Embed a dataset's images into the cache, unless it has embeddings. A classifier's predictions are kept too."""
    if dataset.embeddings is not None or dataset.read is None or backbone is None:
        return EmbeddedDataset(dataset, preprocessing=how.preprocessing)
    read = dataset.read
    numbers = dataset.numbers.tolist()
    images = survey_images(lambda n: read(numbers[n]), len(dataset), progress)
    preprocessing = _with_windows(how, images)
    settings = EncoderSettings(backbone, _precision(backbone, how, progress), preprocessing)
    fill = partial(
        fill_cache, images=images, workspace=how.workspace, device=how.device, ray_address=how.ray, progress=progress
    )

    n_predicted = 0
    model = None if split_revision(backbone)[0] in PRESETS else load_backbone(backbone, how.device, progress)
    if model and model.classes and dataset.predictions is None:
        dataset, labels = _labels_of_classes(dataset, model.classes)
        if labels:  # its own answers come from its own preprocessing, crop and all
            own = replace(preprocessing, crop=preprocessing.crop or not model.stretches)
            keys, _, n_predicted = fill(settings._replace(preprocessing=own))
            answers = {n: labels[image.answer] for n, image in zip(keys, read_cached(keys.values()), strict=True)}
            dataset = replace(dataset, predictions=[answers.get(n, "") for n in range(len(dataset))])
    coder = PatchCoder() if how.keeps_patches and len(dataset) >= _FEWEST_FOR_PATCHES else None
    keys, failures, n_embedded = fill(settings, coder=coder)

    contents = [content_number(images.contents.get(n, "0")) for n in range(len(dataset))]
    dataset = replace(dataset, contents=np.array(contents, np.uint64))
    if not preprocessing.legacy_decoding:
        paged = [dataset.files[n] for n, header in images.headers.items() if header.n_frames > 1]
        dataset = dataset.warn(*pages_note(paged), *_window_notes(preprocessing, images))
    n_embedded = max(n_embedded, n_predicted)
    usable = dataset.skip(failures)
    return EmbeddedDataset(usable, backbone, list(keys.values()), n_embedded, settings.precision, preprocessing, coder)


def embed_for(workspace: Workspace, dataset: Dataset, source: str, progress: Progress) -> EmbeddedDataset:
    """Embed as the workspace's own images were, so that a copy of one gets the same embedding."""
    if dataset.embeddings is not None:
        check_matching(workspace, dataset.embeddings, dataset.backbone, source)
        return EmbeddedDataset(dataset, preprocessing=workspace.preprocessing)
    how = EmbeddingOptions(
        workspace.name, workspace.device, earlier_precision=workspace.precision, preprocessing=workspace.preprocessing
    )
    return embed(dataset, workspace.require_backbone(), how, progress)


def _with_windows(how: EmbeddingOptions, images: ImageSurvey) -> Preprocessing:
    earlier = how.preprocessing
    if earlier.legacy_decoding:
        return earlier
    windows = images.windows(earlier.windows)
    return replace(earlier, windows=windows if how.may_move_windows else windows | dict(earlier.windows))


def _window_notes(preprocessing: Preprocessing, images: ImageSurvey) -> list[str]:
    present = {header.sample_type for header in images.headers.values()}
    return [
        f"Deep images ({sample_type} values) share one intensity window: {low:g} is black, and {high:g} is white."
        for sample_type, (low, high) in preprocessing.windows.items()
        if sample_type in present
    ]


def pages_note(files: Sequence[str]) -> list[str]:
    note = "Files with several pages or frames are each combined into one picture, with the pages side by side"
    return [f"{note}: {name_some(files, 3)}."] if files else []


def _precision(backbone: str, how: EmbeddingOptions, progress: Progress) -> str:
    if not how.ray:
        return precision_for(backbone, how.device, how.precision, progress, how.earlier_precision)
    asked = asked_precision(how.precision)
    return FLOAT32 if asked == AUTO else asked  # this machine's speeds say nothing of the workers'


def _labels_of_classes(dataset: Dataset, classes: Sequence[str]) -> tuple[Dataset, list[str]]:
    """The prediction to store for each of a model's ``classes``, which may list synonyms between commas.

    There are none if its classes are not the dataset's. The dataset comes back with any warning.
    """
    if not dataset.is_labelled:
        return dataset, [name.partition(",")[0] for name in classes]
    labels = match_outputs(classes, dataset.tree)
    if 2 * len(set(labels) - {""}) < len(dataset.tree.leaves):
        warning = f"The model's own answers are not kept, as its classes are others: {name_some(classes, 3)}."
        return dataset.warn(warning), []
    if are_unnamed(classes):
        dataset = dataset.warn("The model does not name its classes, so they are taken in alphabetical order.")
    return dataset, [label or name.partition(",")[0] for label, name in zip(labels, classes, strict=True)]
