"""Reading a source: for a build, for a preview of one, and to fetch a stored image's original file."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypedDict

import numpy as np

from hcep_core.backbones.images import ImageError, content_key, decode_image, read_header, thumbnail
from hcep_core.backbones.registry import PRESETS
from hcep_core.datasets.dataset import SPLITS, Dataset, SkippedFile
from hcep_core.datasets.hub import fetch_dataset, hub_name
from hcep_core.datasets.listings import TAR_SUFFIXES
from hcep_core.datasets.readers.registry import read_source, read_source_or_image
from hcep_core.datasets.reading import Choices, check_choices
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

BACKBONE_SUMMARIES = {name: preset.summary for name, preset in PRESETS.items()}
_MOST_HEADERS_READ = 30
_THUMBNAIL_TOLERANCE = 6
"""How much a pixel of a miniature differs between two versions of the library that writes thumbnails."""


@dataclass(frozen=True)
class Source:
    """A path or a public dataset, and how to read it. The default stands for a dataset that is already in memory."""

    origin: str = ""
    """What a workspace knows it by: the absolute path, or the dataset's name."""
    description: str = ""
    path: Path | None = None
    """For a public dataset, the user's own copy if there is one."""
    choices: Choices = field(default_factory=Choices)
    is_public: bool = False
    usual_hierarchy: str | None = None

    def local_path(self, progress: Progress = silent) -> Path | None:
        """A dataset on the hub is fetched."""
        if self.path or not (name := hub_name(self.origin)):
            return self.path
        if confinement():
            raise HcepError("Only someone at the server itself may fetch a dataset from the hub. Upload it instead.")
        progress(f"Fetching {name}", 0, 0)
        return fetch_dataset(name)

    def read(self, per_class: int | None = None, seed: int = 0, progress: Progress = silent) -> Dataset:
        """All of it, or at most ``per_class`` images of each class in each split."""
        if per_class is not None and per_class < 1:
            raise HcepError("The number of images a class must be at least 1.")
        progress("Reading the source", 0, 0)
        if not self.is_public and (path := self.local_path(progress)):
            dataset = read_source(path, confinement(), self.choices)
        elif set(self.choices) - {"encoding"}:
            raise HcepError(f"'{self.origin}' is read as it is published, so it takes no choice of tables or columns.")
        else:
            dataset = public_datasets().read_named(self.origin, self.path, progress)
        dataset = note_one_class(dataset)
        return take_per_class(complete_splits(dataset, seed), per_class, seed) if per_class else dataset

    def preview(self, per_class: int | None = None, seed: int = 0, progress: Progress = silent) -> Dataset:
        """The same, with the splits and warnings that can be told without embedding."""
        dataset = self.read(per_class, seed, progress)
        return complete_splits(dataset, seed).warn(*pages_note(_multi_page_files(dataset)))

    def read_hierarchy(self, hierarchy: str | Path | None, dataset: Dataset) -> tuple[Dataset, Hierarchy | None]:
        """The dataset with any new warnings, and the tree over its classes if ``hierarchy`` is a file."""
        if not hierarchy or str(hierarchy) in hierarchies.SOURCES or len(dataset.tree.leaves) < 2:
            return dataset, None
        decoder = Decoder(self.choices.get("encoding"))
        tree = hierarchies.from_file(Path(hierarchy).expanduser(), dataset.tree, decoder)
        return dataset.warn(*decoder.warnings), tree


