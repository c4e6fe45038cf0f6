"""Arrays of embeddings, or of pixels.

Arrays with one value for each image are read as a table's columns.
"""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, encode_png, read_image_file
from hcep_core.backbones.registry import as_preset
from hcep_core.datasets.dataset import PROBABILITIES, SPLITS, TRAIN, UNSPLIT, Dataset, check_concepts
from hcep_core.datasets.labels import distinct_names
from hcep_core.datasets.listings import TAR_SUFFIXES, has_image_suffix, legible
from hcep_core.datasets.predictions import SCORES_HEADING, likeliest_classes
from hcep_core.datasets.readers.arrays import (
    Array,
    Arrays,
    files_by_split,
    files_of,
    open_arrays,
    split_indices,
    stored_parts,
)
from hcep_core.datasets.readers.tabular.arrow import ARROW_SUFFIXES
from hcep_core.datasets.readers.tabular.formats import text_frame
from hcep_core.datasets.readers.tabular.roles import (
    are_distinct,
    are_numerals,
    assign_roles,
    column_called,
    join_split_flags,
    listed,
    one_to_one,
)
from hcep_core.datasets.readers.tabular.rows import ImageRows, label_columns, rows_to_skip, to_dataset
from hcep_core.datasets.readers.tabular.vectors import unusable_rows
from hcep_core.datasets.reading import Allowed, Choices, Reading, ReadingError, Request, is_none
from hcep_core.datasets.split_names import splits_in_paths
from hcep_core.files.headings import EMBEDDINGS, FILE, SPLIT, column_key, named
from hcep_core.files.text import clean, loose
from hcep_core.linalg.whitening import MAX_WIDTH
from hcep_core.runtime.errors import HcepError, name_some

_PIXELS = ("images", "image", "imgs", "pixels", "x", "data", "embeddings")
_SMALLEST_PICTURE = 8
_HOLD_IMAGES = (*TAR_SUFFIXES, *ARROW_SUFFIXES)
_LABELS = ("labels", "label", "y", "targets", "target")
_CLASS_NAMES = ("classnames", "labelnames", "targetnames", "classes", "names", "categories")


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
        return unusable_rows(self.embeddings)


@dataclass(frozen=True)
class ArrayOrigin:
    """Where the labels lie."""

    arrays: Arrays
    rows: ImageRows
    label_columns: list[str]
    class_names: str | None


def open_embeddings(path: Path, allowed: Allowed = lambda _: False, chosen_files: str | None = None) -> EmbeddingsFile:
    """The embeddings and their files, without labels. An ``.npy`` takes in the neighbours that are ``allowed``."""
    return _embeddings_in(path, open_arrays(path, allowed), chosen_files)


def _embeddings_in(path: Path, arrays: Arrays, chosen_files: str | None, pixels: str | None = None) -> EmbeddingsFile:
    key = pixels or _embeddings_key(path, arrays)
    embeddings = arrays[key].load() if pixels else _load_embeddings(path, arrays[key])
    files_key = _files_key(path, arrays, len(embeddings), chosen_files)
    if files_key:
        files = _column(path, files_key, arrays[files_key], len(embeddings))
        folders = {rows.start: part.path.resolve().parent for part, rows in stored_parts(arrays[files_key])}
        read = partial(_read_image, folders, files)
    else:
        files = [f"{path.name}[{row}]" for row in range(len(embeddings))]
        read = None
    backbone = next(map(as_preset, _texts(arrays["backbone"].load())), None) if "backbone" in arrays else None
    others = {name: array for name, array in arrays.items() if name not in (key, files_key, "backbone")}
    return EmbeddingsFile(embeddings, files, backbone or None, read, files_key, others)


def is_folder_of_arrays(path: Path) -> bool:
    """With embeddings or an array for training, and no images."""
    if not files_by_split(path, None):
        return False
    return not any(has_image_suffix(file.name) or file.name.lower().endswith(_HOLD_IMAGES) for file in path.rglob("*"))


