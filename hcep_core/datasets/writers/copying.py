"""Copying a source into a folder, with its labels changed."""

import copy
import io
import posixpath
import shutil
import tarfile
from pathlib import Path
from typing import Any

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import (
    TAR_SUFFIXES,
    Listing,
    folder_of_tar,
    legible,
    list_file,
    list_folder,
)
from hcep_core.datasets.readers.arrays import files_of
from hcep_core.datasets.readers.embeddings_file import ArrayOrigin
from hcep_core.datasets.readers.folder import folder_around, is_part_of_folder
from hcep_core.datasets.readers.tabular.assembling import FileOrigin
from hcep_core.datasets.reading import Request
from hcep_core.datasets.writers.arrays import changed_arrays, unwritable
from hcep_core.datasets.writers.changes import Changes, Edits, Moved
from hcep_core.datasets.writers.files import changed_files
from hcep_core.runtime.errors import HcepError


def write_source(path: Path, dataset: Dataset, edits: Edits, request: Request, out: Path) -> list[str]:
    """``dataset`` is what was read from ``path``, and is used up.

    Returns warnings. A zip is unpacked, and a tar stays a tar. Images are copied, as some libraries refuse links.
    """
    origin = dataset.origin
    if isinstance(origin, ArrayOrigin):
        changed = changed_arrays(origin, edits)
        for file in files_of(origin.arrays):
            folder = out / file.parent.relative_to(path) if path.is_dir() else out
            _write(list_file(file), {file.name: changed[file]} if file in changed else {}, folder)
        return unwritable(origin, edits)
    if not isinstance(origin, FileOrigin) or not origin.documents:
        raise HcepError(f"Labels cannot be written in the format of '{path.name}'. Use --out or --folders.")
    changes, warnings = changed_files(origin, edits, request.decoder())
    path = folder_around(path) if is_part_of_folder(path) else path
    if path.is_dir():
        _write(list_folder(path, request.allowed, request.decoder()), changes, out)
    elif path.name.lower().endswith(TAR_SUFFIXES):
        _write_tar(list_file(path), legible(path.name), "", changes, out / path.name)
    else:
        _write(origin.documents.listing, changes, out)
    return warnings


def _write(listing: Listing, changes: Changes, out: Path) -> None:
    left = dict(changes)
    for name in listing.names:
        change = left.pop(name, Moved(name))
        if change is None:
            continue
        target = out / (change.to if isinstance(change, Moved) else name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(change, bytes):
            target.write_bytes(change)
        elif name.lower().endswith(TAR_SUFFIXES):
            prefix = f"{folder_of_tar(name)}/"
            _write_tar(
                listing, name, prefix, {own: left.pop(own) for own in list(left) if own.startswith(prefix)}, target
            )
        else:
            with listing.open(name) as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
    for name, change in left.items():
        if isinstance(change, bytes):
            (out / name).write_bytes(change)


def _write_tar(listing: Listing, name: str, prefix: str, changes: Changes, target: Path) -> None:
    """In the same order. A new file follows the first member of its name, as WebDataset needs."""
    with listing.open(name) as source, target.open("wb") as file:
        if not changes:
            return shutil.copyfileobj(source, file)
        with tarfile.open(fileobj=source) as old, tarfile.open(target.name, _mode(name), file) as new:
            members = {prefix + posixpath.normpath(legible(member.name)).lstrip("/"): member for member in old}
            added = {posixpath.splitext(own)[0]: own for own in changes if own not in members}
            for own, member in members.items():
                for written in filter(None, [own, added.pop(posixpath.splitext(own)[0], None)]):
                    change, info = changes.get(written, Moved(own)), copy.copy(member)
                    final = change.to if isinstance(change, Moved) else written
                    if final != own:
                        if not final.startswith(prefix):
                            raise HcepError(f"'{own}' cannot move out of its tar. Use --folders for class folders.")
                        info.name, info.pax_headers = final.removeprefix(prefix), {}
                    if isinstance(change, bytes):
                        info.size = len(change)
                        new.addfile(info, io.BytesIO(change))
                    elif change:
                        new.addfile(info, old.extractfile(member) if member.isfile() else None)


def _mode(name: str) -> Any:
    return next((f"w:{kind}" for kind in ("gz", "bz2", "xz") if name.lower().endswith(kind)), "w")
