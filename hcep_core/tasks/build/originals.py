"""A workspace keeps only thumbnails, so its images' files are fetched from where they were read."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcep_core.backbones.cache import content_key
from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.datasets.archives import TAR_SUFFIXES
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.readers.registry import read_source_or_image
from hcep_core.datasets.reading import Choices
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.images import content_number
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.build.preview import choices_for, load_source
from hcep_core.tasks.leakage import miniature_of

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
