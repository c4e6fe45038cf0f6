"""Applying a table of labels, or of a model's answers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.concepts.data import node_paths
from hcep_core.datasets.labels import DROP
from hcep_core.datasets.readers.edit_table import Entry, bad_row, read_entries
from hcep_core.files.headings import LABEL, PREDICTION
from hcep_core.files.text import Decoder
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.edits import read_tree_history
from hcep_core.store.labels import Action, Change, LabelledBy
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.labels.history import record, refitted
from hcep_core.tasks.labels.lookup import ClassLookup, label_key

# MERGED Telling, in a table that `hcep labels` wrote, the cells that were edited from those that time has overtaken.
_Key = tuple[str, ...]


class ExportedRows:
    """A row's ``path`` gives the label that it was exported with, among those that its image has ever had."""

    def __init__(self, workspace: Workspace, entries: Sequence[Entry]) -> None:
        self._now = workspace.labelling
        self._source = workspace.source_images
        self._said = workspace.log.changes_of([entry.row for entry in entries])
        self._paths: dict[str, set[_Key]] = {}
        for tree in [workspace.tree, *(Hierarchy.from_records(each["tree"]) for each in read_tree_history(workspace))]:
            paths = node_paths(tree)
            for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True):
                self._paths.setdefault(label, set()).add(label_key(paths[leaf]))

    def labels_held(self, row: int) -> list[str]:
        """Oldest first, with an empty text for none."""
        source = self._source
        first = source.tree.classes[source.labels[row]] if source.is_labelled and source.labels[row] >= 0 else ""
        labelling = (Action.LABEL, Action.CHECK, Action.GUESS, Action.DROP)
        changes = (change for change in self._said[row] if change.action in labelling)
        return [first, *(DROP if change.action == Action.DROP else change.value for change in changes)]

    def present(self, row: int) -> str:
        return DROP if self._now.dropped[row] else self._now.texts[row]

    def exported_as(self, entry: Entry) -> str | None:
        """The label, an empty text or ``DROP``. None if the table does not say, or says what never was."""
        if entry.exported is None:
            return None
        held = self.labels_held(entry.row)
        path = label_key(entry.exported.path)
        if not path:
            kinds = (DROP, "") if entry.dropped else ("", DROP)
            return next((kind for kind in kinds if kind in held), None)
        fitting = [label for label in held if path in self._paths.get(label, {label_key(label)}) | {label_key(label)}]
        if not fitting:  # its class has left the tree, or lay under other groups
            fitting = [label for label in held if label and label_key(label) == label_key(entry.value) != path]
        return fitting[-1] if fitting else None

    def was_decided_since(self, entry: Entry, exported_as: str | None) -> bool:
        """Whether an edit of this row would overrule a decision that its author has not seen."""
        if entry.exported is None:
            return False
        row = entry.row
        is_a_persons = self._now.by[row] == LabelledBy.PERSON or self._now.dropped[row]
        if exported_as is None:
            return bool(is_a_persons)
        if exported_as == self.present(row):
            return bool(self._now.by[row] == LabelledBy.PERSON and entry.exported.labelled_by in ("source", "machine"))
        # The machine's labels come and go, and give way to anyone's.
        return bool(is_a_persons or (exported_as != self._now.given[row] and entry.exported.labelled_by != "machine"))


