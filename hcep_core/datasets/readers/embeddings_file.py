"""Embeddings files: an ``.npz``, or an ``.npy`` and those beside it. Pickles are never loaded.

Arrays with one value for each image are read as a table's columns.
"""

import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.backbones.registry import as_preset
from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import distinct_names
from hcep_core.datasets.listings import legible, open_zip
from hcep_core.datasets.readers.tabular.assembling import ImageRows, rows_to_skip, to_dataset
from hcep_core.datasets.readers.tabular.formats import Opener, text_frame
from hcep_core.datasets.readers.tabular.roles import (
    are_distinct,
    are_numerals,
    assign_roles,
    column_called,
    join_split_flags,
    listed,
    one_to_one,
)
from hcep_core.datasets.reading import Allowed, Choices, Reading, ReadingError, Request, is_none
from hcep_core.datasets.split_names import splits_in_paths, splits_mentioned
from hcep_core.files.headings import FILE, column_key, named
from hcep_core.files.text import clean
from hcep_core.linalg.whitening import MAX_WIDTH
from hcep_core.runtime.errors import HcepError, name_some

_EMBEDDINGS = ("embeddings", "embedding", "features", "feats", "x", "emb", "embs", "vectors", "imageembeddings")
_LABELS = ("labels", "label", "y", "targets", "target")
_CLASS_NAMES = ("classnames", "labelnames", "targetnames", "classes", "names", "categories")
_SAVE_UNCOMPRESSED = "Save it uncompressed, with np.savez, or save fewer rows."
_MIN_MAPPED_BYTES = 1 << 26
_VALUES_AT_ONCE = 1 << 24
_ZIP_HEADER = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of the name and the extra field that follow."""


class _Array:
    """An array of which only the header is read until it is loaded."""

    def __init__(self, title: str, opened: Opener, path: Path, offset: int | None) -> None:
        """``offset`` is where the header lies in the file at ``path``, if it lies there uncompressed."""
        self.title = title
        self._opened = opened
        self._path = path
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
                return np.memmap(self._path, self.dtype, "r", self._start, self.shape, "F" if self._is_fortran else "C")
            return np.lib.format.read_array(file, allow_pickle=False)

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


Arrays = Mapping[str, _Array]


@dataclass(frozen=True)
class EmbeddingsFile:
    embeddings: np.ndarray
    files: list[str]
    backbone: str | None
    read: Callable[[int], bytes] | None
    """Reads the images that ``files`` names, if they are beside the file."""
    files_key: str | None
    others: Arrays
    """The arrays that gave none of the above."""

    def unusable_rows(self) -> dict[int, str]:
        """Those that are zero or not finite, and why."""
        reasons = {}
        size = _VALUES_AT_ONCE // self.embeddings.shape[1]
        for start in range(0, len(self.embeddings), size):
            part = self.embeddings[start : start + size]
            finite = np.isfinite(part).all(1)
            for row in np.flatnonzero(~finite | ~part.any(1)).tolist():
                fault = "is all zero" if finite[row] else "holds NaN or infinity"
                reasons[start + row] = f"its embedding {fault}"
        return reasons


def open_embeddings(path: Path, allowed: Allowed = lambda _: False, chosen_files: str | None = None) -> EmbeddingsFile:
    """The embeddings and their files, without labels. An ``.npy`` takes in the neighbours that are ``allowed``."""
    arrays = _npy_and_siblings(path, allowed) if path.suffix.lower() == ".npy" else _npz_members(path)
    key = _embeddings_key(path, arrays)
    embeddings = _load_embeddings(path, arrays[key])
    files_key = _files_key(path, arrays, len(embeddings), chosen_files)
    if files_key:
        files = _column(path, files_key, arrays[files_key], len(embeddings))
        read = partial(_read_image, path.resolve().parent, files)
    else:
        files = [f"{path.name}[{row}]" for row in range(len(embeddings))]
        read = None
    backbone = next(map(as_preset, _texts(arrays["backbone"].load())), None) if "backbone" in arrays else None
    others = {name: array for name, array in arrays.items() if name not in (key, files_key, "backbone")}
    return EmbeddingsFile(embeddings, files, backbone or None, read, files_key, others)


def read_embeddings(path: Path, request: Request) -> Dataset:
    choices = request.choices
    found = open_embeddings(path, request.allowed, choices.get("file"))
    n_images = len(found.embeddings)
    others = {key: array for key, array in found.others.items() if key not in ("concepts", "concept_names")}
    columns = _columns_in(path, others, n_images, choices.get("label"))
    unused = {key: array for key, array in others.items() if key not in columns}

    cells = join_split_flags(text_frame(columns, range(n_images)), choices)
    rows = ImageRows(f"'{path.name}'", found.files, cells, lambda row: f"Row {row} of '{path.name}'", are_arrays=True)
    reading = _assign_roles(rows, Reading(file=found.files_key), choices)
    if reading.file and not reading.split and choices.get("split") is None:
        splits = splits_in_paths(list(map(legible, found.files)))
        if len(set(splits) - {UNSPLIT}) > 1:
            rows = replace(rows, splits=splits)
            reading = replace(reading, splits_from="the folders")
    if reading.label and (class_names := _class_names(unused, set(cells[reading.label]))):
        key, names = class_names
        del unused[key]
        rows = replace(rows, class_names=names)
        reading = replace(reading, labels_from=f"named by '{key}'")

    dataset = to_dataset(rows, replace(reading, unused=list(unused)), choices)
    dataset = replace(dataset, read=found.read, embeddings=found.embeddings, backbone=found.backbone)
    if "concepts" in found.others and not reading.concepts:
        values, concept_names = _concepts_in(path, found.others, n_images)
        dataset = replace(dataset, concepts=values, concept_names=concept_names)
    if unused:
        dataset = dataset.warn(
            f"The array {name_some(unused)} is not used, as it is not one number or text for each of the "
            f"{n_images:,} images. If it holds Python objects, save it with .astype(str)."
        )
    if path.suffix.lower() == ".npy" and not dataset.is_labelled:
        dataset = dataset.warn(f"No labels were found for '{path.name}'. Save any beside it, as labels.npy.")
    return dataset.skip(rows_to_skip(rows, reading) | found.unusable_rows())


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
                arrays[key] = _Array(f"'{key}' in '{path.name}'", partial(opened, member.filename), path, offset)
    return arrays


def _content_offset(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(max(member.header_offset, 0))
        name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size))
    return member.header_offset + _ZIP_HEADER.size + name_length + extra_length


def _npy_and_siblings(path: Path, allowed: Allowed) -> Arrays:
    """``train_features.npy`` goes with ``train_labels.npy``, and ``X.npy`` with ``y.npy``."""

    def array(file: Path) -> _Array:
        return _Array(f"'{file.name}'", lambda: file.open("rb"), file, 0)

    def words(file: Path) -> list[str]:
        return re.split(r"[\W_]+", file.stem.casefold())

    own = set(words(path))
    required = {*splits_mentioned(own), *filter(str.isdecimal, own)}
    arrays = {"embeddings": array(path)}
    siblings = [file for file in path.parent.glob("*.npy") if file != path and (allowed is None or allowed(file))]
    # Of two that give one key, the one that shares more words comes first.
    for file in sorted(siblings, key=lambda file: (-len(own.intersection(words(file))), file)):
        key = "_".join(word for word in words(file) if word not in own)
        if key and required.issubset(words(file)):
            with suppress(HcepError):
                arrays.setdefault(key, array(file))
    return arrays


def _embeddings_key(path: Path, arrays: Arrays) -> str:
    """By its name, or as the only matrix of floats."""
    matrices = [key for key, array in arrays.items() if len(array.shape) == 2 and array.dtype.kind == "f"]
    keys = named(arrays, _EMBEDDINGS) or [key for key in matrices if key != "concepts" and len(matrices) == 1]
    if not keys:
        raise HcepError(
            f"'{path.name}' has no array named 'embeddings', but has {listed(arrays)}. "
            "Save it with np.savez(file, embeddings=...)."
        )
    return keys[0]


def _load_embeddings(path: Path, array: _Array) -> np.ndarray:
    if len(array.shape) == 2 and array.shape[1] > MAX_WIDTH:
        raise HcepError(
            f"'{path.name}' has {array.shape[1]:,} numbers an image, and the limit is {MAX_WIDTH:,}. Raw pixels and "
            "feature maps are not embeddings: give the images themselves, or a model's pooled output, one row an image."
        )
    if not array.dtype.hasobject and (len(array.shape) != 2 or array.dtype.kind not in "fiu" or 0 in array.shape):
        raise HcepError(f"{array.title} must be numbers, one row an image; it is {array.dtype} {array.shape}.")
    return array.load()


def _files_key(path: Path, arrays: Arrays, n_images: int, chosen: str | None) -> str | None:
    if not chosen:
        return next((key for key in named(arrays, FILE) if key == "files" or arrays[key].is_column(n_images)), None)
    if is_none(chosen):
        return None
    if key := column_called(arrays, chosen):
        return key
    raise ReadingError(f"'{path.name}' has no such array of files. Its arrays are {listed(arrays)}.")


def _read_image(folder: Path, files: list[str], row: int) -> bytes:
    place = (folder / legible(files[row]).replace("\x00", "")).resolve()
    if not place.is_relative_to(folder):
        raise ImageError("it lies outside the folder of the embeddings file")
    return read_image_file(place)


def _texts(array: np.ndarray) -> list[str]:
    texts = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str, copy=False)
    return texts.ravel().tolist()


def _columns_in(path: Path, arrays: Arrays, n_images: int, label: str | None) -> dict[str, list[str]]:
    """Labels or splits that do not fit are refused, and not passed over."""
    required = [*named(arrays, _LABELS if label is None else [column_key(label)])[:1], *named(arrays, ["split"])]
    name_lists = named(arrays, ["classnames", "targetnames"])
    columns = {}
    for key, array in arrays.items():
        if key in required or array.is_column(n_images):
            column = _column(path, key, array, n_images)
            if key in required or not (key in name_lists and are_distinct(column)):
                columns[key] = column
    return columns


def _column(path: Path, key: str, array: _Array, n_images: int) -> list[str]:
    """The array as text. One-hot rows count as their numbers."""
    values = array.load()
    if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.shape not in ((n_images,), (n_images, 1)):
        raise HcepError(f"'{path.name}' has {n_images} embeddings but '{key}' has the shape {array.shape}.")
    texts = _texts(values)
    return ["" if text == "nan" else text for text in texts] if values.dtype.kind == "f" else texts


def _assign_roles(rows: ImageRows, known: Reading, choices: Choices) -> Reading:
    """No array is guessed to be a concept. ``labels`` is the label, unless another array names its numbers."""
    settled = choices.copy()
    settled["concepts"] = choices.get("concepts") or []
    reading = assign_roles(rows.cells, known, settled, rows.source)
    if choices.get("label") is None and "labels" in reading.facts and reading.label:
        labels = rows.column("labels")
        if not (are_numerals(labels) and one_to_one(labels, rows.column(reading.label))):
            settled["label"] = "labels"
            return assign_roles(rows.cells, known, settled, rows.source)
    return reading


def _class_names(arrays: Arrays, labels: set[str]) -> tuple[str, dict[str, str]] | None:
    """The array that names labels which count from 0, or from 1, and the name of each number."""
    numbers = {label.removesuffix(".0") for label in labels} - {"", "nan", "-1"}
    for key in named(arrays, _CLASS_NAMES):
        if arrays[key].dtype.kind in "US":
            names = distinct_names(list(map(clean, _texts(arrays[key].load()))))
            for start in (0, 1):
                by_number = {str(number): name for number, name in enumerate(names, start)}
                if numbers <= by_number.keys():
                    return key, {"-1": ""} | by_number
    return None


def _concepts_in(path: Path, arrays: Arrays, n_images: int) -> tuple[np.ndarray, list[str]]:
    if "concept_names" not in arrays:
        raise HcepError(f"'{path.name}' has 'concepts' but no 'concept_names'. Add a name for each column.")
    values = arrays["concepts"].load()
    if values.dtype.kind in "fi" and not (values == 0).any():
        values = np.where(values == -1, 0, values)
    return check_concepts(values, _texts(arrays["concept_names"].load()), n_images)