def read_embeddings(path: Path, request: Request) -> Dataset:
    choices = request.choices
    arrays = open_arrays(path, request.allowed)
    pixels = _pixels_key(arrays)
    found = _embeddings_in(path, arrays, choices.get("file"), pixels)
    n_images = len(found.embeddings)
    others = {key: array for key, array in found.others.items() if key not in ("concepts", "concept_names")}
    indices = {} if named(others, SPLIT) else split_indices(others, n_images)
    columns = _columns_in(path, others, n_images, choices.get("label"))
    unused = {key: array for key, array in others.items() if key not in columns and key not in indices}
    split_of_row = {row: SPLITS[split] for key, split in indices.items() for row in others[key].load().tolist()}
    if indices:
        unlisted = "" if TRAIN in indices.values() else SPLITS[TRAIN]
        columns["split"] = [split_of_row.get(row, unlisted) for row in range(n_images)]
    for key, array in list(unused.items()):
        if SCORES_HEADING.fullmatch(loose(key)) and array.dtype.kind == "f" and array.shape[:-1] == (n_images,):
            columns[PROBABILITIES] = likeliest_classes(unused.pop(key).load())
            break

    cells = join_split_flags(text_frame(columns, range(n_images)), choices)
    rows = ImageRows(f"'{path.name}'", found.files, cells, lambda row: f"Row {row} of '{path.name}'", are_arrays=True)
    reading = _assign_roles(rows, Reading(file=found.files_key), choices)
    if reading.file and not reading.split and choices.get("split") is None:
        splits = splits_in_paths(list(map(legible, found.files)))
        if len(set(splits) - {UNSPLIT}) > 1:
            rows = replace(rows, splits=splits)
            reading = replace(reading, splits_from="the folders")
    names_key = None
    if reading.label and (class_names := _class_names(unused, set(cells[reading.label]))):
        names_key, names = class_names
        del unused[names_key]
        rows = replace(rows, class_names=names)
        reading = replace(reading, labels_from=f"named by '{names_key}'")

    dataset = to_dataset(rows, replace(reading, unused=list(unused)), choices)
    dataset = replace(dataset, origin=ArrayOrigin(arrays, rows, label_columns(rows, reading), names_key))
    if pixels:
        dataset = replace(dataset, read=_pictures(found.embeddings))
    else:
        dataset = replace(dataset, read=found.read, embeddings=found.embeddings, backbone=found.backbone)
    if "concepts" in found.others and not reading.concepts:
        values, concept_names = _concepts_in(path, found.others, n_images)
        dataset = replace(dataset, concepts=values, concept_names=concept_names)
    dataset = dataset.warn(*_unused_arrays(unused, n_images), *_unread_splits(path, arrays, request.allowed))
    if n_repeats := sum(others[key].shape[0] for key in indices) - len(split_of_row):
        dataset = dataset.warn(f"Rows that {name_some(indices)} list twice are held out from training: {n_repeats:,}.")
    if path.suffix.lower() == ".npy" and not dataset.is_labelled:
        dataset = dataset.warn(f"No labels were found for '{path.name}'. Save any beside it, as labels.npy.")
    return dataset.skip(rows_to_skip(rows, reading) | ({} if pixels else found.unusable_rows()))


def _unused_arrays(unused: Arrays, n_images: int) -> Iterator[str]:
    if unused:
        remedy = (
            " Save Python objects with .astype(str)." if any(own.dtype.hasobject for own in unused.values()) else ""
        )
        yield (
            f"The array {name_some(unused)} is not used, as it is not one number or text for each of the "
            f"{n_images:,} images.{remedy}"
        )


def _unread_splits(path: Path, arrays: Arrays, allowed: Allowed) -> Iterator[str]:
    used = {file.absolute() for file in files_of(arrays)}
    if unread := [file for file in files_by_split(path, allowed).values() if file.absolute() not in used]:
        files = name_some(f"{file.parent.name}/{file.name}" for file in unread)
        yield f"{files} is not read with it. For every split, give the folder that holds them all."


