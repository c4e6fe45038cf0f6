"""Exporting the labels as they stand: as a table, or as the images in a folder for each split and class."""

import re
from collections import Counter
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypedDict

import numpy as np

from hcep_core.backbones.images import ImageError, decode_image, encode_png
from hcep_core.datasets.dataset import SPLITS
from hcep_core.datasets.readers.class_folders import LEVEL_MARK
from hcep_core.files.tables import MAX_SHEET_ROWS, table_bytes
from hcep_core.files.text import safe_name
from hcep_core.files.writing import writing_folder, zipped
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.transactions import scratch_folder
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.sources import ChangedImageError, Original, Originals

_LONGEST_PATH_IN_NAME = 120
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)(?![^-._ 0-9])"
)
"""Hugging Face takes a folder with such a word, in lower case, for a split."""
_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
"""torchvision ignores any other."""


class FolderReport(TypedDict):
    n_images: int
    n_linked: int
    warnings: list[str]


def table_formats(workspace: Workspace) -> dict[str, str]:
    """The name and suffix of each format that can hold the workspace's table."""
    excel = {"Excel": ".xlsx"} if len(workspace.images) <= MAX_SHEET_ROWS else {}
    return {"CSV": ".csv", **excel, "Parquet": ".parquet"}


def label_table(workspace: str, suffix: str, granularity: int | None = None) -> bytes:
    """The file that ``hcep labels --out`` writes."""
    from hcep_core.tasks.discover.labels import as_rows, label_images  # imported late, as it loads PyTorch

    return table_bytes(suffix, as_rows(label_images(workspace, granularity=granularity)))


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
    with writing_folder(folder) as unfinished:
        return _write_class_folders(read_workspace(workspace), unfinished, copy, source, progress)


def zip_class_folders(workspace: Workspace, progress: Progress = silent) -> tuple[bytes, FolderReport]:
    """The same folders as a zip."""
    with scratch_folder() as folder:
        report = _write_class_folders(workspace, folder, True, None, progress)
        return zipped(folder), report


def _write_class_folders(
    workspace: Workspace, root: Path, copy: bool, moved_to: str | Path | None, progress: Progress
) -> FolderReport:
    """Every split gets a folder for every class, so that all number the classes alike."""
    images = workspace.require_images()
    if not images.is_labelled:
        raise HcepError(f"'{workspace.name}' has no labels, so there are no class folders to make.")
    originals = Originals(workspace, progress, moved_to)
    taken: set[str] = set()
    names = {leaf: _unused(_folder_name(workspace.tree, leaf), taken) for leaf in workspace.tree.leaves.tolist()}
    rows = np.flatnonzero(workspace.leaves >= 0).tolist()

    sizes: Counter[PurePosixPath] = Counter()
    missing: list[str] = []
    changed: list[str] = []
    for done, row in enumerate(rows):
        progress("Filing the images", done, len(rows))
        file = images.file(row)
        try:
            name, original = _in_usual_format(workspace, PurePosixPath(file).name, originals.fetch(row))
        except ImageError as error:
            (changed if isinstance(error, ChangedImageError) else missing).append(file)
            continue
        folder = SPLITS[images.split[row]] / names[workspace.leaves[row]]
        sizes[folder] += 1
        _write_image(root / _unused(folder / safe_name(name), taken), original, copy)
    if not sizes:
        raise HcepError(
            f"'{workspace.name}' keeps only thumbnails, and its images are not where they were read from. "
            "Give their present place with `hcep labels --folders DIR --from SOURCE`."
        )

    splits = sorted({folder.parent for folder in sizes})
    empty = [split / name for split in splits for name in names.values() if split / name not in sizes]
    for folder in empty:
        (root / folder).mkdir()
    warnings = _warnings(missing, changed, len(images) - len(rows), empty)
    n_linked = sum(path.is_symlink() for path in root.glob("*/*/*"))
    return FolderReport(n_images=sizes.total(), n_linked=n_linked, warnings=warnings)


def _write_image(path: Path, original: Original, copy: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if copy or original.path is None:
        path.write_bytes(original.data)
        return
    try:
        path.symlink_to(original.path)
    except OSError as error:
        raise HcepError(f"Links cannot be made in that folder ({error.strerror}). Use --copy.") from error


def _warnings(missing: list[str], changed: list[str], n_unlabelled: int, empty: list[PurePosixPath]) -> list[str]:
    warnings = []
    if missing:
        warnings.append(f"{len(missing):,} images were not found: {name_some(missing, 3)}.")
    if changed:
        warnings.append(
            f"{len(changed):,} files have changed since they were labelled, and were left out: "
            f"{name_some(changed, 3)}. Build the workspace again to take them in."
        )
    if n_unlabelled:
        warnings.append(f"Images that are dropped or have no label were left out: {n_unlabelled:,}.")
    if empty:
        warnings.append(
            f"Empty folders keep the classes' indices the same in every split: {name_some(empty, 3)}. "
            "Give torchvision's ImageFolder allow_empty=True."
        )
    return warnings


def _in_usual_format(workspace: Workspace, name: str, original: Original) -> tuple[str, Original]:
    """A name and content that torchvision reads. A file that is no JPEG is converted to PNG."""
    if name.lower().endswith(_USUAL_SUFFIXES):
        return name, original
    if original.data.startswith(b"\xff\xd8"):
        return f"{name}.jpg", original
    return f"{name}.png", Original(encode_png(decode_image(original.data, workspace.preprocessing)), None)


def _folder_name(tree: Hierarchy, leaf: int) -> PurePosixPath:
    """A class's whole path in one name, as readers of class folders look one level deep. A long one loses its top."""
    names = [tree.names[node] for node in tree.path(leaf)]
    while len(names) > 1 and len(LEVEL_MARK.join(names).encode()) > _LONGEST_PATH_IN_NAME:
        names.pop(0)
    return PurePosixPath(_SPLIT_WORD.sub(lambda word: word[0].capitalize(), safe_name(LEVEL_MARK.join(names))))


def _unused(place: PurePosixPath, taken: set[str]) -> PurePosixPath:
    """The path, numbered if it is ``taken`` in any case of letters. It is taken afterwards."""
    options = (place.with_stem(f"{place.stem} ({number})") if number > 1 else place for number in count(1))
    free = next(option for option in options if str(option).casefold() not in taken)
    taken.add(str(free).casefold())
    return free
