"""What one concept model leaves to the next: a person's edits, and the way back."""

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from hcep_core.concepts.reports import Origin
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.store.images import match_identities, mentions
from hcep_core.store.results import MOST_RUNS as MOST_RUNS
from hcep_core.store.results import can_open_concepts as can_open_concepts
from hcep_core.store.results import earlier_runs, kept_digests, swap_run
from hcep_core.store.results import read_report as read_report
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace

if TYPE_CHECKING:
    from hcep_core.concepts.discovery.edits import Edits
    from hcep_core.concepts.discovery.findings import Findings


class RunRecord(TypedDict):
    run: int
    recipe: str
    seed: int
    n_discovered: int
    task_accuracy: float


def had_finer_labels(origin: Origin) -> bool:
    """Whether labels finer than the provided ones could shape a model's concepts."""
    return len(origin["labels_used"]) > len(origin["provided"])


def runs_of(workspace: Workspace) -> list[RunRecord]:
    """The earlier ones that can be read, latest first."""
    records = []
    for run in earlier_runs(workspace):
        if "dataset" in workspace.changes_under(f"concepts-{run}"):
            continue
        try:
            report = read_report(workspace, f"concepts-{run}")
        except HcepError:
            continue
        records.append(
            RunRecord(
                run=run,
                recipe=report["recipe"],
                seed=report["seed"],
                n_discovered=report["n_discovered"],
                task_accuracy=report["task_accuracy"],
            )
        )
    return records


def restore_concepts(workspace: str, run: int = 1) -> None:
    """Bring back an earlier concept model with its edits, as ``hcep restore`` does. The present one takes its place."""
    with exclusive(workspace):
        swap_run(read_workspace(workspace), run)


def inherited_edits(workspace: Workspace, new: "Findings", x: np.ndarray) -> tuple["Edits | None", list[str]]:
    """The edits of the workspace's present model, moved to a new discovery's concepts. With notes for its report."""
    from hcep_core.concepts.discovery.findings import follow  # only now, as they load PyTorch
    from hcep_core.store.concepts import read_edits, read_findings

    if "concepts" not in workspace.manifest["parts"]:
        return None, []
    try:
        old = read_findings(workspace, "concepts")
        edits = old.folded.followed_by(read_edits(workspace) or old.applied)
    except HcepError:
        return None, ["The model before this one could not be read, so any edits to it were not carried over."]
    if not edits.names and not edits.count_since(replace(edits, hidden=[], merged={}, marks={}, split=[])):
        return None, []

    followed = follow(edits, old, new, x, _positions_before(workspace, old, new))
    note = "Your edits have followed the concepts with the same images."
    if followed.lost:
        names = dict(zip(old.found.tree.ids, old.found.tree.names, strict=True)) | old.names | edits.names
        note = f"These edited concepts were not found again: {name_some(names.get(id, id) for id in followed.lost)}."
        if "dataset" not in workspace.changes_under("concepts"):
            note += f" `hcep restore {shlex.quote(workspace.name)}`, or Earlier models, brings them back."
    return followed.edits, [note]


def _positions_before(workspace: Workspace, old: "Findings", new: "Findings") -> np.ndarray:
    """Where each of the new model's images was among the old one's, or -1."""
    if "dataset" not in workspace.changes_under("concepts"):
        return old.positions(new.rows)
    before = np.full(len(new.rows), -1)
    kept = kept_digests(workspace)
    digests = old.digests if kept is None else kept[old.rows]
    if digests is not None and new.digests is not None:
        earlier = mentions([""] * len(old.rows), digests)
        for image, position in match_identities(
            earlier, mentions([""] * len(new.rows), new.digests), by_name=False
        ).items():
            before[position] = image.row
    return before