def _pixels_key(arrays: Arrays) -> str | None:
    """Of an array of grey or colour pictures, if there is none of embeddings. Feature maps have negative values."""
    if any(arrays[key].is_matrix for key in named(arrays, EMBEDDINGS)):
        return None
    for key in named(arrays, _PIXELS):
        sides = sorted(arrays[key].shape[1:])
        is_shaped = len(sides) == 2 or (len(sides) == 3 and sides[0] in (1, 3, 4))
        if is_shaped and sides[-2] >= _SMALLEST_PICTURE and arrays[key].shape[0]:
            kind = arrays[key].dtype.kind
            if kind in "ui" or (kind == "f" and (key in _PIXELS[:4] or arrays[key].load().min() >= 0)):
                return key
    return None


def _pictures(pixels: np.ndarray) -> Callable[[int], bytes]:
    """Channels may come first or last. All but bytes are read as deep images, in one intensity window."""
    import tifffile

    if pixels.ndim == 4 and pixels.shape[1] < pixels.shape[3]:
        pixels = np.moveaxis(pixels, 1, -1)

    def read(row: int) -> bytes:
        picture = pixels[row].squeeze()
        if picture.dtype == np.uint8:
            return encode_png(Image.fromarray(picture))
        tifffile.imwrite(
            file := io.BytesIO(), picture.astype(np.float32), photometric="rgb" if picture.ndim == 3 else None
        )
        return file.getvalue()

    return read


def _embeddings_key(path: Path, arrays: Arrays) -> str:
    """By its name, or as the only matrix of floats."""
    matrices = [key for key, array in arrays.items() if array.is_matrix and array.dtype.kind == "f"]
    keys = named(arrays, EMBEDDINGS) or [key for key in matrices if key != "concepts" and len(matrices) == 1]
    if not keys and (pictures := [key for key in named(arrays, _PIXELS) if len(arrays[key].shape) > 3]):
        raise HcepError(
            f"'{pictures[0]}' in '{path.name}' has the shape {arrays[pictures[0]].shape}, which is not one grey or "
            "colour picture a row. Of volumes or clips, save one slice or frame each."
        )
    if not keys:
        raise HcepError(
            f"'{path.name}' has no array named 'embeddings', but has {listed(arrays)}. "
            "Save it with np.savez(file, embeddings=...)."
        )
    return keys[0]


def _load_embeddings(path: Path, array: Array) -> np.ndarray:
    width = math.prod(array.shape[1:])
    if array.is_matrix and width > MAX_WIDTH:
        raise HcepError(
            f"'{path.name}' has {width:,} numbers an image, and the limit is {MAX_WIDTH:,}. Raw pixels and "
            "feature maps are not embeddings: give the images themselves, or a model's pooled output, one row an image."
        )
    if not array.dtype.hasobject and (not array.is_matrix or array.dtype.kind not in "fiu" or 0 in array.shape):
        raise HcepError(f"{array.title} must be numbers, one row an image; it is {array.dtype} {array.shape}.")
    return array.load().reshape(-1, width)


def _files_key(path: Path, arrays: Arrays, n_images: int, chosen: str | None) -> str | None:
    if not chosen:
        return next((key for key in named(arrays, FILE) if key == "files" or arrays[key].is_column(n_images)), None)
    if is_none(chosen):
        return None
    if key := column_called(arrays, chosen):
        return key
    raise ReadingError(f"'{path.name}' has no such array of files. Its arrays are {listed(arrays)}.")


def _read_image(folders: dict[int, Path], files: list[str], row: int) -> bytes:
    """``folders`` are by the first row that each holds."""
    folder = folders[max((start for start in folders if start <= row), default=min(folders))]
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


def _column(path: Path, key: str, array: Array, n_images: int) -> list[str]:
    """The array as text. Rows of 0 and 1 count as the positions of their ones."""
    values = array.load()
    if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (-1, 0, 1)).all():
        values = np.array(["|".join(map(str, np.flatnonzero(row == 1))) for row in values])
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
    numbers = {own.removesuffix(".0") for label in labels for own in label.split("|")} - {"", "nan", "-1"}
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
