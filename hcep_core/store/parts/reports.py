"""The figures of a workspace's concept models, which are read without loading one."""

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
        return workspace.stamp("dataset", "hierarchy")
    return workspace.stamp("dataset")


def read_report(workspace: Workspace) -> Report:
    with workspace.reading("concepts") as folder:
        return upgraded_report(folder)


def save_baselines(workspace: Workspace, rows: Sequence[Mapping[str, Any]]) -> None:
    with draft_of(workspace.name) as draft:
        write_json(draft.add("baselines", concept_stamp(workspace)) / "baselines.json", rows)
        draft.commit(workspace.manifest)
