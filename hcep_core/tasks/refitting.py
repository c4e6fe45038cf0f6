"""Bringing the stored classifier up to the labels."""

from contextlib import suppress

from hcep_core.progress import Progress, silent
from hcep_core.store.drafts import ChangedMeanwhileError
from hcep_core.store.locks import editing
from hcep_core.store.parts.labels import save_log, save_refit
from hcep_core.store.workspace import Workspace, read_workspace


def refitted(name: str, device: str | None = None, progress: Progress = silent) -> Workspace:
    """The workspace, with nothing left to work out anew each time that it is opened.

    All that this stores can be worked out again. So a full disk, or another write meanwhile, is no failure of the edit
    that came before it.
    """
    with suppress(OSError, ChangedMeanwhileError):
        with editing(name):
            workspace = read_workspace(name, device)
            if workspace.manifest["n_classes"] != len(workspace.tree.leaves):
                save_log(workspace, workspace.log)
        workspace = read_workspace(name, device)
        if workspace.needs_refit:
            save_refit(workspace, workspace.fit_anew(progress))
    return read_workspace(name, device)
