"""Embeddings files: an ``.npz`` of arrays, never of pickles."""

import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.backbones.registry import as_preset
from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import Allowed, legible, open_zip
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.columns import PREDICTION
from hcep_core.errors import HcepError, name_some
from hcep_core.spans import MAX_WIDTH
from hcep_core.tables import clean, loose

_KEYS = ("embeddings", "labels", "split", "files", "concepts", "concept_names", "backbone")
_LIKE_LABELS = ("label", "labels", "class", "classes", "category", "categories", "target", "targets", "y")
_MISSING = ("nan", "None", "<NA>")
"""What NumPy and pandas make of an empty cell when they turn it into text."""
_CELLS_AT_ONCE = 1 << 24
_UNCOMPRESSED = "Save it uncompressed, with np.savez, or save fewer rows."
_SMALLEST_MAPPED = 1 << 26
_ZIP_HEADER = struct.Struct("<26xHH")
"""The fixed part of a member's header, which ends with the lengths of the name and the extra field that follow."""


@dataclass(frozen=True)
class EmbeddingsFile:
    embeddings: np.ndarray
    files: list[str]
    backbone: str | None
    read: Callable[[int], bytes] | None
    """Reads the images that ``files`` names, if they are beside the file."""
    arrays: dict[str, np.ndarray]

    def unusable_rows(self) -> dict[int, str]:
        reasons = {}
        size = _CELLS_AT_ONCE // self.embeddings.shape[1]
        for start in range(0, len(self.embeddings), size):
            part = self.embeddings[start : start + size]
            finite = np.isfinite(part).all(1)
            for row in np.flatnonzero(~finite | ~part.any(1)).tolist():
                fault = "is all zero" if finite[row] else "holds NaN or infinity"
                reasons[start + row] = f"its embedding {fault}"
        return reasons


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An array's shape, whether it is in Fortran's order, and its type."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _check_width(path: Path, archive: zipfile.ZipFile) -> None:
    """From the header alone, before any number is read."""
    with archive.open("embeddings.npy") as file:
        shape, _, _ = _read_header(file)
    if len(shape) == 2 and shape[1] > MAX_WIDTH:
        raise HcepError(
            f"'{path.name}' has {shape[1]:,} numbers an image, and the limit is {MAX_WIDTH:,}. Raw pixels and feature "
            "maps are not embeddings: give the images themselves, or a model's pooled output, one row an image."
        )


def _load(path: Path, archive: zipfile.ZipFile, key: str) -> np.ndarray:
    """Map large uncompressed embeddings from the disk; read any other array."""
    member = archive.getinfo(f"{key}.npy")
    mappable = member.compress_type == zipfile.ZIP_STORED and member.file_size >= _SMALLEST_MAPPED
    with archive.open(member) as file:
        if key != "embeddings" or not mappable:
            return np.lib.format.read_array(file, allow_pickle=False)
        shape, fortran, dtype = _read_header(file)
        if dtype.hasobject:
            raise ValueError("allow_pickle")
        start = _content_offset(path, member) + file.tell()
    return np.memmap(path, dtype, "r", start, shape, "F" if fortran else "C")


