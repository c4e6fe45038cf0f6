"""Locks between processes."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from hcep_core.errors import HcepError
from hcep_core.locations import home
from hcep_core.store.manifest import own_folder


def _lock(name: str) -> FileLock:
    folder = home() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock")


def writing() -> FileLock:
    """Held for the moment that it takes to change which workspaces and parts exist."""
    return _lock(".store")


def editing(name: str) -> FileLock:
    """Held from reading a workspace's log of labels to writing it back."""
    return _lock(f".labels-{own_folder(name).name}")


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Held for the whole of a long job. The system releases it if the process dies."""
    lock = _lock(own_folder(name).name)
    try:
        lock.acquire(timeout=0.3)
    except Timeout as error:
        raise HcepError(f"Another job is working on '{name}'. Wait for it to finish, or cancel it.") from error
    try:
        yield
    finally:
        lock.release()