# MERGED Applying a table of labels, or of a model's answers.
_MOST_NAMED = 50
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
    overwrite: bool = False,
    encoding: str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Relabelled:
    """Apply a table of ``file`` (or ``row``) and ``label``, as ``hcep relabel`` does: all of it, or none.

    ``new_classes`` allows labels that could be slips of the pen. With ``confirm``, a row that repeats the machine's
    label makes it a person's. In an exported table only the edited cells count, and one whose image has been decided on
    since is named in the warnings, and applied only with ``overwrite``.
    """
    path = Path(table).expanduser()
    result = apply_table(
        read_workspace(workspace, device), read_table_file(path), path.name, new_classes, confirm, encoding, overwrite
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
    workspace: Workspace,
    data: bytes,
    source: str,
    new_classes: bool,
    confirm: bool,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Relabelled:
    decoder = Decoder(encoding)
    now = workspace.labelling
    lookup = ClassLookup(workspace)
    edits = _edits_in(_entries(workspace, data, source, LABEL, decoder), workspace, lookup, source)
    entries = [*edits.free, *edits.colliding] if overwrite else edits.free
    new = Counter(
        entry.value for entry in entries if entry.value not in (DROP, "") and not lookup.is_class(entry.value)
    )
    if not new_classes and now.is_labelled:
        _check_no_slips(entries, new, lookup, source)
    changes = [Change(e.row, Action.DROP) if e.value == DROP else Change(e.row, Action.LABEL, e.value) for e in entries]
    guesses = [entry for entry in edits.agreeing if confirm and now.by[entry.row] == LabelledBy.MACHINE]
    record(workspace, f"Applied '{source}'", changes + [Change(e.row, Action.LABEL, e.value) for e in guesses])
    warnings = [*decoder.warnings, *([] if overwrite else _collisions(workspace, edits.colliding))]
    if edits.n_overtaken:
        warnings.append(
            f"Unedited rows whose images have changed since the export, and stay so: {edits.n_overtaken:,}."
        )
    return Relabelled(changed=len(changes), confirmed=len(guesses), new_classes=sorted(new), warnings=warnings)


@dataclass
class _Edits:
    """A table's rows, one for each image, with the workspace's own label as the value."""

    free: list[Entry] = field(default_factory=list)
    colliding: list[Entry] = field(default_factory=list)
    agreeing: list[Entry] = field(default_factory=list)
    """Those that say what holds already."""
    n_overtaken: int = 0


def _edits_in(entries: Sequence[Entry], workspace: Workspace, lookup: ClassLookup, source: str) -> _Edits:
    exported = ExportedRows(workspace, entries)
    label_for = cache(lookup.label_for)
    first_spelling: dict[str, str] = {}
    by_row: dict[int, Entry] = {}
    edits = _Edits()
    for entry in entries:
        before = exported.exported_as(entry)
        try:
            label = _label_in(entry, before, exported, lookup, label_for)
        except HcepError as error:
            raise bad_row(source, entry.line, str(error)) from error
        if not lookup.is_class(label) and label != before:
            label = first_spelling.setdefault(label.casefold(), label)
        earlier = by_row.setdefault(entry.row, entry._replace(value=label))
        if earlier.value != label:
            said = f"it says '{entry.value}', but row {earlier.line} says '{earlier.value}' of that image."
            raise bad_row(source, entry.line, said)
        if earlier.line != entry.line:
            continue
        if label == exported.present(entry.row):
            edits.agreeing.append(earlier)
        elif label == before:
            edits.n_overtaken += 1
        else:
            (edits.colliding if exported.was_decided_since(entry, before) else edits.free).append(earlier)
    return edits


def _label_in(
    entry: Entry, before: str | None, exported: ExportedRows, lookup: ClassLookup, label_for: Callable[[str], str]
) -> str:
    """What a row asks for. ``before`` is what it was exported as."""
    is_blank = entry.value.casefold() in _NO_VALUE and not lookup.is_class(entry.value)
    if entry.value.casefold() == DROP or (entry.dropped and (is_blank or before != DROP)):
        return DROP
    if not is_blank:
        is_as_exported = before and label_key(entry.value) == label_key(before) and not lookup.is_class(entry.value)
        return before if before and is_as_exported else label_for(entry.value)
    present = exported.present(entry.row)
    if before == DROP and entry.dropped is False:
        return next(label for label in reversed(exported.labels_held(entry.row)) if label != DROP)
    if before in ("", DROP):
        return before
    if present not in ("", DROP):
        raise HcepError(f"it has no label. Give one, or {DROP} to leave the image out.")
    return present


def _collisions(workspace: Workspace, entries: Sequence[Entry]) -> list[str]:
    now = workspace.labelling
    warnings = []
    for entry in entries[:_MOST_NAMED]:
        present = "dropped" if now.dropped[entry.row] else f"labelled '{now.texts[entry.row]}'"
        warnings.append(
            f"Row {entry.line} was not applied: it says '{entry.value}', but since the export "
            f"'{workspace.images.file(entry.row)}' has been {present}."
        )
    if entries:
        warnings.append(f"Edits that collide with a later decision: {len(entries):,}. To apply them too, --overwrite.")
    return warnings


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
    blanks = {answer for answer in set(answers) if answer.casefold() in _NO_VALUE} - set(workspace.tree.names)
    answers[[answer in blanks for answer in answers]] = ""
    return answers