def _content_offset(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    return member.header_offset + _ZIP_HEADER.size + name_length + extra_length


def _texts(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str, copy=False)


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with open_zip(path, _UNCOMPRESSED) as archive:
        for key in _KEYS:
            if f"{key}.npy" not in archive.namelist():
                continue
            try:
                if key == "embeddings":
                    _check_width(path, archive)
                arrays[key] = _load(path, archive, key)
            except HcepError:
                raise
            except MemoryError as error:
                raise HcepError(f"'{key}' in '{path.name}' does not fit in memory. {_UNCOMPRESSED}") from error
            except Exception as error:  # NumPy, zipfile and zlib each have their own errors
                if "allow_pickle" in str(error):
                    raise HcepError(
                        f"'{key}' in '{path.name}' holds Python objects, which could run code and are never loaded. "
                        "Save it as numbers or strings, with .astype(str)."
                    ) from error
                raise HcepError(f"'{key}' in '{path.name}' is damaged ({error}). Save the file again.") from error
    return arrays


def _check_shapes(path: Path, arrays: dict[str, np.ndarray]) -> None:
    if "embeddings" not in arrays:
        raise HcepError(f"'{path.name}' has no array named 'embeddings'. Save it with np.savez(file, embeddings=...).")
    x = arrays["embeddings"]
    if x.ndim != 2 or x.dtype.kind not in "fiu" or not x.size:
        raise HcepError(f"'embeddings' in '{path.name}' must be numbers, one row an image; it is {x.dtype} {x.shape}.")
    for key in ("labels", "split", "files"):
        if key in arrays and arrays[key].shape != (len(x),):
            raise HcepError(f"'{path.name}' has {len(x)} embeddings but '{key}' has the shape {arrays[key].shape}.")


def _read_beside(folder: Path, files: list[str], number: int) -> bytes:
    name = legible(files[number]).replace("\x00", "")
    place = (folder / name).resolve()
    if not place.is_relative_to(folder):
        raise ImageError("it lies outside the folder of the embeddings file")
    return read_image_file(place)


def _backbone_in(arrays: dict[str, np.ndarray]) -> str | None:
    if "backbone" not in arrays or not arrays["backbone"].size:
        return None
    return as_preset(_texts(arrays["backbone"]).item(0)) or None


def open_embeddings(path: Path) -> EmbeddingsFile:
    """The file's arrays, checked against each other. It need have no labels."""
    arrays = _load_arrays(path)
    _check_shapes(path, arrays)
    embeddings = arrays["embeddings"]
    if "files" in arrays:
        files = _texts(arrays["files"]).tolist()
        read = partial(_read_beside, path.resolve().parent, files)
    else:
        files = [f"{path.name}[{row}]" for row in range(len(embeddings))]
        read = None
    return EmbeddingsFile(embeddings, files, _backbone_in(arrays), read, arrays)


def _splits_in(path: Path, found: EmbeddingsFile) -> np.ndarray:
    if "split" not in found.arrays:
        return np.full(len(found.embeddings), UNSPLIT)
    words, inverse = np.unique(_texts(found.arrays["split"]), return_inverse=True)
    codes = [split_of(word) if word.strip() else UNSPLIT for word in words.tolist()]
    if None in codes:
        raise HcepError(f"'{path.name}' has the split '{words[codes.index(None)]}'. Use train, val or test.")
    return np.array(codes)[inverse]


def _concepts_in(path: Path, found: EmbeddingsFile) -> tuple[np.ndarray | None, list[str]]:
    if "concepts" not in found.arrays:
        return None, []
    if "concept_names" not in found.arrays:
        raise HcepError(f"'{path.name}' has 'concepts' but no 'concept_names'. Add a name for each column.")
    names = _texts(found.arrays["concept_names"]).ravel().tolist()
    return check_concepts(found.arrays["concepts"], names, len(found.embeddings))


def _labels_in(found: EmbeddingsFile) -> np.ndarray:
    """(n,): all blank if the file has none. Among real labels, "None" may be a class."""
    blank = np.full(len(found.embeddings), "")
    labels = _texts(found.arrays.get("labels", blank))
    return blank if np.isin(labels, ("", *_MISSING)).all() else np.where(np.isin(labels, ("nan", "<NA>")), "", labels)


def _predictions_in(path: Path, found: EmbeddingsFile) -> tuple[list[str] | None, list[str]]:
    """With a warning if they are there but of no use."""
    with open_zip(path, _UNCOMPRESSED) as archive:
        key = next((key for key in PREDICTION if f"{key}.npy" in archive.namelist()), None)
        if key is None:
            return None, []
        try:
            answers = _load(path, archive, key)
        except Exception:  # NumPy, zipfile and zlib each have their own errors
            return None, [f"'{key}' was not used, as it is damaged or holds Python objects. Save it with .astype(str)."]
    if answers.shape != (len(found.embeddings),):
        return None, [f"'{key}' was not used, as its shape is {answers.shape}. Give one class for each image."]
    return [clean(answer) for answer in _texts(answers).tolist()], []


def _check_no_misnamed_labels(path: Path, found: EmbeddingsFile) -> None:
    if "labels" in found.arrays:
        return
    with open_zip(path, _UNCOMPRESSED) as archive:
        names = [member.removesuffix(".npy") for member in archive.namelist()]
    if misnamed := [name for name in names if loose(name) in _LIKE_LABELS]:
        raise HcepError(
            f"'{path.name}' has no array named 'labels', but has {name_some(misnamed)}. "
            "Save that as 'labels', or leave it out to build without labels."
        )


def _read(path: Path, allowed: Allowed) -> Dataset:
    found = open_embeddings(path)
    _check_no_misnamed_labels(path, found)
    split = _splits_in(path, found)
    concepts, concept_names = _concepts_in(path, found)
    predictions, warnings = _predictions_in(path, found)
    dataset = labelled(
        _labels_in(found),
        split,
        found.files,
        read=found.read,
        embeddings=found.embeddings,
        backbone=found.backbone,
        concepts=concepts,
        concept_names=concept_names,
        predictions=predictions,
        warnings=warnings,
    )
    return dataset.skip(found.unusable_rows())


READER = Reader("an .npz of embeddings", has_suffix(".npz"), _read)
