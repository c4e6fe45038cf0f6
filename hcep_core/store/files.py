"""The files that most parts are made of, JSON and named arrays, and the locks between processes."""

import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save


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
