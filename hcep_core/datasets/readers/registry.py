"""Reading whatever the user points at as a dataset. A new format needs a function, and a line in ``READERS``."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.labels import spelling_key
from hcep_core.datasets.listings import TAR_SUFFIXES, has_image_suffix, list_file
from hcep_core.datasets.objects import as_objects
from hcep_core.datasets.readers.class_folders import read_class_folders
from hcep_core.datasets.readers.class_names import read_names_file
from hcep_core.datasets.readers.embeddings_file import is_folder_of_arrays, read_embeddings
from hcep_core.datasets.readers.folder import is_part_of_folder, is_table, read_folder, read_folder_around, read_table
from hcep_core.datasets.reading import Allowed, Choices, Request, chosen_columns, is_name, is_none
from hcep_core.hierarchy.wordnet import is_wnid
from hcep_core.runtime.errors import HcepError, name_some


class Reader(NamedTuple):
    description: str
    """What it reads, to follow "Give" in a message: ``a .zip``."""
    accepts: Callable[[Path], bool]
    read: Callable[[Path, Request], Dataset]
    """From a path that exists."""


def has_suffix(*suffixes: str) -> Callable[[Path], bool]:
    """Accepts paths with one of these lower-case suffixes, in any letter case."""
    return lambda path: path.name.lower().endswith(suffixes)


def _read_any_folder(path: Path, request: Request) -> Dataset:
    return (read_embeddings if is_folder_of_arrays(path) else read_folder)(path, request)


READERS = [
    Reader("a folder", Path.is_dir, _read_any_folder),
    Reader("a .zip or .tar.gz", has_suffix(".zip", *TAR_SUFFIXES), read_folder),
    Reader("a file of annotations (data.yaml, .json or .xml)", is_part_of_folder, read_folder_around),
    Reader("a table (.csv, .tsv, .xlsx, .jsonl or .parquet)", is_table, read_table),
    Reader("an .npz or .npy of embeddings or pixels", has_suffix(".npz", ".npy"), read_embeddings),
    Reader("a .txt of class names", has_suffix(".txt", ".md", ".json"), read_names_file),
]
"""The first that accepts a path reads it."""

_SAVE = "np.savez('data.npz', embeddings=..., labels=...)"
_CONVERSIONS = {
    (".pt", ".pth"): f"Loading it could run code. Open it with torch.load, and save its arrays with {_SAVE}.",
    (".pkl", ".pickle"): f"Loading it could run code. Open it with pickle.load, and save its arrays with {_SAVE}.",
    (".h5", ".hdf5", ".mat", ".safetensors"): f"Open it in Python, and save its arrays with {_SAVE}.",
    (".7z", ".rar", ".gz", ".bz2", ".xz", ".zst"): "Unpack it, and give what comes out.",
    (".xls", ".ods", ".numbers"): "Save it as .xlsx or .csv.",
}
_MIN_IMAGES_TO_SUSPECT_IDS = 10


def read_source(path: Path, allowed: Allowed = None, choices: Choices | None = None) -> Dataset:
    """Read anything that a registered reader accepts. ``allowed`` limits what may be read."""
    if not path.exists():
        hint = (
            f" For a dataset on the Hugging Face hub, write hf:{path}."
            if len(path.parts) == 2 and not path.suffix
            else ""
        )
        raise HcepError(f"'{path}' does not exist. Check the path.{hint}")
    choices = choices or {}
    dataset = _reader_for(path).read(path, Request(allowed, choices))
    if choices.get("objects"):
        dataset = as_objects(dataset)
    if is_none(choices.get("split")) and not dataset.reading.split:
        dataset = replace(dataset, split=np.full_like(dataset.split, UNSPLIT)).with_reading(splits_from=None)
    if not dataset.reading.columns and (columns := chosen_columns(choices)):
        dataset = dataset.warn(f"The column {name_some(columns)} was chosen, but '{path.name}' has no columns.")
    if not dataset.reading.tables and any(map(is_name, choices.get("tables") or ())):
        dataset = dataset.warn(f"A table was chosen, but none is read for '{path.name}'.")
    warnings = tuple(dict.fromkeys([*_class_warnings(dataset), *dataset.warnings]))
    return replace(dataset, warnings=warnings, guesses_groups=not is_none(choices.get("group")))


def read_source_or_image(path: Path, allowed: Allowed = None, choices: Choices | None = None) -> Dataset:
    """One image is no dataset, but can be added to one."""
    if path.is_file() and has_image_suffix(path.name):
        return read_class_folders(list_file(path))
    return read_source(path, allowed, choices)


def _reader_for(path: Path) -> Reader:
    for reader in READERS:
        if reader.accepts(path):
            return reader
    for suffixes, remedy in _CONVERSIONS.items():
        if path.suffix.lower() in suffixes:
            raise HcepError(f"'{path.name}' is not read as it is. {remedy}")
    *others, last = [reader.description for reader in READERS]
    raise HcepError(f"'{path.name}' is no kind of dataset. Give {', '.join(others)}, or {last}.")


def _class_warnings(dataset: Dataset) -> list[str]:
    """About repeated class names, and a class for nearly every image. Both are seldom meant."""
    tree = dataset.tree
    warnings = []
    classes = [(tree.names[leaf], label) for leaf, label in zip(tree.leaves, tree.classes, strict=True)]
    counts = Counter(spelling_key(name) for name, label in classes if not is_wnid(label))
    repeated = [(name, label) for name, label in classes if counts[spelling_key(name)] > 1]
    if repeated:
        names = name_some(dict.fromkeys(name for name, _ in repeated))
        labels = (label for name, label in repeated if spelling_key(name) == spelling_key(repeated[0][0]))
        warnings.append(
            f"The name {names} is repeated, as in {name_some(labels, 3)}. Those are separate classes. If a folder or "
            "level is a split or a batch, name such folders train and test, or choose other --level-column."
        )
    if len(dataset) >= _MIN_IMAGES_TO_SUSPECT_IDS and len(classes) > 0.9 * len(dataset):
        warnings.append("Nearly every image has a class of its own. The labels may be ids or captions.")
    return warnings
