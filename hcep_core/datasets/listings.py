"""The files of a folder, a zip or a tar, behind one interface.

An archive's members are read in place, and never written out under their own names.
"""

import io
import os
import re
import shutil
import tarfile
import tempfile
import threading
import unicodedata
import weakref
import zipfile
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TypeVar

from hcep_core.backbones.images import SUFFIXES, ImageError, check_size, read_image_file
from hcep_core.datasets.dataset import SkippedFile
from hcep_core.datasets.reading import Allowed
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_BYTES = 200 * 1024**3
MAX_FILES = 2_000_000
_MAX_EXPANSION = 200
_ALWAYS_FINE = 1024**3
"""An archive may unpack to this many bytes, however small it is."""
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_UNPACK = "Unpack it and give the folder."
_UNDECODED = re.compile("[\udc80-\udcff]")
"""How Python marks the bytes of a name that the system's own encoding does not cover."""
_SYSTEM = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir"}

Member = TypeVar("Member")


@dataclass(frozen=True)
class Listing:
    names: list[str]
    """Sorted relative paths, with forward slashes, in Unicode's composed form."""
    read: Callable[[str], bytes]
    skipped: list[SkippedFile]
    open: Callable[[str], IO[bytes]]
    """For a file that may be too large to read at once."""


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name.strip())[1].lower() in SUFFIXES


def legible(name: str) -> str:
    """A path as text that can be stored, with forward slashes."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode().replace("\\", "/"))


def _is_system_file(name: str) -> bool:
    return name.startswith((".", "~$")) or name.casefold() in _SYSTEM or name == "Icon\r"


def _unused_name(name: str, taken: Collection[str]) -> str:
    stem, suffix = os.path.splitext(name)
    return name if name not in taken else f"{stem} ({len(taken)}){suffix}"


def list_file(path: Path) -> Listing:
    return Listing([legible(path.name)], lambda name: read_image_file(path), [], lambda name: path.open("rb"))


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
            if _is_system_file(entry.name):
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
    decoded = (decoder or Decoder()).names(map(os.fsencode, filter(_UNDECODED.search, found)), folder.name)
    paths: dict[str, str] = {}
    for name, path in found.items():
        paths[_unused_name(legible(decoded.get(os.fsencode(name), name)), paths)] = path
    return Listing(
        sorted(paths),
        lambda name: read_image_file(Path(paths[name])),
        skipped,
        lambda name: Path(paths[name]).open("rb"),
    )


def list_source(path: Path, allowed: Allowed, decoder: Decoder) -> Listing:
    """A folder or an archive. In a folder that has no images but in tars, each tar counts as a folder."""
    if not path.is_dir():
        return _list_zip(path, decoder) if path.suffix.lower() == ".zip" else _list_tar(path, decoder)
    outer = list_folder(path, allowed, decoder)
    tars = [name for name in outer.names if name.lower().endswith(TAR_SUFFIXES)]
    if not tars or any(map(has_image_suffix, outer.names)):
        return outer
    places = {name: (outer, name) for name in sorted({*outer.names} - {*tars})}
    skipped = list(outer.skipped)
    for tar in tars:
        inner = _list_tar(path / tar, decoder)
        places |= {f"{folder_of_tar(tar)}/{name}": (inner, name) for name in inner.names}
        skipped += inner.skipped
    return Listing(
        sorted(places),
        lambda name: places[name][0].read(places[name][1]),
        skipped,
        lambda name: places[name][0].open(places[name][1]),
    )


def folder_of_tar(name: str) -> str:
    return re.sub(r"(?i)\.(tar(\.\w+)?|t\w+)$", "", name)


def open_zip(path: Path, remedy: str = _UNPACK) -> zipfile.ZipFile:
    """Open a zip, unless it is damaged or past the limits. The ``remedy`` is for the latter."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, EOFError) as error:
        raise HcepError(f"'{path.name}' is not a readable zip file ({error}). Make or copy it again.") from error
    _check_limits(path, len(archive.infolist()), sum(member.file_size for member in archive.infolist()), remedy)
    return archive


