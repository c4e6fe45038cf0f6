"""The images in a folder for each split and class, as the labels now stand."""

import re
import shutil
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypedDict

import numpy as np

from hcep_core.backbones.images import ImageError, decode_image, encode_png
from hcep_core.datasets.dataset import SPLITS
from hcep_core.datasets.readers.class_folders import LEVEL_MARK
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.sources import ChangedImageError, Original, Originals

_LONGEST_NAME = 200
_LONGEST_PATH_IN_NAME = 120
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)(?![^-._ 0-9])"
)
"""Hugging Face takes a folder with such a word, in lower case, for a split."""
_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
"""torchvision passes over any other."""


class FolderReport(TypedDict):
    n_images: int
    n_linked: int
    warnings: list[str]


def _safe(name: str) -> str:
    """A name that every system takes, and that no reader passes over."""
    safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_"
    return re.sub("^__+", "_", safe.encode()[-_LONGEST_NAME:].decode(errors="ignore"))


def _unused(place: PurePosixPath, taken: set[str]) -> PurePosixPath:
    options = (place.with_stem(f"{place.stem} ({number})") if number > 1 else place for number in count(1))
    free = next(option for option in options if str(option).casefold() not in taken)
    taken.add(str(free).casefold())
    return free


def _folder_name(tree: Hierarchy, leaf: int) -> str:
    """Its whole path in one name, as readers of class folders look one level deep. A long one loses its top."""
    names = [tree.names[node] for node in tree.path(leaf)]
    while len(names) > 1 and len(LEVEL_MARK.join(names).encode()) > _LONGEST_PATH_IN_NAME:
        names.pop(0)
    return _SPLIT_WORD.sub(lambda word: word[0].capitalize(), _safe(LEVEL_MARK.join(names)))


class _Layout:
    """Every split has a folder for every class, so that all number the classes alike."""

    def __init__(self, workspace: Workspace, moved_to: str | None, progress: Progress) -> None:
        self._images = workspace.require_images()
        if not self._images.is_labelled:
            raise HcepError(f"'{workspace.name}' has no labels, so there are no class folders to make.")
        self._workspace = workspace
        self._progress = progress
        self._originals = Originals(workspace, progress, moved_to)
        self._taken: set[str] = set()
        tree = workspace.tree
        self._folders = {
            leaf: _unused(PurePosixPath(_folder_name(tree, leaf)), self._taken) for leaf in tree.leaves.tolist()
        }
        self._filled: Counter[PurePosixPath] = Counter()
        self._missing: list[str] = []
        self._changed: list[str] = []

    def files(self) -> Iterator[tuple[PurePosixPath, Original]]:
        images = self._images
        rows = np.flatnonzero(self._workspace.leaves >= 0).tolist()
        for done, row in enumerate(rows):
            self._progress("Filing the images", done, len(rows))
            file = images.file(row)
            try:
                name, original = self._readable(PurePosixPath(file).name, self._originals.fetch(row))
            except ImageError as error:
                (self._changed if isinstance(error, ChangedImageError) else self._missing).append(file)
                continue
            folder = SPLITS[images.split[row]] / self._folders[self._workspace.leaves[row]]
            self._filled[folder] += 1
            yield _unused(folder / _safe(name), self._taken), original
        if not self._filled:
            raise HcepError(
                f"'{self._workspace.name}' keeps only thumbnails, and its images are not where they were read from. "
                "Give their present place with `hcep labels --folders DIR --from SOURCE`."
            )

    def _readable(self, name: str, original: Original) -> tuple[str, Original]:
        if name.lower().endswith(_USUAL_SUFFIXES):
            return name, original
        if original.data.startswith(b"\xff\xd8"):
            return f"{name}.jpg", original
        return f"{name}.png", Original(encode_png(decode_image(original.data, self._workspace.preprocessing)), None)

    @property
    def empty_folders(self) -> list[PurePosixPath]:
        splits = sorted({folder.parent for folder in self._filled})
        return [split / name for split in splits for name in self._folders.values() if split / name not in self._filled]

    def report(self, n_linked: int) -> FolderReport:
        warnings = []
        if self._missing:
            warnings.append(f"{len(self._missing):,} images were not found: {name_some(self._missing, 3)}.")
        if self._changed:
            warnings.append(
                f"{len(self._changed):,} files have changed since they were labelled, and were left out: "
                f"{name_some(self._changed, 3)}. Build the workspace again to take them in."
            )
        if n_left := int(np.count_nonzero(self._workspace.leaves < 0)):
            warnings.append(f"{n_left:,} images are dropped or have no label, and were left out.")
        if empty := self.empty_folders:
            warnings.append(
                f"The folder {name_some(empty, 3)} is empty, and keeps the classes' indices the same in every split. "
                "Give torchvision's ImageFolder allow_empty=True."
            )
        return FolderReport(n_images=self._filled.total(), n_linked=n_linked, warnings=warnings)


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
    n_linked = 0
    try:
        for place, original in layout.files():
            path = partial_folder / place
            path.parent.mkdir(parents=True, exist_ok=True)
            if copy or original.path is None:
                path.write_bytes(original.data)
                continue
            try:
                path.symlink_to(original.path)
            except OSError as error:
                raise HcepError(f"Links cannot be made in '{folder}' ({error.strerror}). Use --copy.") from error
            n_linked += 1
        for place in layout.empty_folders:
            (partial_folder / place).mkdir()
        if target.exists():
            target.rmdir()
        partial_folder.rename(target)
    finally:
        shutil.rmtree(partial_folder, ignore_errors=True)
    return layout.report(n_linked)


def zip_class_folders(workspace: Workspace, file: Path, progress: Progress = silent) -> FolderReport:
    layout = _Layout(workspace, None, progress)
    with zipfile.ZipFile(file, "w") as archive:
        for place, original in layout.files():
            archive.writestr(str(place), original.data)
        for place in layout.empty_folders:
            archive.mkdir(str(place))
    return layout.report(0)
