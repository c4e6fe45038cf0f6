"""The files of a folder or a zip, behind one interface. A zip is read in place and never unpacked."""

import os
import threading
import unicodedata
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from hcep_core.backbones.images import SUFFIXES, ImageError, check_size, read_image_file
from hcep_core.datasets.dataset import SkippedFile
from hcep_core.errors import HcepError

MAX_ZIP_BYTES = 200 * 1024**3
MAX_ZIP_FILES = 2_000_000
_MAX_EXPANSION = 200
_ALWAYS_FINE = 1024**3
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir"}

Allowed = Callable[[Path], bool] | None
"""Says whether a path may be read. None allows all."""


@dataclass(frozen=True)
class Listing:
    names: list[str]
    """Sorted relative paths, with forward slashes, in Unicode's composed form."""
    read: Callable[[str], bytes]
    skipped: list[SkippedFile]


def is_litter(part: str) -> bool:
    return part.startswith((".", "~$")) or part.casefold() in _LITTER or part == "Icon\r"


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name.strip())[1].lower() in SUFFIXES


def legible(name: str) -> str:
    """A file's name as text, even where its bytes are not UTF-8."""
    try:
        name.encode()
    except UnicodeEncodeError:
        name = os.fsencode(name).decode("cp1252", "replace")
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def list_folder(folder: Path, allowed: Allowed = None) -> Listing:
    """Links are followed, but not in circles, and only to where ``allowed`` agrees."""
    paths: dict[str, str] = {}
    skipped = []

    def walk(place: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(place)
        if real in above:
            return
        try:
            entries = sorted(os.scandir(place), key=lambda entry: entry.name)
        except OSError as error:
            skipped.append(SkippedFile(file=prefix or ".", reason=f"the folder cannot be read ({error.strerror})"))
            return
        for entry in entries:
            if is_litter(entry.name):
                continue
            name = prefix + legible(entry.name)
            if allowed and entry.is_symlink() and not allowed(Path(entry.path)):
                skipped.append(SkippedFile(file=name, reason="it links to a place that this server may not read"))
            elif os.path.isdir(entry.path):
                walk(entry.path, f"{name}/", above | {real})
            else:
                paths[_unused(name, paths)] = entry.path

    walk(str(folder), "", frozenset())
    return Listing(sorted(paths), lambda name: read_image_file(Path(paths[name])), skipped)


def _unused(name: str, taken: Collection[str]) -> str:
    stem, suffix = os.path.splitext(name)
    return name if name not in taken else f"{stem} ({len(taken)}){suffix}"


def open_zip(path: Path, remedy: str = "Unpack it and give the folder.") -> zipfile.ZipFile:
    """Open a zip, unless it is damaged or past the limits. The ``remedy`` is for the latter."""
    source = path.name
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, EOFError) as error:
        raise HcepError(f"'{source}' is not a readable zip file ({error}). Make or copy it again.") from error
    size = sum(member.file_size for member in archive.infolist())
    if len(archive.infolist()) > MAX_ZIP_FILES:
        raise HcepError(f"'{source}' holds over {MAX_ZIP_FILES:,} files. {remedy}")
    plausible = max(_ALWAYS_FINE, _MAX_EXPANSION * path.stat().st_size)
    if size > min(MAX_ZIP_BYTES, plausible):
        raise HcepError(
            f"'{source}' unpacks to {size / 1024**3:.1f} GB. The limit is {MAX_ZIP_BYTES // 1024**3} GB, and "
            f"{_MAX_EXPANSION} times the file's own size. {remedy}"
        )
    return archive


def _member_name(member: zipfile.ZipInfo) -> str:
    """Without its UTF-8 flag a name is read as code page 437, though it is often UTF-8, or another code page."""
    if member.flag_bits & _UTF8_FLAG or member.filename != member.orig_filename or member.filename.isascii():
        return member.filename
    raw = member.filename.encode("cp437")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        readings = [raw.decode(page, "replace") for page in ("cp437", "cp1252", "cp850")]
        return max(readings, key=_count_accented)


def _count_accented(text: str) -> int:
    return len([letter for letter in text if letter.isalpha() and "\xc0" <= letter <= "\u017f"])


def list_zip(path: Path) -> Listing:
    archive = open_zip(path)
    lock = threading.Lock()
    members: dict[str, zipfile.ZipInfo] = {}
    skipped = []
    for member in archive.infolist():
        name = legible(_member_name(member))
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts:
            skipped.append(SkippedFile(file=name, reason="its path leads outside the zip"))
        elif parts and not name.endswith("/") and not any(map(is_litter, parts)):
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise HcepError(f"'{path.name}' is protected by a password. Make a zip without one.")
            members[_unused("/".join(parts), members)] = member

    def read(name: str) -> bytes:
        check_size(members[name].file_size)
        try:
            with lock, archive.open(members[name]) as file:
                return file.read(members[name].file_size + 1)
        except Exception as error:  # zipfile and each decompressor have their own errors
            raise ImageError(f"the zip is damaged here ({error})") from error

    return Listing(sorted(members), read, skipped)
