"""What is known of a workspace's concept models without loading one: their reports, and the earlier ones."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hcep_core.concepts.reports import Report
from hcep_core.runtime.errors import HcepError
from hcep_core.store.drafts import Draft, draft_of
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.store.migrations import upgraded_report
from hcep_core.store.workspace import Workspace


# MERGED The figures of a workspace's concept models, which are read without loading one.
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


# MERGED The earlier concept models. Each is a `concepts-N` part with its `edits-N`; 1 is the latest.
MOST_RUNS = 3
_PARTS = ("concepts", "edits")


def earlier_runs(workspace: Workspace) -> list[int]:
    return [run for run in range(1, MOST_RUNS + 1) if f"concepts-{run}" in workspace.manifest["parts"]]


def set_run_aside(workspace: Workspace, draft: Draft) -> None:
    """For a draft that brings a new model. The oldest run makes room."""
    if "concepts" not in workspace.manifest["parts"]:
        return
    for part in _PARTS:
        names = [part, *(f"{part}-{run}" for run in range(1, MOST_RUNS + 1))]
        draft.moves |= dict(zip(names, [*names[1:], None], strict=True))


def swap_run(workspace: Workspace, run: int) -> None:
    """The present model takes the earlier one's place, so doing it again undoes it."""
    if run not in earlier_runs(workspace):
        kept = (
            f"It keeps {len(earlier_runs(workspace))}." if earlier_runs(workspace) else "Discovering again keeps one."
        )
        raise HcepError(f"'{workspace.name}' has no earlier concept model number {run}. {kept}")
    if "dataset" in workspace.changes_under(f"concepts-{run}"):
        raise HcepError("That model was found in other images. Build the workspace from those again first.")
    with draft_of(workspace.name) as draft:
        for part in _PARTS:
            draft.moves |= {part: f"{part}-{run}", f"{part}-{run}": part}
        draft.commit(workspace.manifest, unchanged=("concepts",))


def keep_digests(workspace: Workspace, draft: Draft, digests: np.ndarray) -> None:
    """For a draft that replaces the images. A model of format 1 knows its own by their rows alone."""
    if can_open_concepts(workspace) and "findings.json" not in workspace.manifest["parts"]["concepts"]["files"]:
        write_arrays(draft.add("digests", workspace.stamp("concepts")) / "digests.safetensors", {"digests": digests})


def kept_digests(workspace: Workspace) -> np.ndarray | None:
    if workspace.status("digests") != "ready":
        return None
    with workspace.reading("digests") as folder:
        return read_arrays(folder / "digests.safetensors")["digests"]
