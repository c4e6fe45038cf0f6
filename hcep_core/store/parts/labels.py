"""Saving the `labels` part, and the `refit` part: the classifier, fitted to the labels as they stand."""

from hcep_core.pursuit.fit import Fit
from hcep_core.runtime.errors import HcepError
from hcep_core.store.drafts import draft_of
from hcep_core.store.fit import write_fit
from hcep_core.store.labels import LabelLog, play
from hcep_core.store.workspace import Workspace


def save_log(workspace: Workspace, log: LabelLog) -> None:
    labelling = play(workspace.source_images, log)
    if labelling.dropped.all():
        raise HcepError("That would drop every image. Keep at least one, or delete the workspace.")
    with draft_of(workspace.name) as draft:
        log.write(draft.add("labels"))
        draft.facts["n_classes"] = len(labelling.tree.leaves)
        draft.commit(workspace.manifest, unchanged=("labels",))


def save_refit(workspace: Workspace, fit: Fit) -> None:
    with draft_of(workspace.name) as draft:
        write_fit(draft.add("refit", workspace.stamp("dataset", "labels")), fit)
        draft.commit(workspace.manifest, unchanged=("labels",))
