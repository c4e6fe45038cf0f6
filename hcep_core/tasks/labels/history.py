"""The log of label edits: adding a step to it, undoing one, and refitting the classifier afterwards."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TypedDict, cast

import numpy as np

from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.access import author
from hcep_core.store.edits import save_log, save_refit
from hcep_core.store.labels import Action, Change
from hcep_core.store.transactions import ChangedMeanwhileError, editing
from hcep_core.store.workspace import Workspace, read_workspace

DECISIONS = [action for action in Action if action not in (Action.PREDICT, Action.SCORE)]
LABELLING = (Action.LABEL, Action.CHECK, Action.GUESS)


class StepRecord(TypedDict):
    step: int
    """From 1."""
    title: str
    n_images: int
    undone: bool
    author: str
    """Empty for a step from before authors were recorded."""
    undone_by: str


class OutOfDateError(HcepError):
    """Someone has decided on these ``rows`` since the state that a decision was made on."""

    def __init__(self, workspace: Workspace, rows: Sequence[int]) -> None:
        files = name_some(workspace.images.files(np.array(rows)), 3)
        super().__init__(f"Someone else has decided on {files} meanwhile, so nothing was changed. Look again.")
        self.rows = rows


def record_step(seen: Workspace, title: str, changes: Sequence[Change], relies_on: Sequence[int] = ()) -> int | None:
    """Add one step, decided while looking at ``seen``, and return its number. None if it changes nothing.

    Decisions made meanwhile stay. If they concern these images, or the rows that it ``relies_on``, this one is
    refused, unless they say the very same.
    """
    if not changes:
        return None
    if any(not 0 <= change.row < len(seen.images) for change in changes):
        raise HcepError(f"'{seen.name}' has no such image any more. Open the page again.")
    with editing(seen.name):
        workspace = read_workspace(seen.name, seen.device)
        if workspace.stamp("dataset") != seen.stamp("dataset"):
            raise HcepError("The workspace has been built again meanwhile, so that was not saved. Look again.")
        meanwhile = _decisions_since(seen, workspace)
        changes = [change for change in changes if change != meanwhile.get(change.row)]
        if not changes:
            return None
        concerned = {*relies_on, *(change.row for change in changes if change.action in DECISIONS)}
        if conflicts := concerned & meanwhile.keys():
            raise OutOfDateError(workspace, sorted(conflicts))
        _check_classes(workspace, changes)
        save_log(workspace, workspace.log.with_step(title, changes, workspace.source_images, author()))
        return len(workspace.log.steps) + 1


def _decisions_since(seen: Workspace, workspace: Workspace) -> dict[int, Change | None]:
    """The decision in force on each row that has been decided on since. None where all have been undone."""
    if seen.manifest["parts"].get("labels") == workspace.manifest["parts"].get("labels"):
        return {}
    count = len(seen.images)
    rows = np.flatnonzero(seen.log.revisions(count) != workspace.log.revisions(count)[:count])
    latest = workspace.log.latest(*DECISIONS)
    by_row = {change.row: change for change in map(Change, latest.rows.tolist(), latest.actions, latest.values)}
    return {row: by_row.get(row) for row in rows.tolist()}


def _check_classes(workspace: Workspace, changes: Sequence[Change]) -> None:
    labels = {change.value for change in changes if change.action in LABELLING} - {""}
    if workspace.labelling.by_names and (unknown := labels - set(workspace.tree.classes)):
        raise HcepError(
            f"'{workspace.name}' cannot gain the class {name_some(sorted(unknown))}, as it knows its classes by name "
            "alone until each has a training image. Build a workspace from the images, and sort them by your names."
        )


def label_history(workspace: str) -> list[StepRecord]:
    """Every edit of the labels, oldest first, as ``hcep history`` gives them."""
    return steps_of(read_workspace(workspace))


def steps_of(workspace: Workspace) -> list[StepRecord]:
    return [cast(StepRecord, {"step": number, **asdict(step)}) for number, step in enumerate(workspace.log.steps, 1)]


def undo_labels(
    workspace: str,
    step: int | None = None,
    *,
    redo: bool = False,
    device: str | None = None,
    progress: Progress = silent,
) -> StepRecord:
    """Take back one edit of the labels, by default the last, as ``hcep undo`` does. With ``redo``, bring one back."""
    changed = set_undone(workspace, step, not redo)
    refit_if_needed(workspace, device, progress)
    return changed


def set_undone(name: str, step: int | None, undone: bool) -> StepRecord:
    """The same without refitting. By default it undoes the last step in force, or redoes the one after that."""
    with editing(name):
        workspace = read_workspace(name)
        steps = {each["step"]: each for each in steps_of(workspace)}
        if step is None:
            last = max((number for number, each in steps.items() if not each["undone"]), default=0)
            step = last if undone else last + 1
            if step not in steps:
                raise HcepError(f"There is no edit of labels to {'undo' if undone else 'redo'}.")
        if step not in steps:
            raise HcepError(f"There is no step {step}. `hcep history` lists them.")
        if steps[step]["undone"] == undone:
            raise HcepError(f"Step {step} is {'undone' if undone else 'in force'} already.")
        save_log(workspace, workspace.log.with_undone(step - 1, undone, author()))
        return steps_of(read_workspace(name))[step - 1]


def refit_if_needed(name: str, device: str | None = None, progress: Progress = silent) -> Workspace:
    """The workspace, after storing the classifier and the count of classes for its present labels.

    Both can be computed again. So a full disk, or another write meanwhile, is no failure of the edit before it. If the
    labels have changed again by then, this is the view that was fitted.
    """
    workspace = read_workspace(name, device)
    with suppress(OSError, ChangedMeanwhileError):
        with editing(name):
            workspace = read_workspace(name, device)
            if workspace.manifest["n_classes"] != len(workspace.tree.leaves):
                save_log(workspace, workspace.log)
        workspace = read_workspace(name, device)
        if workspace.needs_refit:
            save_refit(workspace, *workspace.fit_anew(progress))
    latest = read_workspace(name, device)
    return workspace if latest.needs_refit else latest
