"""The figures of a workspace's concept models, which are read without loading one."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from hcep_core.concepts.reports import Report
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import write_json
from hcep_core.store.migrations import upgraded_report
from hcep_core.store.workspace import Workspace


def concept_stamp(workspace: Workspace) -> dict[str, str]:
    """What concepts are made from. The tree counts only where the dataset has no concept columns."""
    if workspace.images.concepts is None:
        return workspace.stamp("dataset", "labels", "hierarchy")
    return workspace.stamp("dataset", "labels")


def can_open_concepts(workspace: Workspace) -> bool:
    """A model outlasts edits to the labels and the tree, though it is stale then. Other images it does not."""
    return "concepts" in workspace.manifest["parts"] and "dataset" not in workspace.changes_under("concepts")


def stale_notice(workspace: Workspace) -> str:
    return (
        f"The labels or the tree of '{workspace.name}' have changed since its concept model was trained. "
        f"Run `hcep retrain {shlex.quote(workspace.name)}`, or `hcep discover` if the top of the tree is new."
    )


def read_report(workspace: Workspace, part: str = "concepts") -> Report:
    with workspace.reading(part) as folder:
        return upgraded_report(folder)


def save_baselines(workspace: Workspace, rows: Sequence[Mapping[str, Any]]) -> None:
    with draft_of(workspace.name) as draft:
        write_json(draft.add("baselines", concept_stamp(workspace)) / "baselines.json", rows)
        draft.commit(workspace.manifest)