def _check_limits(path: Path, n_files: int, size: int, remedy: str) -> None:
    if n_files > MAX_FILES:
        raise HcepError(f"'{path.name}' holds over {MAX_FILES:,} files. {remedy}")
    if size > min(MAX_BYTES, max(_ALWAYS_FINE, _MAX_EXPANSION * path.stat().st_size)):
        raise HcepError(
            f"'{path.name}' unpacks to {size / 1024**3:.1f} GB or more. The limit is {MAX_BYTES // 1024**3} GB, and "
            f"{_MAX_EXPANSION} times the file's own size. {remedy}"
        )


def _list_zip(path: Path, decoder: Decoder) -> Listing:
    archive = open_zip(path)
    # zipfile reads a name without the UTF-8 flag as code page 437, whatever it is. Another field may correct it.
    raw = {
        member: member.filename.encode("cp437")
        for member in archive.infolist()
        if not member.flag_bits & _UTF8_FLAG and member.filename == member.orig_filename
    }
    decoded = decoder.names(raw.values(), path.name)
    names = {member: decoded[raw[member]] if member in raw else member.filename for member in archive.infolist()}
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in names):
        raise HcepError(f"'{path.name}' is protected by a password. Make a zip without one.")
    return _list_members(names, archive.open, lambda member: member.file_size, "zip")


def _list_tar(path: Path, decoder: Decoder) -> Listing:
    """Links are listed as skipped."""
    try:
        with tarfile.open(path) as archive:
            is_plain = isinstance(archive.fileobj, io.BufferedReader)
            copy = None if is_plain else _scratch_file()
            starts, links = _index_tar(path, archive, copy)
    except Exception as error:  # tarfile and each decompressor have their own errors
        if isinstance(error, HcepError) or (isinstance(error, OSError) and error.errno):
            raise
        cause = str(error).partition(":")[0]
        raise HcepError(f"'{path.name}' is not a readable tar file ({cause}). Make or copy it again.") from error
    decoded = decoder.names((os.fsencode(member.name) for member in starts), path.name)
    names = {member: decoded[os.fsencode(member.name)] for member in starts}
    lock = threading.Lock()

    def opened(member: tarfile.TarInfo) -> IO[bytes]:
        with lock, nullcontext(copy) if copy else path.open("rb") as store:  # a folder may hold thousands of shards
            store.seek(starts[member])
            return io.BytesIO(store.read(member.size))

    if copy:
        weakref.finalize(opened, copy.close)
    listing = _list_members(names, opened, lambda member: member.size, "tar")
    return replace(listing, skipped=[*listing.skipped, *links])


def _scratch_file() -> IO[bytes]:
    """A compressed tar can only be read from its start, so it is copied. The system's temporary folder may be small."""
    (home() / "cache").mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=home() / "cache")


def _index_tar(
    path: Path, archive: tarfile.TarFile, copy: IO[bytes] | None
) -> tuple[dict[tarfile.TarInfo, int], list[SkippedFile]]:
    """Where each file's content starts, in the ``copy`` if there is one, and the links."""
    starts = {}
    links = []
    size = 0
    for count, member in enumerate(archive, 1):
        size += member.size
        _check_limits(path, count, size, _UNPACK)
        if member.issym() or member.islnk():
            links.append(SkippedFile(file=legible(member.name), reason="it is a link; unpack the tar to follow it"))
        elif member.isfile() and (content := archive.extractfile(member)):
            starts[member] = member.offset_data if copy is None else copy.tell()
            if copy is not None:
                shutil.copyfileobj(content, copy)
    return starts, links


def _list_members(
    names: Mapping[Member, str], opened: Callable[[Member], IO[bytes]], size_of: Callable[[Member], int], kind: str
) -> Listing:
    """An archive's files by their tidied paths. They are read one at a time, within the limit on an image's size."""
    members: dict[str, Member] = {}
    skipped = []
    for member, written in names.items():
        name = legible(written)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts:
            skipped.append(SkippedFile(file=name, reason=f"its path leads outside the {kind}"))
        elif parts and not name.endswith("/") and not any(map(_is_system_file, parts)):
            members[_unused_name("/".join(parts), members)] = member
    lock = threading.Lock()

    def read(name: str) -> bytes:
        size = size_of(members[name])
        check_size(size)
        try:
            with lock, opened(members[name]) as file:
                return file.read(size + 1)
        except Exception as error:  # the archives and each decompressor have their own errors
            raise ImageError(f"the {kind} is damaged here ({error})") from error

    return Listing(sorted(members), read, skipped, lambda name: opened(members[name]))
