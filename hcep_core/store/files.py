"""The files that most parts are made of, JSON and named arrays, and the locks between processes."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from safetensors.numpy import load, save

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.store.manifest import own_folder


# MERGED The two kinds of file that most parts are made of: JSON, and named arrays.
def write_json(path: Path, value: Any) -> None:
    """Replace a file whole, or not at all."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8") as file:
            json.dump(value, file, separators=(",", ":"))
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses for the moment in which another process is reading the target."""
    for wait in (0.01, 0.03, 0.1, 0.3):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(wait)
    source.replace(target)


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # Python writes the bytes, so that a full disk is the OSError that it is everywhere else.
    path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())


# MERGED Locks between processes.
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