def find_source(
    location: str | Path,
    workspace: str | None = None,
    copy: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Source:
    """The source at a path, or else the public dataset of that name. With a ``copy`` it is always the latter."""
    location = str(location)
    catalogue = public_datasets().CATALOGUE
    if copy and location not in catalogue:
        raise HcepError(f"--from goes with a dataset's name: {', '.join(catalogue)}.")
    if location in catalogue and (copy or not os.path.exists(location)):
        entry = catalogue[location]
        own_copy = Path(copy).expanduser() if copy else None
        choices = choices_for(workspace, location, reading)
        return Source(location, entry.summary, own_copy, choices, is_public=True, usual_hierarchy=entry.hierarchy)
    if name := hub_name(location):
        return Source(f"hf:{name}", f"Built from {name}", None, choices_for(workspace, f"hf:{name}", reading))
    path = Path(location).expanduser()
    origin = path.resolve()
    return Source(str(origin), f"Built from {origin.name}", path, choices_for(workspace, str(origin), reading))


def public_datasets() -> ModuleType:
    """The papers' catalogue. It is loaded by name, so that no task depends on the experiments."""
    return import_module("hcep_core.papers.datasets.catalogue")


def choices_for(workspace: str | None, origin: str, given: Mapping[str, Any] | None = None) -> Choices:
    """The given choices of tables and columns, over those with which the workspace last read the same source."""
    previous = salvage_workspace(check_name(workspace)) if workspace else None
    stored = previous.manifest.get("readings", {}).get(origin, {}) if previous else {}
    choices = {**stored, **check_choices(given)}
    return check_choices({key: value for key, value in choices.items() if value is not None})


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
    found = find_source(source, name, copy, reading)
    dataset, tree = found.read_hierarchy(hierarchy, found.preview(per_class, seed, progress))
    tree = tree or dataset.tree
    return Preview(
        n_images=len(dataset),
        n_classes=len(tree.leaves),
        n_nodes=len(tree),
        classes=tree.classes,
        splits={split: int(np.sum(dataset.split == number)) for number, split in enumerate(SPLITS)},
        reading=asdict(dataset.reading),
        skipped=dataset.skipped,
        warnings=list(dict.fromkeys(dataset.warnings)),
    )


def _multi_page_files(dataset: Dataset) -> list[str]:
    """Those that have several pages or frames, among a sample of the files that could."""
    if dataset.read is None or dataset.embeddings is not None:
        return []
    rows = [row for row, file in enumerate(dataset.files) if file.lower().endswith((".tif", ".tiff", ".gif"))]
    files = []
    for row in rows[:: len(rows) // _MOST_HEADERS_READ + 1]:
        with suppress(ImageError):
            if read_header(dataset.read(dataset.numbers[row])).n_frames > 1:
                files.append(dataset.files[row])
    return files


class ChangedImageError(ImageError):
    """The file is there, but is not the one that was embedded."""


class Original(NamedTuple):
    data: bytes
    path: Path | None
    """None inside an archive."""


class Originals:
    """A workspace keeps only thumbnails, so this fetches its images' files from where they were read."""

    def __init__(self, workspace: Workspace, progress: Progress, moved_to: str | Path | None = None) -> None:
        self._workspace = workspace
        self._progress = progress
        origins = [workspace.manifest.get("source", ""), *workspace.manifest.get("added_from", [])]
        self._origins = dict(enumerate(origins))
        self._moved = self._files_in(str(moved_to or ""), self._origins[0])
        self._by_batch: dict[int, Mapping[str, Callable[[], Original]]] = {}

    def fetch(self, row: int) -> Original:
        """Raises ``ImageError`` if the file is gone or has changed."""
        images = self._workspace.source_images
        batch = int(images.batches[row])
        if batch not in self._by_batch:
            origin = self._origins.get(batch, "")
            self._by_batch[batch] = self._files_in(origin, origin)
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
        return present is not None and np.abs(present.astype(int) - stored).max() <= _THUMBNAIL_TOLERANCE

    def _files_in(self, location: str, origin: str) -> Mapping[str, Callable[[], Original]]:
        """A function that fetches each file at a location, read as ``origin`` was. Empty if the location is gone."""
        if not location:
            return {}
        path = Path(location).expanduser()
        try:
            check_readable(location)
            if path.exists():
                dataset = read_source_or_image(path, confinement(), choices_for(self._workspace.name, origin))
            else:
                dataset = find_source(location, self._workspace.name).read(progress=self._progress)
        except HcepError:
            return {}
        if (read := dataset.read) is None:
            return {}
        path = path.resolve()
        folder = path if path.is_dir() else path.parent
        is_on_disk = path.exists() and not path.name.lower().endswith((".zip", *TAR_SUFFIXES))

        def original(file: str, number: int) -> Original:
            return Original(read(number), folder / file if is_on_disk and (folder / file).is_file() else None)

        numbers = dataset.numbers.tolist()
        return {file: partial(original, file, number) for file, number in zip(dataset.files, numbers, strict=True)}
