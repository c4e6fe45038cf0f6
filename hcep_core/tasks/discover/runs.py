"""What is known of a workspace's concept models without loading PyTorch, and restoring an earlier one."""

from contextlib import suppress

from hcep_core.concepts.reports import Origin, Report
from hcep_core.runtime.errors import HcepError
from hcep_core.store.results import MOST_RUNS as MOST_RUNS
from hcep_core.store.results import can_open_concepts as can_open_concepts
from hcep_core.store.results import earlier_runs, swap_run
from hcep_core.store.results import read_report as read_report
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace


def had_finer_labels(origin: Origin) -> bool:
    """Whether labels finer than the provided ones could shape a model's concepts."""
    return len(origin["labels_used"]) > len(origin["provided"])


def runs_of(workspace: Workspace) -> dict[int, Report]:
    """The reports of the earlier models that can be restored, by number, latest first."""
    reports = {}
    for run in earlier_runs(workspace):
        if "dataset" not in workspace.changes_under(f"concepts-{run}"):
            with suppress(HcepError):
                reports[run] = read_report(workspace, f"concepts-{run}")
    return reports


def restore_concepts(workspace: str, run: int = 1) -> None:
    """Bring back an earlier concept model with its edits, as ``hcep restore`` does. The present one takes its place."""
    with exclusive(workspace):
        swap_run(read_workspace(workspace), run)
