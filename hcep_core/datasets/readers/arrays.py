"""The arrays of an ``.npz``, or of an ``.npy`` and those beside it. Pickles are never loaded."""

import math
import re
import struct
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hcep_core.datasets.listings import open_zip
from hcep_core.datasets.reading import Allowed
from hcep_core.datasets.split_names import splits_mentioned
from hcep_core.runtime.errors import HcepError

EMBEDDINGS = ("embeddings", "embedding", "features", "feats", "x", "emb", "embs", "vectors", "imageembeddings")
_UNCOMPRESSED = "Save it uncompressed, with np.savez, or save fewer rows."
_SMALLEST_MAPPED = 1 << 26
_ZIP_HEADER = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of the name and the extra field that follow."""


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype


@dataclass(frozen=True)
class StoredArray:
    """Known by its header until it is loaded."""

    title: str
    shape: tuple[int, ...]
    dtype: np.dtype
    _load: Callable[[], np.ndarray]

    def load(self) -> np.ndarray:
        """A large uncompressed one is mapped from the disk."""
        if self.dtype.hasobject:
            raise HcepError(
                f"{self.title} holds Python objects, which could run code and are never loaded. "
                "Save it as numbers or strings, with .astype(str)."
            )
        try:
            return self._load()
        except MemoryError as error:
            raise HcepError(f"{self.title} does not fit in memory. {_UNCOMPRESSED}") from error
        except Exception as error:  # NumPy, zipfile and zlib each have their own errors
            raise _damaged(self.title, error) from error


def _damaged(title: str, error: Exception) -> HcepError:
    return HcepError(f"{title} is damaged ({error}). Save the file again.")


def _stored(title: str, opened: Callable[[], IO[bytes]], path: Path, offset: int | None) -> StoredArray:
    """``offset`` is where the array's header lies in the file, if it lies there uncompressed."""
    try:
        with opened() as file:
            is_first = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
            header = _Header(*read(file))
            start = file.tell()
    except Exception as error:  # NumPy, zipfile and zlib each have their own errors
        raise _damaged(title, error) from error

    def load() -> np.ndarray:
        is_large = len(header.shape) == 2 and math.prod(header.shape) * header.dtype.itemsize >= _SMALLEST_MAPPED
        if offset is not None and is_large:
            return np.memmap(path, header.dtype, "r", offset + start, header.shape, "F" if header.is_fortran else "C")
        with opened() as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    return StoredArray(title, header.shape, header.dtype, load)


def arrays_in(path: Path, allowed: Allowed = None) -> dict[str, StoredArray]:
    return _npy_and_siblings(path, allowed) if path.suffix.lower() == ".npy" else _members(path)


def _members(path: Path) -> dict[str, StoredArray]:
    def opened(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # its file stays open until the member is closed
            return archive.open(name)

    arrays = {}
    with open_zip(path, _UNCOMPRESSED) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                key = member.filename.removesuffix(".npy")
                offset = _content_offset(path, member) if member.compress_type == zipfile.ZIP_STORED else None
                arrays[key] = _stored(f"'{key}' in '{path.name}'", partial(opened, member.filename), path, offset)
    return arrays


def _content_offset(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(max(member.header_offset, 0))
        name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size))
    return member.header_offset + _ZIP_HEADER.size + name_length + extra_length


def _npy_and_siblings(path: Path, allowed: Allowed) -> dict[str, StoredArray]:
    """``train_features.npy`` goes with ``train_labels.npy``, and ``X.npy`` with ``y.npy``."""

    def stored(file: Path) -> StoredArray:
        return _stored(f"'{file.name}'", lambda: file.open("rb"), file, 0)

    own = _words(path)
    splits = splits_mentioned(own).keys()
    numbers = set(filter(str.isdecimal, own))
    arrays = {"embeddings": stored(path)}
    beside = [file for file in sorted(path.parent.glob("*.npy")) if file != path and (allowed is None or allowed(file))]
    # Of two that give one key, the one that shares more words comes first.
    for file in sorted(beside, key=lambda file: -len(set(_words(file)) & set(own))):
        words = _words(file)
        key = "_".join(word for word in words if word not in own)
        if key and splits <= set(words) and numbers <= set(words):
            with suppress(HcepError):
                arrays.setdefault(key, stored(file))
    return arrays


def _words(path: Path) -> list[str]:
    return re.split(r"[\W_]+", path.stem.casefold())
