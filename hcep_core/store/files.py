"""The two kinds of file that most of a workspace is made of, JSON and named arrays, and replacing a file whole."""

import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from safetensors.numpy import load, save


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of ``path`` only once it has been written without an error."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            yield file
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


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, separators=(",", ":")).encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # Python writes the bytes, so that a full disk is the OSError that it is everywhere else.
    path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def write_rows(file: IO[bytes], rows: Iterable[np.ndarray], count: int) -> None:
    """An .npy of so many rows, written one at a time, so that they need not fit in memory."""
    for number, row in enumerate(rows):
        if not number:
            layout = {"descr": np.lib.format.dtype_to_descr(row.dtype), "shape": (count, *row.shape)}
            np.lib.format.write_array_header_1_0(file, {"fortran_order": False, **layout})
        file.write(row.tobytes())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())
