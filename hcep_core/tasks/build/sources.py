"""Reading a source, and saying how it was understood, before anything is embedded."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypedDict

import numpy as np

from hcep_core.backbones.images import ImageError, content_key, decode_image, read_header, thumbnail
from hcep_core.datasets.dataset import SPLITS, Dataset, SkippedFile
from hcep_core.datasets.listings import TAR_SUFFIXES
from hcep_core.datasets.readers.registry import read_source, read_source_or_image
from hcep_core.datasets.reading import Allowed, Choices, check_choices
from hcep_core.datasets.splits import complete_splits, take_per_class
from hcep_core.files.text import Decoder
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.images import content_number
from hcep_core.store.manifest import check_name
from hcep_core.store.workspace import Workspace, salvage_workspace
from hcep_core.tasks.embed.datasets import pages_note
from hcep_core.tasks.hierarchy import edit as hierarchies
from hcep_core.tasks.leakage import miniature_of

_MOST_OPENED = 30


class Preview(TypedDict):
    n_images: int
    n_classes: int
    n_nodes: int
    classes: list[str]
    splits: dict[str, int]
    reading: Mapping[str, Any]
    """The fields of ``Reading``."""
    skipped: Sequence[SkippedFile]
    warnings: list[str]


def public_datasets() -> ModuleType:
    """The papers' catalogue, loaded only when a dataset is asked for by name."""
    return import_module("hcep_core.papers.datasets.catalogue")


def is_named(source: str, copy: str | Path | None) -> bool:
    """Whether the source is a dataset's name. A path of the same name wins, unless a copy is given."""
    if copy and source not in public_datasets().CATALOGUE:
        raise HcepError(f"--from goes with a dataset's name: {', '.join(public_datasets().CATALOGUE)}.")
    return source in public_datasets().CATALOGUE and (bool(copy) or not os.path.exists(source))


def origin_of(source: str, copy: str | Path | None) -> str:
    """What a workspace knows its source by."""
    return source if is_named(source, copy) else str(Path(source).expanduser().resolve())


def choices_for(name: str | None, origin: str, given: Mapping[str, Any] | None) -> Choices:
    """Those given, over those with which the workspace was built from the same source."""
    earlier = salvage_workspace(check_name(name)) if name else None
    kept = earlier.manifest.get("readings", {}).get(origin, {}) if earlier else {}
    choices = {**kept, **check_choices(given)}
    return check_choices({key: value for key, value in choices.items() if value is not None})


def load_source(
    source: str,
    copy: str | None,
    per_class: int | None,
    seed: int,
    allowed: Allowed = None,
    progress: Progress = silent,
    choices: Choices | None = None,
) -> Dataset:
    """Read a path, or a dataset by name."""
    if per_class is not None and per_class < 1:
        raise HcepError("The number of images a class must be at least 1.")
    progress("Reading the source", 0, 0)
    if not is_named(source, copy):
        dataset = read_source(Path(source).expanduser(), allowed, choices)
    elif set(choices or ()) - {"encoding"}:
        raise HcepError(f"'{source}' is read as it is published, so it takes no choice of tables or columns.")
    else:
        dataset = public_datasets().read_named(source, Path(copy).expanduser() if copy else None, progress)
    dataset = note_one_class(dataset)
    return take_per_class(complete_splits(dataset, seed), per_class, seed) if per_class else dataset


