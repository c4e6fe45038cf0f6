"""Telling, in a table that `hcep labels` wrote, the cells that were edited from those that time has overtaken."""

from collections.abc import Sequence

from hcep_core.concepts.data import node_paths
from hcep_core.datasets.readers.edit_table import Entry
from hcep_core.datasets.readers.tabular.label_cells import DROP
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.label_log import Action
from hcep_core.store.labelling import By
from hcep_core.store.parts.hierarchy import history_of
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.class_lookup import label_key

_Key = tuple[str, ...]


class ExportedRows:
    """A row's ``path`` gives the label that it was exported with, among those that its image has ever had."""

    def __init__(self, workspace: Workspace, entries: Sequence[Entry]) -> None:
        self._now = workspace.labelling
        self._source = workspace.source_images
        self._said = workspace.log.said_of([entry.row for entry in entries])
        self._paths: dict[str, set[_Key]] = {}
        for tree in [workspace.tree, *(Hierarchy.from_records(each["tree"]) for each in history_of(workspace))]:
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
        is_a_persons = self._now.by[row] == By.PERSON or self._now.dropped[row]
        if exported_as is None:
            return bool(is_a_persons)
        if exported_as == self.present(row):
            return bool(self._now.by[row] == By.PERSON and entry.exported.labelled_by in ("source", "machine"))
        # The machine's labels come and go, and give way to anyone's.
        return bool(is_a_persons or (exported_as != self._now.beneath[row] and entry.exported.labelled_by != "machine"))
