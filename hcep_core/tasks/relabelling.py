"""Applying a table of labels, or of a model's answers."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.datasets.readers.edit_table import DROP, Entry, bad_row, read_entries
from hcep_core.decoding import Decoder
from hcep_core.errors import HcepError
from hcep_core.headings import LABEL, PREDICTION
from hcep_core.progress import Progress, silent
from hcep_core.store.label_log import Action, Change
from hcep_core.store.labelling import By
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.class_lookup import ClassLookup
from hcep_core.tasks.label_edits import record
from hcep_core.tasks.refitting import refitted

_NO_VALUE = ("", "nan", "#n/a", "n/a", "null", "<na>")


class Relabelled(TypedDict):
    changed: int
    confirmed: int
    new_classes: list[str]
    warnings: list[str]


def relabel_images(
    workspace: str,
    table: str | Path,
    *,
    new_classes: bool = False,
    confirm: bool = False,
    encoding: str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Relabelled:
    """Apply a table of ``file`` (or ``row``) and ``label``, as ``hcep relabel`` does: all of it, or none.

    ``new_classes`` allows labels that could be slips of the pen. With ``confirm``, a row that repeats the machine's
    label makes it a person's.
    """
    path = Path(table).expanduser()
    result = apply_table(
        read_workspace(workspace, device), read_table_file(path), path.name, new_classes, confirm, encoding
    )
    refitted(workspace, device, progress)
    return result


def read_table_file(path: Path) -> bytes:
    if not path.is_file():
        raise HcepError(f"There is no table '{path}'. Check the path.")
    return path.read_bytes()


def _entries(workspace: Workspace, data: bytes, source: str, columns: tuple[str, ...], decoder: Decoder) -> list[Entry]:
    images = workspace.require_images()
    return read_entries(data, source, columns, images.files(np.arange(len(images))), decoder)


def apply_table(
    workspace: Workspace, data: bytes, source: str, new_classes: bool, confirm: bool, encoding: str | None = None
) -> Relabelled:
    decoder = Decoder(encoding)
    now = workspace.labelling
    lookup = ClassLookup(workspace)
    entries = _resolved(_entries(workspace, data, source, LABEL, decoder), workspace, lookup, source)
    new = Counter(entry.value for entry in entries if entry.value != DROP and not lookup.is_class(entry.value))
    if not new_classes and now.is_labelled:
        _check_no_slips(entries, new, lookup, source)

    changes = []
    n_confirmed = 0
    for _, row, label in entries:
        if label == DROP:
            changes += [] if now.dropped[row] else [Change(row, Action.DROP)]
        elif label != now.texts[row]:
            changes.append(Change(row, Action.LABEL, label))
        elif confirm and now.by[row] == By.MACHINE:
            changes.append(Change(row, Action.LABEL, label))
            n_confirmed += 1
    record(workspace, f"Applied '{source}'", changes)
    return Relabelled(
        changed=len(changes) - n_confirmed, confirmed=n_confirmed, new_classes=sorted(new), warnings=decoder.warnings
    )


def _resolved(entries: Sequence[Entry], workspace: Workspace, lookup: ClassLookup, source: str) -> list[Entry]:
    """One for each image, with the workspace's own label. A blank for an image without one says nothing."""
    label_for = cache(lookup.label_for)
    first_spelling: dict[str, str] = {}
    by_row: dict[int, Entry] = {}
    for line, row, text in entries:
        if text.casefold() in _NO_VALUE and not lookup.is_class(text):
            if workspace.labelling.texts[row]:
                raise bad_row(source, line, f"it has no label. Give one, or {DROP} to leave the image out.")
            continue
        try:
            label = DROP if text.casefold() == DROP else label_for(text)
        except HcepError as error:
            raise bad_row(source, line, str(error)) from error
        if not lookup.is_class(label):
            label = first_spelling.setdefault(label.casefold(), label)
        earlier = by_row.setdefault(row, Entry(line, row, label))
        if earlier.value != label:
            raise bad_row(
                source, line, f"it says '{text}', but row {earlier.line} says '{earlier.value}' of that image."
            )
    return list(by_row.values())


def _check_no_slips(entries: Sequence[Entry], new: Counter[str], lookup: ClassLookup, source: str) -> None:
    """A new class is believed if several rows name it, and it is spelled like no old one."""
    for label, count in new.items():
        resembled = lookup.resembled(label)
        if resembled or count == 1:
            line = next(entry.line for entry in entries if entry.value == label)
            guess = f" Did you mean '{resembled}'?" if resembled else ""
            raise bad_row(source, line, f"there is no class '{label}'.{guess} To make it, allow --new-classes.")


def apply_predictions(workspace: Workspace, data: bytes, source: str, encoding: str | None = None) -> list[str]:
    """From a table of ``file`` (or ``row``) and ``prediction``. They replace earlier ones for the same images.

    Returns warnings.
    """
    decoder = Decoder(encoding)
    answers: dict[int, Entry] = {}
    for entry in _entries(workspace, data, source, (*PREDICTION, "predicted"), decoder):
        earlier = answers.setdefault(entry.row, entry)
        if earlier.value != entry.value:
            raise bad_row(source, entry.line, f"row {earlier.line} has another prediction for that image.")
    known = predictions_of(workspace)
    changes = [Change(row, Action.PREDICT, entry.value) for row, entry in answers.items() if entry.value != known[row]]
    record(workspace, f"Took predictions from '{source}'", changes)
    return decoder.warnings


def predictions_of(workspace: Workspace) -> np.ndarray:
    """(n,): the answers of the user's own model, or empty texts."""
    answers = workspace.source_images.predictions.copy()
    later = workspace.log.latest(Action.PREDICT)
    answers[later.rows] = later.values
    answers[[answer.casefold() in _NO_VALUE for answer in answers]] = ""
    return answers