def as_previewed(dataset: Dataset, seed: int = 0) -> Dataset:
    """With its splits as far as names decide them, and a note if the headers of some files show several pages."""
    paged = []
    rows = [row for row, file in enumerate(dataset.files) if file.lower().endswith((".tif", ".tiff", ".gif"))]
    for row in rows[:: len(rows) // _MOST_OPENED + 1]:
        with suppress(ImageError):
            if (
                dataset.read
                and dataset.embeddings is None
                and read_header(dataset.read(dataset.numbers[row])).n_frames > 1
            ):
                paged.append(dataset.files[row])
    return complete_splits(dataset, seed).warn(*pages_note(paged))


def note_one_class(dataset: Dataset) -> Dataset:
    """Images of one class can still be split into concepts, so they get a note. One name alone is refused."""
    if len(dataset.tree.leaves) > 1:
        return dataset
    name = dataset.tree.names[0]
    if not len(dataset):
        raise HcepError(f"There is only one class, '{name}', so nothing to tell apart. Give two or more.")
    found = "There is only one class" if dataset.is_labelled else "There are no labels, so the images form one class"
    note = f"{found}, '{name}'. Find the groups in it on the Discover page or with `hcep discover`."
    return dataset if note in dataset.warnings else dataset.warn(note)


def tree_from_file(hierarchy: str | None, classes: Hierarchy, decoder: Decoder) -> Hierarchy | None:
    if not hierarchy or hierarchy in hierarchies.SOURCES or len(classes.leaves) < 2:
        return None
    return hierarchies.from_file(Path(hierarchy).expanduser(), classes, decoder)


def preview_source(
    source: str | Path,
    name: str | None = None,
    *,
    hierarchy: str | Path | None = None,
    copy: str | Path | None = None,
    per_class: int | None = None,
    seed: int = 0,
    reading: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Preview:
    """How ``build_workspace`` would read a source, as ``hcep build --dry-run`` says it. Nothing is embedded."""
    source = str(source)
    choices = choices_for(name, origin_of(source, copy), reading)
    dataset = load_source(source, str(copy) if copy else None, per_class, seed, confinement(), progress, choices)
    dataset = as_previewed(dataset, seed)
    decoder = Decoder(choices.get("encoding"))
    tree = tree_from_file(str(hierarchy or ""), dataset.tree, decoder) or dataset.tree
    return Preview(
        n_images=len(dataset),
        n_classes=len(tree.leaves),
        n_nodes=len(tree),
        classes=tree.classes,
        splits=dict(zip(SPLITS, np.bincount(dataset.split, minlength=len(SPLITS)).tolist(), strict=True)),
        reading=asdict(dataset.reading),
        skipped=dataset.skipped,
        warnings=list(dict.fromkeys([*dataset.warnings, *decoder.warnings])),
    )


_ENCODERS_DIFFER_BY = 6
"""In any pixel of a miniature, between two versions of the library that writes thumbnails."""


class ChangedImageError(ImageError):
    """The file is there, and is no longer the one that was embedded."""


class Original(NamedTuple):
    data: bytes
    path: Path | None
    """None inside an archive."""


_Finder = dict[str, Callable[[], Original]]


class Originals:
    def __init__(self, workspace: Workspace, progress: Progress, moved_to: str | None = None) -> None:
        self._workspace = workspace
        self._progress = progress
        self._sources = [workspace.manifest.get("source", ""), *workspace.manifest.get("added_from", [])]
        self._by_batch: dict[int, _Finder] = {}
        self._moved = self._files_in(moved_to or "", self._sources[0])

    def fetch(self, row: int) -> Original:
        """Raises ``ImageError`` if it is gone or changed."""
        images = self._workspace.source_images
        batch = int(images.batches[row])
        if batch not in self._by_batch:
            source = self._sources[batch] if batch < len(self._sources) else ""
            self._by_batch[batch] = self._files_in(source, source)
        file = images.file(row)
        failure = ImageError("there is no such file")
        for fetch in filter(None, [self._moved.get(file), self._by_batch[batch].get(file)]):
            with suppress(ImageError):
                original = fetch()
                if self._is_unchanged(row, original.data):
                    return original
                failure = ChangedImageError("the file has changed")
        raise failure

    def _is_unchanged(self, row: int, data: bytes) -> bool:
        """By its hash, or where none was stored, by its thumbnail."""
        images = self._workspace.source_images
        if images.contents[row]:
            return content_number(content_key(data)) == int(images.contents[row])
        stored = miniature_of(images.thumbnail(row))
        if stored is None:
            return True
        present = miniature_of(thumbnail(decode_image(data, self._workspace.preprocessing)))
        return present is not None and np.abs(present.astype(int) - stored).max() <= _ENCODERS_DIFFER_BY

    def _files_in(self, source: str, read_as: str) -> _Finder:
        """By name. Empty if the source is gone."""
        choices = choices_for(self._workspace.name, read_as, None)
        try:
            dataset = _read(check_readable(source), choices, self._progress) if source else None
        except HcepError:
            return {}
        if dataset is None or (read := dataset.read) is None:
            return {}
        path = Path(source).expanduser().resolve()
        base = path if path.is_dir() else path.parent
        is_on_disk = path.exists() and not path.name.lower().endswith((".zip", *TAR_SUFFIXES))

        def original(file: str, number: int) -> Original:
            return Original(read(number), base / file if is_on_disk and (base / file).is_file() else None)

        return {
            file: partial(original, file, n) for file, n in zip(dataset.files, dataset.numbers.tolist(), strict=True)
        }


def _read(source: str, choices: Choices, progress: Progress) -> Dataset:
    path = Path(source).expanduser()
    if path.exists():
        return read_source_or_image(path, confinement(), choices)
    return load_source(source, None, None, 0, confinement(), progress)
