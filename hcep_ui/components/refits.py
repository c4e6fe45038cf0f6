"""Keeping a page's classifier up to date while colleagues edit labels, so that no click waits for their edits."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock, Thread

import streamlit as st
from cachetools import LRUCache

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.tasks.labels.history import refit_if_needed
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import author

_PAUSE_OVER_REFIT = 10
"""While edits keep coming, the pause after a refit, as a multiple of its time."""
_LONGEST_PAUSE = 20
"""In seconds."""


@dataclass
class Fitted:
    """The latest view of a workspace whose classifier is at hand."""

    workspace: Workspace
    next_refit_at: float = 0.0
    _is_claimed: Lock = field(default_factory=Lock)

    def catch_up(self) -> bool:
        """Whether a later view has replaced this one. If one is due, it is fitted in the background."""
        if _latest(self.workspace) is not self:
            return True
        if time.monotonic() >= self.next_refit_at and self._is_claimed.acquire(blocking=False):
            Thread(target=self._replace, daemon=True).start()
        return False

    def _replace(self) -> None:
        with _refitting[self.workspace.name], suppress(Exception):  # the next run then tries it, and shows the error
            _refit(self.workspace, silent)
        with _lock:
            if _fitted.get(_key(self.workspace)) is self:
                del _fitted[_key(self.workspace)]


_fitted: LRUCache[tuple[object, ...], Fitted] = LRUCache(6)
_lock = Lock()
_refitting: dict[str, Lock] = defaultdict(Lock)
"""By workspace."""


def note_page(page: str) -> None:
    st.session_state["has stayed"] = st.session_state.get("last page") == page
    st.session_state["last page"] = page


def with_classifier(workspace: Workspace, progress: Progress) -> tuple[Workspace, Fitted | None]:
    """Refitted to its labels for those who arrive. Those who stay on a page get the last fit, and what to follow."""
    has_stayed, last = st.session_state.get("has stayed"), _latest(workspace)
    if not workspace.needs_refit:
        if not last or last.workspace is not workspace:
            _keep(workspace, last.next_refit_at if last else 0)
        return workspace, None
    if last and {*last.workspace.tree.classes} != {*workspace.tree.classes}:
        has_stayed = has_stayed and workspace.log.steps[-1].author != author()  # one's own new classes show at once
    if not (has_stayed and last):
        with _refitting[workspace.name]:
            last = _latest(workspace)  # another may have refitted it while this one waited
            if not (has_stayed and last):
                return _refit(workspace, progress), None
    last.catch_up()
    st.sidebar.caption("The latest edits will show here in a moment.")
    return last.workspace, last


def _key(workspace: Workspace) -> tuple[object, ...]:
    return workspace.folder, workspace.state("labels", "refit")


def _latest(workspace: Workspace) -> Fitted | None:
    key = _key(workspace)
    with _lock:
        return _fitted.get(key)


def _refit(workspace: Workspace, progress: Progress) -> Workspace:
    started = time.monotonic()
    workspace = refit_if_needed(workspace.name, progress=progress)
    pause = min(_PAUSE_OVER_REFIT * (time.monotonic() - started), _LONGEST_PAUSE)
    _keep(workspace, time.monotonic() + pause)
    return workspace


def _keep(workspace: Workspace, next_refit_at: float) -> None:
    if "labels" in workspace.manifest["parts"]:
        with suppress(HcepError):
            _ = workspace.pursuit  # read now, as the next edit may remove its files
    key = _key(workspace)
    with _lock:
        _fitted[key] = Fitted(workspace, next_refit_at)
