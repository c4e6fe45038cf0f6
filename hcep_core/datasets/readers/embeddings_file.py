"""Embeddings files: an ``.npz`` of arrays, never of pickles."""

import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.backbones.registry import as_preset
from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import legible, open_zip
from hcep_core.errors import HcepError

_KEYS = ("embeddings", "labels", "split", "files", "concepts", "concept_names", "backbone")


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
        for start in range(0, len(self.embeddings), 65536):
            with np.errstate(over="ignore"):
                part = np.asarray(self.embeddings[start : start + 65536], np.float32)
            energy = np.einsum("nd,nd->n", part, part)
            for row in np.flatnonzero(~(np.isfinite(energy) & (energy > 0))).tolist():
                reasons[start + row] = f"its embedding {'is all zero' if energy[row] == 0 else 'holds NaN or infinity'}"
        return reasons


def _load(path: Path, archive: zipfile.ZipFile, key: str) -> np.ndarray:
    """Map a large uncompressed array from the disk; read any other."""
    member = archive.getinfo(f"{key}.npy")
    with archive.open(member) as file:
        if member.compress_type != zipfile.ZIP_STORED or key != "embeddings" or member.file_size < 1 << 26:
            return np.lib.format.read_array(file, allow_pickle=False)
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
            file
        )
        if dtype.hasobject:
            raise ValueError("allow_pickle")
        with path.open("rb") as raw:
            raw.seek(member.header_offset + 26)
            start = member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4))) + file.tell()
    return np.memmap(path, dtype, "r", start, shape, "F" if fortran else "C")


def _texts(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str, copy=False)


def open_embeddings(path: Path) -> EmbeddingsFile:
    arrays = {}
    with open_zip(path) as archive:
        for key in (key for key in _KEYS if f"{key}.npy" in archive.namelist()):
            try:
                arrays[key] = _load(path, archive, key)
            except Exception as error:  # NumPy, zipfile and zlib each have their own errors
                if "allow_pickle" in str(error):
                    raise HcepError(
                        f"'{key}' in '{path.name}' holds Python objects, which could run code and are never loaded. "
                        "Save it as numbers or strings, with .astype(str)."
                    ) from error
                raise HcepError(f"'{key}' in '{path.name}' is damaged ({error}). Save the file again.") from error
    if "embeddings" not in arrays:
        raise HcepError(f"'{path.name}' has no array named 'embeddings'. Save it with np.savez(file, embeddings=...).")
    x = arrays["embeddings"]
    if x.ndim != 2 or x.dtype.kind not in "fiu" or not x.size:
        raise HcepError(f"'embeddings' in '{path.name}' must be numbers, one row an image; it is {x.dtype} {x.shape}.")
    for key in arrays.keys() & {"labels", "split", "files"}:
        if arrays[key].shape != (len(x),):
            raise HcepError(f"'{path.name}' has {len(x)} embeddings but '{key}' has the shape {arrays[key].shape}.")
    named = "files" in arrays
    files = _texts(arrays["files"]).tolist() if named else [f"{path.name}[{n}]" for n in range(len(x))]
    folder = path.resolve().parent

    def read(number: int) -> bytes:
        name = legible(files[number]).replace("\x00", "")
        if not (place := (folder / name).resolve()).is_relative_to(folder):
            raise ImageError("it lies outside the folder of the embeddings file")
        return read_image_file(place)

    backbone = "".join(_texts(arrays["backbone"]).ravel()[:1].tolist()) if "backbone" in arrays else ""
    return EmbeddingsFile(x, files, as_preset(backbone) or None, read if named else None, arrays)


def read_embeddings_file(path: Path) -> Dataset:
    found = open_embeddings(path)
    arrays, count = found.arrays, len(found.embeddings)
    if "labels" not in arrays:
        raise HcepError(f"'{path.name}' has no array named 'labels'. Add one, with a class for each row.")
    split = np.full(count, UNSPLIT)
    if "split" in arrays:
        words, inverse = np.unique(_texts(arrays["split"]), return_inverse=True)
        codes = [split_of(word) if word.strip() else UNSPLIT for word in words.tolist()]
        if None in codes:
            raise HcepError(f"'{path.name}' has the split '{words[codes.index(None)]}'. Use train, val or test.")
        split = np.array(codes)[inverse]
    concepts, names = None, list[str]()
    if "concepts" in arrays:
        if "concept_names" not in arrays:
            raise HcepError(f"'{path.name}' has 'concepts' but no 'concept_names'. Add a name for each column.")
        concepts, names = check_concepts(arrays["concepts"], _texts(arrays["concept_names"]).ravel().tolist(), count)
    dataset = labelled(
        _texts(arrays["labels"]),
        split,
        found.files,
        read=found.read,
        embeddings=found.embeddings,
        backbone=found.backbone,
        concepts=concepts,
        concept_names=names,
    )
    return dataset.skip(found.unusable_rows())
