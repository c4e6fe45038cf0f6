"""The arrays of an ``.npz``, or of an ``.npy`` and those beside it. Pickles are never loaded."""

import math
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from hcep_core.datasets.dataset import SPLITS, TRAIN
from hcep_core.datasets.listings import open_zip
from hcep_core.datasets.readers.tabular.formats import Opener
from hcep_core.datasets.reading import Allowed
from hcep_core.datasets.split_names import split_of, splits_mentioned
from hcep_core.files.headings import EMBEDDINGS, named
from hcep_core.runtime.errors import HcepError

_SAVE_UNCOMPRESSED = "Save it uncompressed, with np.savez, or save fewer rows."
_INDICES = ("idx", "idxs", "index", "indices", "indexes", "ind", "inds", "rows")
_MIN_MAPPED_BYTES = 1 << 26
_ZIP_HEADER = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of the name and the extra field that follow."""


class Array:
    """An array of which only the header is read until it is loaded."""

    def __init__(self, title: str, opened: Opener, path: Path, offset: int | None, member: str = "") -> None:
        """``offset`` is where the header lies in the file at ``path``, if it lies there uncompressed."""
        self.title = title
        self._opened = opened
        self.path, self.member = path, member
        with self._reading() as file:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read(file)
            self._start = None if offset is None else offset + file.tell()

    def load(self) -> np.ndarray:
        """A large uncompressed matrix is memory-mapped, which ``np.load`` cannot do inside an ``.npz``."""
        if self.dtype.hasobject:
            raise HcepError(
                f"{self.title} holds Python objects, which could run code and are never loaded. "
                "Save it as numbers or strings, with .astype(str)."
            )
        is_large = len(self.shape) == 2 and math.prod(self.shape) * self.dtype.itemsize >= _MIN_MAPPED_BYTES
        with self._reading() as file:
            if is_large and self._start is not None:
                return np.memmap(self.path, self.dtype, "r", self._start, self.shape, "F" if self._is_fortran else "C")
            return np.lib.format.read_array(file, allow_pickle=False)

    @property
    def is_matrix(self) -> bool:
        """Pooled features may keep axes of length 1, as in (n, 2048, 1, 1)."""
        return len(self.shape) > 1 and math.prod(self.shape[1:]) == max(self.shape[1:])

    def is_column(self, n_images: int) -> bool:
        return self.shape in ((n_images,), (n_images, 1)) and self.dtype.kind in "fiubUSM"

    @contextmanager
    def _reading(self) -> Iterator[IO[bytes]]:
        try:
            with self._opened() as file:
                yield file
        except MemoryError as error:
            raise HcepError(f"{self.title} does not fit in memory. {_SAVE_UNCOMPRESSED}") from error
        except Exception as error:  # NumPy, zipfile and zlib each have their own errors
            raise HcepError(f"{self.title} is damaged ({error}). Save the file again.") from error


Arrays = Mapping[str, Array]


class Stacked(Array):
    """The arrays of several splits, end to end. Where a split has none, its rows are blank."""

    def __init__(self, parts: Sequence[Array | None], sizes: Sequence[int]) -> None:
        self.parts, self.sizes = parts, sizes
        self._first = next(filter(None, parts))
        self.title, self.dtype, self.shape = self._first.title, self._first.dtype, (sum(sizes), *self._first.shape[1:])
        for part, size in zip(parts, sizes, strict=True):
            if part and part.shape != (size, *self.shape[1:]):
                raise HcepError(f"{part.title} has the shape {part.shape}, where {(size, *self.shape[1:])} would fit.")

    def load(self) -> np.ndarray:
        blank = "" if self.dtype.kind in "US" else np.nan if math.prod(self.shape[1:]) == 1 else -1
        pairs = zip(self.parts, self.sizes, strict=True)
        return np.concatenate(
            [part.load() if part else np.full((size, *self.shape[1:]), blank) for part, size in pairs]
        )


class Made(Array):
    """One that is in no file."""

    def __init__(self, values: np.ndarray) -> None:
        self.title, self.dtype, self.shape, self._values = "", values.dtype, values.shape, values

    def load(self) -> np.ndarray:
        return self._values


def stored_parts(array: Array) -> Iterator[tuple[Array, range]]:
    """The stored arrays that make it up, each with its rows."""
    start = 0
    stacked = array if isinstance(array, Stacked) else None
    for part, size in zip(stacked.parts, stacked.sizes, strict=True) if stacked else [(array, sum(array.shape[:1]))]:
        if part and not isinstance(part, Made):
            yield part, range(start, start + size)
        start += size


def split_indices(arrays: Arrays, n_images: int) -> dict[str, int]:
    """The split of each array of row numbers, such as ``test_idx``, with training first."""
    found = {}
    for key, array in arrays.items():
        split, rest = _without_split(key)
        if split is not None and rest in _INDICES and len(array.shape) == 1 and array.dtype.kind in "iu":
            found[key] = split
    are_rows = all(np.isin(arrays[key].load(), np.arange(n_images)).all() for key in found)
    return dict(sorted(found.items(), key=lambda item: item[1])) if are_rows else {}


def files_of(arrays: Arrays) -> set[Path]:
    return {part.path for array in arrays.values() for part, _ in stored_parts(array)}


def open_arrays(path: Path, allowed: Allowed) -> Arrays:
    """By name. Those of several splits, as ``X_train`` and ``X_test``, become ``x`` and ``split``."""
    files = files_by_split(path, allowed) if path.is_dir() or _goes_with_others(path) else {TRAIN: path}
    by_split = {split: _arrays_in(file, allowed) for split, file in files.items()}
    return _stacked(by_split, {}) if len(by_split) > 1 else by_split[TRAIN]


def _goes_with_others(path: Path) -> bool:
    """An ``.npy`` is seldom a whole set."""
    return path.suffix.lower() == ".npy" and _without_split(path.stem)[0] == TRAIN


def files_by_split(path: Path, allowed: Allowed) -> dict[int, Path]:
    """A training file and its namesakes, as ``test.npz`` or ``test/x.npy``. For a folder, those of its largest."""

    def meaning(file: Path) -> tuple[int | None, str]:
        split, rest = _without_split(file.stem)
        return split_of(file.parent.name) if split is None else split, rest + file.suffix

    if not path.is_dir() and meaning(path)[0] != TRAIN:
        return {}
    is_in_split = path.is_file() and _without_split(path.stem)[0] is None
    folder = path if path.is_dir() else path.absolute().parents[int(is_in_split)]
    folders = [folder, *(own for own in folder.glob("*/") if split_of(own.name) is not None)]
    files = [file for own in folders for file in sorted(own.glob("*.np[yz]")) if allowed is None or allowed(file)]
    files = [file for file in files if _without_split(file.stem)[1] not in (*_INDICES, "mask")]
    training = [file for file in (files if path.is_dir() else [path]) if meaning(file)[0] == TRAIN]
    training = training or [file for file in files if named([file.stem], EMBEDDINGS) and file.parent == folder]
    if not training:
        return {}
    first = max(training, key=lambda file: file.stat().st_size)
    found = {split: file for file in files for split, rest in [meaning(file)] if rest == meaning(first)[1]}
    return {split: file for split, file in found.items() if split is not None} | {TRAIN: first}


def _arrays_in(path: Path, allowed: Allowed) -> Arrays:
    if path.suffix.lower() == ".npy":
        return _npy_and_siblings(path, allowed)
    arrays, shared = _npz_members(path), {}
    parts: dict[int, dict[str, Array]] = defaultdict(dict)
    for key, array in arrays.items():
        split, rest = _without_split(key)
        if split is None or rest in ("", "is") or not array.shape or "mask" in rest or rest in parts.get(split, ()):
            shared[key] = array
        else:
            parts[split][rest] = array
    if parts and TRAIN not in parts:  # as in X and X_test
        plain = [key for key in shared if any(_without_split(key)[1] in part for part in parts.values())]
        parts[TRAIN] = {_without_split(key)[1]: shared.pop(key) for key in plain}
    has_matrices = len(parts) > 1 and all(any(len(own.shape) > 1 for own in part.values()) for part in parts.values())
    return _stacked(parts, shared) if has_matrices else arrays


def _words(name: str) -> list[str]:
    return re.split(r"[\W_]+", re.sub("(?<=[a-z])(?=[A-Z])|(?<=^[XYxy])(?=train|test|val)", "_", name).casefold())


def _without_split(name: str) -> tuple[int | None, str]:
    splits = {word: split for word in _words(name) if (split := split_of(word)) is not None}
    return next(iter(splits.values()), None), "_".join(word for word in _words(name) if word not in splits)


def _stacked(by_split: Mapping[int, Arrays], shared: Arrays) -> Arrays:
    splits = sorted(by_split)
    sizes = [max(by_split[split].values(), key=lambda array: math.prod(array.shape)).shape[0] for split in splits]
    arrays = {**shared, "split": Made(np.repeat([SPLITS[split] for split in splits], sizes))}
    for key in dict.fromkeys(key for split in splits for key in by_split[split]):
        parts = [by_split[split].get(key) for split in splits]
        is_by_row = any(part and part.shape[:1] == (size,) for part, size in zip(parts, sizes, strict=True))
        arrays[key] = Stacked(parts, sizes) if is_by_row else next(filter(None, parts))
    return arrays


def _npz_members(path: Path) -> Arrays:
    def opened(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # its file stays open until the member is closed
            return archive.open(name)

    arrays = {}
    with open_zip(path, _SAVE_UNCOMPRESSED) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                key = member.filename.removesuffix(".npy")
                offset = _content_offset(path, member) if member.compress_type == zipfile.ZIP_STORED else None
                arrays[key] = Array(
                    f"'{key}' in '{path.name}'", partial(opened, member.filename), path, offset, member.filename
                )
    return arrays


def _content_offset(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(max(member.header_offset, 0))
        name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size))
    return member.header_offset + _ZIP_HEADER.size + name_length + extra_length


def _npy_and_siblings(path: Path, allowed: Allowed) -> Arrays:
    """``train_features.npy`` goes with ``train_labels.npy``, and ``X.npy`` with ``y.npy``."""

    def array(file: Path) -> Array:
        return Array(f"'{file.name}'", lambda: file.open("rb"), file, 0)

    own = set(_words(path.stem))
    required = {*splits_mentioned(own), *filter(str.isdecimal, own)}
    arrays = {"embeddings": array(path)}
    siblings = [file for file in path.parent.glob("*.npy") if file != path and (allowed is None or allowed(file))]
    # Of two that give one key, the one that shares more words comes first.
    for file in sorted(siblings, key=lambda file: (-len(own.intersection(_words(file.stem))), file)):
        key = "_".join(word for word in _words(file.stem) if word not in own)
        if key and (required.issubset(_words(file.stem)) or key in ("classes", "class_names", "label_names")):
            with suppress(HcepError):
                arrays.setdefault(key, array(file))
    return arrays
