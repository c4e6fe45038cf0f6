"""The images in a folder for each split and class, as the labels now stand."""

import re
import shutil
import uuid
import zipfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypedDict

import numpy as np

from hcep_core.backbones.images import ImageError
from hcep_core.datasets.archives import TAR_SUFFIXES
from hcep_core.datasets.dataset import SPLITS, Dataset
from hcep_core.datasets.readers.sources import read_source_or_image
from hcep_core.datasets.reading import Choices
from hcep_core.errors import HcepError, name_some
from hcep_core.progress import Progress, silent
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.reading import choices_for, load_source

_LONGEST_NAME = 200


class FolderReport(TypedDict):
    n_images: int
    n_linked: int
    warnings: list[str]


class _Original(NamedTuple):
    read: Callable[[], bytes]
    path: Path | None
    """None inside an archive."""


def _safe(name: str) -> str:
    """A name that every system takes, and that our own readers do not pass over."""
    safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_"
    return safe.encode()[-_LONGEST_NAME:].decode(errors="ignore")


def _unused(place: PurePosixPath, taken: set[str]) -> PurePosixPath:
    options = (place.with_stem(f"{place.stem} ({number})") if number > 1 else place for number in count(1))
    free = next(option for option in options if str(option).casefold() not in taken)
    taken.add(str(free).casefold())
    return free


def _places(workspace: Workspace) -> dict[int, PurePosixPath]:
    """Where each labelled image goes, by its row."""
    images = workspace.require_images()
    if not images.is_labelled:
        raise HcepError(f"'{workspace.name}' has no labels, so there are no class folders to make.")
    taken: set[str] = set()
    folders: list[PurePosixPath] = []
    for name, parent in zip(workspace.tree.names, workspace.tree.parents, strict=True):
        folders.append(_unused((folders[parent] if parent >= 0 else PurePosixPath()) / _safe(name), taken))
    rows = np.flatnonzero(workspace.leaves >= 0)
    places = {}
    for row, file in zip(rows.tolist(), images.files(rows), strict=True):
        folder = SPLITS[images.split[row]] / folders[workspace.leaves[row]]
        places[row] = _unused(folder / _safe(PurePosixPath(file).name), taken)
    return places


def _read(source: str, choices: Choices, progress: Progress) -> Dataset:
    path = Path(source).expanduser()
    if path.exists():
        return read_source_or_image(path, confinement(), choices)
    return load_source(source, None, None, 0, confinement(), progress)


def _originals_in(source: str, choices: Choices, progress: Progress) -> dict[str, _Original]:
    """By file name. Empty if the source is gone."""
    try:
        dataset = _read(check_readable(source), choices, progress) if source else None
    except HcepError:
        return {}
    if dataset is None or dataset.read is None:
        return {}
    path = Path(source).expanduser().resolve()
    base = path if path.is_dir() else path.parent
    is_on_disk = path.exists() and not path.name.lower().endswith((".zip", *TAR_SUFFIXES))
    return {
        file: _Original(partial(dataset.read, number), base / file if is_on_disk else None)
        for file, number in zip(dataset.files, dataset.numbers.tolist(), strict=True)
    }


class _Layout:
    """The workspace keeps only thumbnails, so the images come from where they were read."""

    def __init__(self, workspace: Workspace, moved_to: str | None, progress: Progress) -> None:
        self._workspace = workspace
        self._progress = progress
        self._places = _places(workspace)
        sources = [workspace.manifest.get("source", ""), *workspace.manifest.get("added_from", [])]
        choices = {source: choices_for(workspace.name, source, None) for source in sources}
        self._by_batch = {batch: _originals_in(each, choices[each], progress) for batch, each in enumerate(sources)}
        self._moved = _originals_in(moved_to or "", choices[sources[0]], progress)
        self._missing: list[str] = []

    def write(self, put: Callable[[PurePosixPath, _Original], None]) -> None:
        images = self._workspace.images
        for done, (row, place) in enumerate(self._places.items()):
            self._progress("Filing the images", done, len(self._places))
            file = images.file(row)
            original = self._moved.get(file) or self._by_batch.get(images.batches[row], {}).get(file)
            try:
                if original is None:
                    raise ImageError("there is no such file")
                put(place, original)
            except ImageError:
                self._missing.append(file)
        if len(self._missing) == len(self._places):
            raise HcepError(
                f"'{self._workspace.name}' keeps only thumbnails, and its images are not where they were read from. "
                "Give their present place with `hcep labels --folders DIR --from SOURCE`."
            )

    @property
    def n_written(self) -> int:
        return len(self._places) - len(self._missing)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self._missing:
            warnings.append(f"{len(self._missing):,} images were not found: {name_some(self._missing, 3)}.")
        if n_left := len(self._workspace.images) - len(self._places):
            warnings.append(f"{n_left:,} images are dropped or have no label, and were left out.")
        return warnings


def export_class_folders(
    workspace: str,
    folder: str | Path,
    *,
    copy: bool = False,
    source: str | Path | None = None,
    progress: Progress = silent,
) -> FolderReport:
    """Make ``folder``/split/class/image, of links or copies, as ``hcep labels --folders`` does.

    The folder must be new or empty. ``source`` is where the images are now, if they have moved.
    """
    target = Path(folder).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise HcepError(f"'{folder}' is there already, and nothing in it is ever overwritten. Give a new folder.")
    layout = _Layout(read_workspace(workspace), str(source) if source else None, progress)
    partial_folder = target.with_name(f".{uuid.uuid4().hex}")
    links = []

    def put(place: PurePosixPath, original: _Original) -> None:
        path = partial_folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        if copy or original.path is None or not original.path.is_file():
            path.write_bytes(original.read())
            return
        try:
            path.symlink_to(original.path)
        except OSError as error:
            raise HcepError(f"Links cannot be made in '{folder}' ({error.strerror}). Use --copy.") from error
        links.append(place)

    try:
        layout.write(put)
        if target.exists():
            target.rmdir()
        partial_folder.rename(target)
    finally:
        shutil.rmtree(partial_folder, ignore_errors=True)
    return FolderReport(n_images=layout.n_written, n_linked=len(links), warnings=layout.warnings)


def zip_class_folders(workspace: Workspace, file: Path, progress: Progress = silent) -> FolderReport:
    layout = _Layout(workspace, None, progress)
    with zipfile.ZipFile(file, "w") as archive:
        layout.write(lambda place, original: archive.writestr(str(place), original.read()))
    return FolderReport(n_images=layout.n_written, n_linked=0, warnings=layout.warnings)
