"""Changing the labels in an ``.npz`` or in ``.npy`` files."""

import io
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from hcep_core.datasets.labels import cannot_take
from hcep_core.datasets.readers.arrays import split_indices, stored_parts
from hcep_core.datasets.readers.embeddings_file import ArrayOrigin
from hcep_core.datasets.writers.changes import Edits, NewLabel
from hcep_core.runtime.errors import HcepError


def changed_arrays(origin: ArrayOrigin, edits: Edits) -> dict[Path, bytes]:
    n_images = len(origin.rows.files)
    kept = np.array([edits.get(row, ()) is not None for row in range(n_images)])
    relabelled = {row: new for row, new in edits.items() if new}
    if relabelled and not origin.label_columns:
        raise HcepError(f"{origin.rows.source} has no array of labels to write into. Use --out for a table.")
    names = origin.arrays[origin.class_names].load().astype(str).tolist() if origin.class_names else []
    n_names = len(names)
    new_values = {key: _relabelled(origin, key, relabelled, names) for key in origin.label_columns if relabelled}

    by_file: dict[Path, dict[str, np.ndarray]] = defaultdict(dict)
    indices = {} if kept.all() else split_indices(origin.arrays, n_images)
    for key, array in origin.arrays.items():
        if key in indices:
            listed = array.load()
            by_file[array.path][array.member] = (kept.cumsum() - 1)[listed[kept[listed]]].astype(array.dtype)
        elif key == origin.class_names and len(names) > n_names:
            by_file[array.path][array.member] = np.array(names)
        elif key not in (origin.class_names, "concept_names") and array.shape[:1] == (n_images,):
            for part, rows in stored_parts(array):
                is_edited = key in new_values and any(row in rows for row in relabelled)
                if is_edited or not kept[rows].all():
                    values = new_values[key][rows] if is_edited else part.load()
                    by_file[part.path][part.member] = values[kept[rows]].astype(part.dtype.type)
    return {path: _saved(path, members) for path, members in by_file.items()}


def unwritable(origin: ArrayOrigin, edits: Edits) -> list[str]:
    """A warning about labels in a split that has no array of them."""
    rows = [own for key in origin.label_columns[:1] for _, own in stored_parts(origin.arrays[key])]
    count = sum(not any(row in own for own in rows) for row, new in edits.items() if new)
    return [f"Labels in a split that has no array of labels were not written: {count:,}. Use --out."] if count else []


def _relabelled(origin: ArrayOrigin, key: str, edits: dict[int, NewLabel], names: list[str]) -> np.ndarray:
    """A new class is added to ``names``."""
    before = origin.arrays[key].load()
    is_text = before.dtype.kind in "US"
    values = before.astype(object)
    place = origin.label_columns.index(key)
    first = min((int(number) for number in origin.rows.class_names if number != "-1"), default=0)
    for row, new in edits.items():
        text = new.path[-1] if len(origin.label_columns) > 1 else "/".join(new.path)
        if new.like is not None:
            values[row] = before[new.like]
        elif is_text:
            values[row] = [text, *new.path[:-1], *[""] * place][place]
        elif before.size > len(before) or place or not (names or text.isdecimal()):
            raise cannot_take(text, origin.rows.source)
        elif names:
            names += [] if text in names else [text]
            values[row] = first + names.index(text)
        else:
            values[row] = int(text)
    return values


def _saved(path: Path, members: dict[str, np.ndarray]) -> bytes:
    file = io.BytesIO()
    if "" in members:
        np.save(file, members[""])
        return file.getvalue()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            content = (
                old.read(member) if member.filename not in members else _saved(path, {"": members[member.filename]})
            )
            new.writestr(member, content)
    return file.getvalue()
