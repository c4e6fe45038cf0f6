"""The files of a folder or an archive, behind one interface."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hcep_core.backbones.images import SUFFIXES, read_image_file
from hcep_core.datasets.dataset import SkippedFile
from hcep_core.datasets.reading import Allowed
from hcep_core.files.text import Decoder

_UNDECODED = re.compile("[\udc80-\udcff]")
_LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir"}


@dataclass(frozen=True)
class Listing:
    names: list[str]
    """Sorted relative paths, with forward slashes, in Unicode's composed form."""
    read: Callable[[str], bytes]
    skipped: list[SkippedFile]
    open: Callable[[str], IO[bytes]]
    """For a file that may be too large to read at once."""


def is_litter(part: str) -> bool:
    return part.startswith((".", "~$")) or part.casefold() in _LITTER or part == "Icon\r"


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name.strip())[1].lower() in SUFFIXES


def legible(name: str) -> str:
    """A path as text that can be stored, with forward slashes."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode().replace("\\", "/"))


def list_folder(folder: Path, allowed: Allowed = None, decoder: Decoder | None = None) -> Listing:
    """Links are followed, but not in circles, and only to where ``allowed`` agrees."""
    found: dict[str, str] = {}
    skipped = []

    def walk(place: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(place)
        if real in above:
            return
        try:
            entries = sorted(os.scandir(place), key=lambda entry: entry.name)
        except OSError as error:
            reason = f"the folder cannot be read ({error.strerror})"
            skipped.append(SkippedFile(file=legible(prefix) or ".", reason=reason))
            return
        for entry in entries:
            if is_litter(entry.name):
                continue
            name = prefix + entry.name
            if allowed and entry.is_symlink() and not allowed(Path(entry.path)):
                reason = "it links to a place that this server may not read"
                skipped.append(SkippedFile(file=legible(name), reason=reason))
            elif os.path.isdir(entry.path):
                walk(entry.path, f"{name}/", above | {real})
            else:
                found[name] = entry.path

    walk(str(folder), "", frozenset())
    # Python marks the bytes of a name that the system's own encoding does not cover.
    undecoded = [os.fsencode(name) for name in found if _UNDECODED.search(name)]
    decoded = (decoder or Decoder()).names(undecoded, folder.name)
    paths: dict[str, str] = {}
    for name, path in found.items():
        paths[unused_name(legible(decoded.get(os.fsencode(name), name)), paths)] = path
    return Listing(
        sorted(paths),
        lambda name: read_image_file(Path(paths[name])),
        skipped,
        lambda name: Path(paths[name]).open("rb"),
    )


def unused_name(name: str, taken: Collection[str]) -> str:
    stem, suffix = os.path.splitext(name)
    return name if name not in taken else f"{stem} ({len(taken)}){suffix}"
