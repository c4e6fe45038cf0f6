"""Applying a table of labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

from hcep_core.concepts.data import node_paths
from hcep_core.datasets.labels import DROP as DROP
from hcep_core.datasets.readers.edit_table import Entry, bad_row, read_labels
from hcep_core.files.text import Decoder
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.edits import read_tree_history
from hcep_core.store.labels import Action, Change, LabelledBy
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.labels.history import LABELLING, record_step, refit_if_needed
from hcep_core.tasks.labels.lookup import ClassLookup, LabelKey, label_key

_MOST_COLLISIONS_NAMED = 50
BLANKS = ("", "nan", "#n/a", "n/a", "null", "<na>")


class Relabelled(TypedDict):
    changed: int
    confirmed: int
    new_classes: list[str]
    warnings: list[str]


class TableFile(NamedTuple):
    name: str
    data: bytes
    encoding: str | None = None

    @classmethod
    def at(cls, path: str | Path, encoding: str | None) -> Self:
        path = Path(path).expanduser()
        if not path.is_file():
            raise HcepError(f"There is no table '{path}'. Check the path.")
        return cls(path.name, path.read_bytes(), encoding)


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

    ``new_classes`` allows labels that could be misspellings. With ``confirm``, a row that repeats a machine label makes
    it a person's. In an exported table only the edited cells count, and one whose image has been decided on since is
    named in the warnings, and applied only with ``overwrite``.
    """
    opened = read_workspace(workspace, device)
    result = apply_labels(opened, TableFile.at(table, encoding), new_classes, confirm, overwrite)
    refit_if_needed(workspace, device, progress)
    return result


def apply_labels(
    workspace: Workspace, table: TableFile, new_classes: bool, confirm: bool, overwrite: bool
) -> Relabelled:
    """The same without refitting the classifier."""
    decoder = Decoder(table.encoding)
    entries = read_labels(table.data, table.name, workspace.require_images().files(), decoder)
    warnings = decoder.warnings
    lookup = ClassLookup(workspace)
    requests = _TableInterpreter(workspace, lookup, entries).requests(table.name)

    differing = [each for each in requests if each.label != each.present]
    edited = [each for each in differing if each.label != each.exported]
    applied = [each for each in edited if overwrite or not each.is_out_of_date]
    repeating = [each for each in requests if confirm and each.label == each.present]
    confirmed = [each for each in repeating if workspace.labelling.by[each.row] == LabelledBy.MACHINE]
    new = Counter(each.label for each in applied if each.label not in (DROP, "") and not lookup.is_class(each.label))
    if not new_classes and workspace.labelling.is_labelled:
        _check_spelling(applied, new, lookup, table.name)

    record_step(workspace, f"Applied '{table.name}'", [each.change for each in [*applied, *confirmed]])
    if not overwrite:
        warnings += _collision_warnings(workspace, [each for each in edited if each.is_out_of_date])
    if n_unedited := len(differing) - len(edited):
        warnings.append(f"Unedited rows whose images have changed since the export, and stay so: {n_unedited:,}.")
    return Relabelled(changed=len(applied), confirmed=len(confirmed), new_classes=sorted(new), warnings=warnings)


class _Request(NamedTuple):
    """What a table asks of one image. Each label is the workspace's own, an empty text for none, or ``DROP``."""

    line: int
    row: int
    label: str
    present: str
    exported: str | None
    """The label that the image had when the table was exported, if that can be told."""
    is_out_of_date: bool
    """Whether the image has been decided on since then."""

    @property
    def change(self) -> Change:
        return Change(self.row, Action.DROP) if self.label == DROP else Change(self.row, Action.LABEL, self.label)


