"""Embeddings files: an ``.npz`` or an ``.npy``. Arrays with a value for each image are read as a table's columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.backbones.registry import as_preset
from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import told_apart
from hcep_core.datasets.listings import legible
from hcep_core.datasets.readers.arrays import EMBEDDINGS, StoredArray, arrays_in
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.tabular.columns import with_flags_joined
from hcep_core.datasets.readers.tabular.frame import Frame, broken_rows, check_no_misnamed_labels, to_dataset
from hcep_core.datasets.readers.tabular.roles import are_numerals, assign_roles, column_called, listed, one_to_one
from hcep_core.datasets.readers.tabular.table import Columns
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError, Request, chosen_columns
from hcep_core.datasets.split_names import splits_in_paths
from hcep_core.files import headings
from hcep_core.files.headings import named
from hcep_core.files.text import clean
from hcep_core.linalg.whitening import MAX_WIDTH
from hcep_core.runtime.errors import HcepError, name_some

Arrays = Mapping[str, StoredArray]
_CLASS_NAMES = ("classnames", "labelnames", "targetnames", "classes", "names", "categories")
_LABELS = ("labels", "label", "y", "targets", "target")
_CELLS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class EmbeddingsFile:
    embeddings: np.ndarray
    files: list[str]
    backbone: str | None
    read: Callable[[int], bytes] | None
    """Reads the images that ``files`` names, if they are beside the file."""
    used: tuple[str, ...]
    """The arrays that all this came from."""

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


def _read_beside(folder: Path, files: list[str], number: int) -> bytes:
    name = legible(files[number]).replace("\x00", "")
    place = (folder / name).resolve()
    if not place.is_relative_to(folder):
        raise ImageError("it lies outside the folder of the embeddings file")
    return read_image_file(place)


def _texts(array: np.ndarray) -> list[str]:
    texts = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str, copy=False)
    return texts.ravel().tolist()


def _embeddings_key(path: Path, arrays: Arrays) -> str:
    """By its name, or as the only matrix of floats."""
    matrices = [key for key, array in arrays.items() if len(array.shape) == 2 and array.dtype.kind == "f"]
    keys = named(arrays, EMBEDDINGS) or [key for key in matrices if key != "concepts" and len(matrices) == 1]
    if not keys:
        raise HcepError(
            f"'{path.name}' has no array named 'embeddings', but has {listed(arrays)}. "
            "Save it with np.savez(file, embeddings=...)."
        )
    return keys[0]


def _load_embeddings(path: Path, array: StoredArray) -> np.ndarray:
    if len(array.shape) == 2 and array.shape[1] > MAX_WIDTH:
        raise HcepError(
            f"'{path.name}' has {array.shape[1]:,} numbers an image, and the limit is {MAX_WIDTH:,}. Raw pixels and "
            "feature maps are not embeddings: give the images themselves, or a model's pooled output, one row an image."
        )
    if not array.dtype.hasobject and (len(array.shape) != 2 or array.dtype.kind not in "fiu" or 0 in array.shape):
        raise HcepError(f"{array.title} must be numbers, one row an image; it is {array.dtype} {array.shape}.")
    return array.load()


def _is_column(array: StoredArray, n_images: int) -> bool:
    return array.shape in ((n_images,), (n_images, 1)) and array.dtype.kind in "fiubUSM"


def _column(path: Path, key: str, array: StoredArray, n_images: int) -> list[str]:
    """One-hot rows count as their numbers."""
    values = array.load()
    if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.shape not in ((n_images,), (n_images, 1)):
        raise HcepError(f"'{path.name}' has {n_images} embeddings but '{key}' has the shape {array.shape}.")
    texts = _texts(values)
    return ["" if text == "nan" else text for text in texts] if values.dtype.kind == "f" else texts


def _open(path: Path, arrays: Arrays, file_key: str | None) -> EmbeddingsFile:
    key = _embeddings_key(path, arrays)
    embeddings = _load_embeddings(path, arrays[key])
    count = len(embeddings)
    if file_key is None:
        file_key = next((k for k in named(arrays, headings.FILE) if k == "files" or _is_column(arrays[k], count)), "")
    elif file_key.casefold() == NONE:
        file_key = ""
    elif not (file_key := column_called(arrays, file_key) or ""):
        raise ReadingError(f"'{path.name}' has no such array of files. Its arrays are {listed(arrays)}.")
    if file_key:
        files = _column(path, file_key, arrays[file_key], count)
        read = partial(_read_beside, path.resolve().parent, files)
    else:
        files = [f"{path.name}[{row}]" for row in range(count)]
        read = None
    backbone = next(map(as_preset, _texts(arrays["backbone"].load())), None) if "backbone" in arrays else None
    return EmbeddingsFile(embeddings, files, backbone or None, read, (key, file_key, "backbone"))


def open_embeddings(path: Path) -> EmbeddingsFile:
    """It need have no labels."""
    arrays = arrays_in(path, allowed=lambda beside: False)
    return _open(path, arrays, None)


def _concepts_in(path: Path, arrays: Arrays, n_images: int) -> tuple[np.ndarray, list[str]]:
    if "concept_names" not in arrays:
        raise HcepError(f"'{path.name}' has 'concepts' but no 'concept_names'. Add a name for each column.")
    values = arrays["concepts"].load()
    if values.dtype.kind in "fi" and not (values == 0).any():
        values = np.where(values == -1, 0, values)
    return check_concepts(values, _texts(arrays["concept_names"].load()), n_images)


def _is_distinct(array: StoredArray) -> bool:
    return len(np.unique(array.load())) == array.shape[0]


def _columns_in(path: Path, arrays: Arrays, n_images: int, label: str | None) -> dict[str, list[str]]:
    """Labels or splits that do not fit are refused, and not passed over."""
    labels = _LABELS if label is None else [headings.column_key(label)]
    needed = [*named(arrays, labels)[:1], *named(arrays, ("split",))]
    name_lists = named(arrays, ("classnames", "targetnames"))
    keys = [
        key
        for key, array in arrays.items()
        if key in needed or (_is_column(array, n_images) and not (key in name_lists and _is_distinct(array)))
    ]
    return {key: _column(path, key, arrays[key], n_images) for key in keys}


def _class_names(arrays: Arrays, labels: set[str]) -> tuple[str | None, dict[str, str]]:
    """The array that names labels which count from 0, or from 1, and those names."""
    numbers = {label.removesuffix(".0") for label in labels} - {"", "nan", "-1"}
    for key in named(arrays, _CLASS_NAMES):
        if arrays[key].dtype.kind in "US":
            names = told_apart(list(map(clean, _texts(arrays[key].load()))))
            for start in (0, 1):
                by_number = {str(number): name for number, name in enumerate(names, start)}
                if numbers <= by_number.keys():
                    return key, {"-1": ""} | by_number
    return None, {}


def _roles(frame: Frame, file: str | None, choices: Choices) -> Reading:
    """No array is guessed to be a concept, and of several that could be the label, ``labels`` is."""
    settled = choices.copy()
    settled["concepts"] = choices.get("concepts") or []
    reading = assign_roles(frame.columns, file, settled, frame.source)
    if choices.get("label") is None and "labels" in reading.facts and reading.label:
        labels = frame.columns["labels"]
        if not (are_numerals(labels) and one_to_one(labels, frame.columns[reading.label])):
            settled["label"] = "labels"
            return assign_roles(frame.columns, file, settled, frame.source)
    return reading


def _with_splits_of_files(frame: Frame, reading: Reading, choices: Choices) -> tuple[Frame, Reading]:
    if not reading.file or reading.split or choices.get("split") is not None:
        return frame, reading
    splits = splits_in_paths(list(map(legible, frame.files)))
    if len(set(splits) - {UNSPLIT}) < 2:
        return frame, reading
    return replace(frame, splits=splits), replace(reading, splits_from="the folders")


def _unused_warnings(arrays: Arrays, n_images: int) -> list[str]:
    warnings = []
    if objects := [key for key, array in arrays.items() if array.dtype.hasobject]:
        warnings.append(f"The array {name_some(objects)} is not used, as it holds Python objects. Use .astype(str).")
    if others := [key for key in arrays if key not in objects]:
        warnings.append(
            f"The array {name_some(others)} is not used, as it is not one number or text for each of the "
            f"{n_images:,} images."
        )
    return warnings


def _read(path: Path, request: Request) -> Dataset:
    arrays = arrays_in(path, request.allowed)
    choices = request.choices
    found = _open(path, arrays, choices.get("file") or None)
    n_images = len(found.embeddings)
    others = {key: array for key, array in arrays.items() if key not in (*found.used, "concepts", "concept_names")}
    columns: Columns = _columns_in(path, others, n_images, choices.get("label"))
    rest = {key: array for key, array in others.items() if key not in columns}
    columns = with_flags_joined(columns, chosen_columns(choices))
    frame = Frame(f"'{path.name}'", found.files, columns, lambda row: f"Row {row} of '{path.name}'", are_arrays=True)
    reading = Reading(columns=list(columns), file=found.used[1] or None)
    try:
        reading = _roles(frame, reading.file, choices)
        frame, reading = _with_splits_of_files(frame, reading, choices)
        key, names = _class_names(rest, set(columns[reading.label])) if reading.label else (None, {})
        unused = [other for other in rest if other != key]
        reading = replace(reading, labels_from=key and f"named by '{key}'", unused=unused)
        if choices.get("label") is None:
            check_no_misnamed_labels(frame, reading)
        dataset = to_dataset(replace(frame, class_names=names), reading)
    except HcepError as error:
        raise ReadingError(str(error), reading) from error
    dataset = replace(dataset, read=found.read, embeddings=found.embeddings, backbone=found.backbone)
    if "concepts" in arrays and not reading.concepts:
        values, concept_names = _concepts_in(path, arrays, n_images)
        dataset = replace(dataset, concepts=values, concept_names=concept_names)
    dataset = dataset.warn(*_unused_warnings({key: arrays[key] for key in unused}, n_images))
    if path.suffix.lower() == ".npy" and not dataset.is_labelled:
        dataset = dataset.warn(f"No labels were found for '{path.name}'. Save any beside it, as labels.npy.")
    return dataset.skip(broken_rows(frame, reading) | found.unusable_rows())


READER = Reader("an .npz or .npy of embeddings", has_suffix(".npz", ".npy"), _read)
