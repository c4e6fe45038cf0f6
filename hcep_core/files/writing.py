"""Writing a file where the user asks for one: whole or not at all, and never over their own work."""

import hashlib
import io
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hcep_core.files.tables import Records, check_table_suffix, table_bytes
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home


@contextmanager
def writing_file(path: Path) -> Iterator[BinaryIO]:
    """Replace the file atomically, and record its checksum for ``is_as_written``."""
    with _temporary_beside(path) as (temporary, target):
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    with suppress(OSError):  # a file without a checksum is only harder to write over
        checksum = _checksum_path(target)
        checksum.parent.mkdir(parents=True, exist_ok=True)
        checksum.write_text(_checksum_of(target))


@contextmanager
def writing_folder(folder: str | Path) -> Iterator[Path]:
    """A hidden folder to fill, which then takes the place of one that is absent or empty."""
    target = Path(folder).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise HcepError(f"'{folder}' is there already, and nothing in it is ever overwritten. Give a new folder.")
    unfinished = target.with_name(f".{uuid.uuid4().hex}")
    try:
        unfinished.mkdir(parents=True)
        yield unfinished
        if target.exists():
            target.rmdir()
        unfinished.rename(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()


def write_file(path: Path, content: bytes) -> None:
    with writing_file(path) as file:
        file.write(content)


def write_table(path: Path, records: Records) -> None:
    """Write the format that the suffix names."""
    write_file(path, table_bytes(path.suffix, records))


def check_writable(path: Path) -> None:
    """Refuse, before any slow work, a path that ``write_file`` would refuse."""
    with _temporary_beside(path):
        pass


def check_table_path(path: Path) -> None:
    """Refuse, before any slow work, a path that ``write_table`` would refuse."""
    check_table_suffix(path.suffix, path.name)
    check_writable(path)


def check_not_another(path: Path, is_ours: Callable[[Path], bool], what: str) -> None:
    """Refuse to write over a file, unless it is empty or an earlier output. ``what`` follows "is not"."""
    target = path.expanduser()
    if target.is_file() and target.stat().st_size and not is_ours(target):
        raise HcepError(f"'{path}' exists, and is not {what}. Choose another name, or --replace it.")


def is_as_written(path: Path) -> bool:
    """Whether ``write_file`` wrote this file, and nobody has edited it since."""
    checksum = _checksum_path(path)
    return checksum.is_file() and checksum.read_text() == _checksum_of(path)


def _checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum_path(target: Path) -> Path:
    return home() / "cache" / "written" / hashlib.sha256(os.fsencode(os.path.realpath(target))).hexdigest()


@contextmanager
def _temporary_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """A hidden file to write first, and the file that ``path`` leads to. System errors become messages."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    temporary = target.parent / f".{uuid.uuid4().hex}"
    try:
        if not target.parent.is_dir():
            raise HcepError(f"'{path}' cannot be written, as there is no folder '{target.parent}'. Make it first.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise HcepError(f"'{path}' cannot be written, as it is a folder or is read-only. Choose another name.")
        temporary.touch()
        try:
            yield temporary, target
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise HcepError(f"'{path}' cannot be written ({error.strerror}). Choose another place.") from error