class _TableInterpreter:
    """In an exported table, a row's ``path`` cell tells which of its image's labels so far it was exported with."""

    def __init__(self, workspace: Workspace, lookup: ClassLookup, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._lookup = lookup
        self._label_for = cache(lookup.label_for)
        self._now = workspace.labelling
        self._source = workspace.source_images
        self._changes = workspace.log.changes_of([entry.row for entry in entries])
        self._paths: dict[str, set[LabelKey]] = defaultdict(set)
        for tree in [workspace.tree, *(Hierarchy.from_records(each["tree"]) for each in read_tree_history(workspace))]:
            paths = node_paths(tree)
            for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True):
                self._paths[label].add(label_key(paths[leaf]))

    def requests(self, table: str) -> list[_Request]:
        """One for each image. Rows that name the same image must agree."""
        first_spelling: dict[str, str] = {}
        by_row: dict[int, _Request] = {}
        for entry in self._entries:
            present = DROP if self._now.dropped[entry.row] else self._now.texts[entry.row]
            exported = self._exported_label(entry)
            try:
                label = self._requested_label(entry, present, exported)
            except HcepError as error:
                raise bad_row(table, entry.line, str(error)) from error
            if not self._lookup.is_class(label) and label != exported:
                label = first_spelling.setdefault(label.casefold(), label)
            is_out_of_date = self._was_decided_since(entry, present, exported)
            first = by_row.setdefault(
                entry.row, _Request(entry.line, entry.row, label, present, exported, is_out_of_date)
            )
            if first.label != label:
                problem = f"it says '{entry.value}', but row {first.line} says '{first.label}' of that image."
                raise bad_row(table, entry.line, problem)
        return list(by_row.values())

    def _labels_so_far(self, row: int) -> list[str]:
        """Every label that an image has had, oldest first."""
        source = self._source
        first = source.tree.classes[source.labels[row]] if source.is_labelled and source.labels[row] >= 0 else ""
        changes = (change for change in self._changes[row] if change.action in (*LABELLING, Action.DROP))
        return [first, *(DROP if change.action == Action.DROP else change.value for change in changes)]

    def _exported_label(self, entry: Entry) -> str | None:
        """None if the table does not say, or names a label that the image never had."""
        if entry.exported is None:
            return None
        labels = self._labels_so_far(entry.row)
        path = label_key(entry.exported.path)
        if not path:
            candidates = (DROP, "") if entry.dropped else ("", DROP)
            return next((label for label in candidates if label in labels), None)
        fitting = [label for label in labels if path in self._paths[label] or path == label_key(label)]
        if not fitting:  # its class has left the tree, or lay under other groups
            fitting = [label for label in labels if label and label_key(label) == label_key(entry.value) != path]
        return fitting[-1] if fitting else None

    def _requested_label(self, entry: Entry, present: str, exported: str | None) -> str:
        is_class = self._lookup.is_class(entry.value)
        is_blank = entry.value.casefold() in BLANKS and not is_class
        if entry.value.casefold() == DROP or (entry.dropped and (is_blank or exported != DROP)):
            return DROP
        if not is_blank:
            if exported and not is_class and label_key(entry.value) == label_key(exported):
                return exported
            return self._label_for(entry.value)
        if exported == DROP and entry.dropped is False:
            return next(label for label in reversed(self._labels_so_far(entry.row)) if label != DROP)
        if exported in ("", DROP):
            return exported
        if present not in ("", DROP):
            raise HcepError(f"it has no label. Give one, or {DROP} to leave the image out.")
        return present

    def _was_decided_since(self, entry: Entry, present: str, exported: str | None) -> bool:
        if entry.exported is None:
            return False
        is_by_person = bool(self._now.by[entry.row] == LabelledBy.PERSON)
        if exported == present:
            return is_by_person and entry.exported.labelled_by in ("source", "machine")
        if is_by_person or present == DROP:
            return True
        # Machine labels come and go, and give way to anyone's.
        return exported not in (None, self._now.given[entry.row]) and entry.exported.labelled_by != "machine"


def _check_spelling(requests: Sequence[_Request], new: Counter[str], lookup: ClassLookup, table: str) -> None:
    """A new class is believed if several rows name it, and it is spelled like no old one."""
    for label, count in new.items():
        resembled = lookup.resembled(label)
        if resembled or count == 1:
            line = next(each.line for each in requests if each.label == label)
            guess = f" Did you mean '{resembled}'?" if resembled else ""
            raise bad_row(table, line, f"there is no class '{label}'.{guess} To make it, allow --new-classes.")


def _collision_warnings(workspace: Workspace, requests: Sequence[_Request]) -> Iterator[str]:
    for each in requests[:_MOST_COLLISIONS_NAMED]:
        decided = "dropped" if each.present == DROP else f"labelled '{each.present}'"
        yield (
            f"Row {each.line} was not applied: it says '{each.label}', but since the export "
            f"'{workspace.images.file(each.row)}' has been {decided}."
        )
    if requests:
        yield f"Edits that collide with a later decision: {len(requests):,}. To apply them too, --overwrite."
