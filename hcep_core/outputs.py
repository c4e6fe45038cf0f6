"""Writing a file where the user asks for one: whole, or not at all."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hcep_core.errors import HcepError
from hcep_core.locations import home


@contextmanager
def _file_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """A hidden file to write first, and the file that ``path`` leads to. The system's refusals become messages."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    partial = target.parent / f".{uuid.uuid4().hex}"
    try:
        if not target.parent.is_dir():
            raise HcepError(f"'{path}' cannot be written, as there is no folder '{target.parent}'. Make it first.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise HcepError(f"'{path}' cannot be written, as it is a folder or is read-only. Choose another name.")
        partial.touch()
        try:
            yield partial, target
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise HcepError(f"'{path}' cannot be written ({error.strerror}). Choose another place.") from error


def check_writable(path: Path) -> None:
    """Refuse, before any slow work, a path that ``write_file`` would refuse."""
    with _file_beside(path):
        pass


def write_file(path: Path, content: bytes) -> None:
    with _file_beside(path) as (partial, target):
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    with suppress(OSError):  # without its receipt, the file is only safer
        receipt = _receipt(target)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(hashlib.sha256(content).hexdigest())


def _receipt(target: Path) -> Path:
    return home() / "cache" / "written" / hashlib.sha256(os.fsencode(os.path.realpath(target))).hexdigest()


def is_as_written(path: Path) -> bool:
    """Whether ``write_file`` wrote this file, and nobody has edited it since."""
    receipt = _receipt(path)
    return receipt.is_file() and receipt.read_text() == hashlib.sha256(path.read_bytes()).hexdigest()


def check_not_another(path: Path, is_ours: Callable[[Path], bool], what: str) -> None:
    """An earlier output may be written over, and so may an empty file. ``what`` follows "is not"."""
    target = path.expanduser()
    if target.is_file() and target.stat().st_size and not is_ours(target):
        raise HcepError(f"'{path}' exists, and is not {what}. Choose another name, or --replace it.")
