"""The readers of users' files, and choosing one for a source."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.labels import likeness
from hcep_core.datasets.listings import Listing, has_image_suffix, legible
from hcep_core.datasets.readers import class_names, embeddings_file
from hcep_core.datasets.readers.base import Reader
from hcep_core.datasets.readers.class_folders import read_class_folders
from hcep_core.datasets.readers.folder import ARCHIVE_READER, FOLDER_READER, TABLE_READER
from hcep_core.datasets.reading import NONE, Allowed, Choices, Request, chosen_columns
from hcep_core.hierarchy.wordnet import is_wnid
from hcep_core.runtime.errors import HcepError, name_some

# MERGED The readers of users' files.
READERS: list[Reader] = [
    FOLDER_READER,
    ARCHIVE_READER,
    TABLE_READER,
    embeddings_file.READER,
    class_names.READER,
]

_SAVE = "np.savez('data.npz', embeddings=..., labels=...)"
_CONVERSIONS = {
    (".pt", ".pth"): f"Loading it could run code. Open it with torch.load, and save its arrays with {_SAVE}.",
    (".pkl", ".pickle"): f"Loading it could run code. Open it with pickle.load, and save its arrays with {_SAVE}.",
    (".h5", ".hdf5", ".mat", ".safetensors"): f"Open it in Python, and save its arrays with {_SAVE}.",
    (".7z", ".rar", ".gz", ".bz2", ".xz", ".zst"): "Unpack it, and give what comes out.",
    (".xls", ".ods", ".numbers"): "Save it as .xlsx or .csv.",
    (".arrow", ".feather"): "Save it as .parquet.",
}


def reader_for(path: Path) -> Reader:
    """The first reader that accepts the path."""
    for reader in READERS:
        if reader.accepts(path):
            return reader
    for suffixes, remedy in _CONVERSIONS.items():
        if path.suffix.lower() in suffixes:
            raise HcepError(f"'{path.name}' is not read as it is. {remedy}")
    *others, last = [reader.description for reader in READERS]
    raise HcepError(f"'{path.name}' is no kind of dataset. Give {', '.join(others)}, or {last}.")


# MERGED From whatever the user points at to a dataset.
_FEWEST_FOR_IDS = 10


def read_source(path: Path, allowed: Allowed = None, choices: Choices | None = None) -> Dataset:
    """Read anything that a registered reader accepts. ``allowed`` limits what may be read."""
    if not path.exists():
        raise HcepError(f"'{path}' does not exist. Check the path.")
    request = Request(allowed, choices or {})
    dataset = reader_for(path).read(path, request)
    if (request.choices.get("split") or "").casefold() == NONE and not dataset.reading.split:
        dataset = replace(dataset, split=np.full_like(dataset.split, UNSPLIT))
        dataset = replace(dataset, reading=replace(dataset.reading, splits_from=None))
    dataset = replace(dataset, guesses_groups=(request.choices.get("group") or "").casefold() != NONE)
    if not dataset.reading.columns and (columns := chosen_columns(request.choices)):
        dataset = dataset.warn(f"The column {name_some(columns)} was chosen, but '{path.name}' has no columns.")
    if not dataset.reading.tables and set(request.choices.get("tables") or ()) - {NONE, ""}:
        dataset = dataset.warn(f"A table was chosen, but none is read for '{path.name}'.")
    return replace(dataset, warnings=tuple(dict.fromkeys([*_suspicions(dataset), *dataset.warnings])))


def read_source_or_image(path: Path, allowed: Allowed = None, choices: Choices | None = None) -> Dataset:
    """One image is no dataset, but can be added to one."""
    if path.is_file() and has_image_suffix(path.name):
        return read_class_folders(
            Listing([legible(path.name)], lambda name: read_image_file(path), [], lambda name: path.open("rb"))
        )
    return read_source(path, allowed, choices)


def _suspicions(dataset: Dataset) -> list[str]:
    """Outcomes that are seldom meant, whatever the source."""
    tree = dataset.tree
    warnings = []
    classes = [(tree.names[leaf], label) for leaf, label in zip(tree.leaves, tree.classes, strict=True)]
    counts = Counter(likeness(name) for name, label in classes if not is_wnid(label))
    repeated = [(name, label) for name, label in classes if counts[likeness(name)] > 1]
    labels = name_some((label for name, label in repeated if likeness(name) == likeness(repeated[0][0])), 3)
    if repeated and len(counts) == 1:
        warnings.append(f"All classes have the same name: {labels}. Their last folder or level may be no class.")
    elif 2 * len(repeated) > len(classes):
        warnings.append(
            f"Most class names occur twice or more, as in {labels}. If what lies above them is a split or a batch, "
            "name those folders train and test, or choose other --level-column."
        )
    elif repeated:
        names = name_some(dict.fromkeys(name for name, _ in repeated))
        warnings.append(f"The name {names} is repeated, as in {labels}. Those are separate classes.")
    if len(dataset) >= _FEWEST_FOR_IDS and len(classes) > 0.9 * len(dataset):
        warnings.append("Nearly every image has a class of its own. The labels may be ids or captions.")
    return warnings
