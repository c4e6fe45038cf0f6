"""The earlier concept models. Each is a `concepts-N` part with its `edits-N`; 1 is the latest."""

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.store.drafts import Draft, draft_of
from hcep_core.store.files import read_arrays, write_arrays
from hcep_core.store.parts.reports import can_open_concepts
from hcep_core.store.workspace import Workspace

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
