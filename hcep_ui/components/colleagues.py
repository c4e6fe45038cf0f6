"""Working beside other people: their changes reach an open page at little cost, and no two get the same card."""

import time
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

import streamlit as st
from cachetools import LRUCache
from streamlit.runtime.scriptrunner import get_script_run_ctx

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress
from hcep_core.tasks.labels.history import refit_if_needed
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.widgets import repeat_notices

_SECONDS_ON_REVIEW = 2
_SECONDS_ELSEWHERE = 5
_SECONDS_BETWEEN_REFITS = 20


class _Refit(NamedTuple):
    at: float
    workspace: Workspace


class Card(NamedTuple):
    workspace: str
    row: int


_held: dict[str, Card] = {}
"""The card that each session is showing."""
_lock = Lock()
_refits: LRUCache[tuple[object, ...], _Refit] = LRUCache(6)
_refitting = Lock()


def note_page(page: str) -> None:
    st.session_state["has stayed"] = st.session_state.get("last page") == page
    st.session_state["last page"] = page


def with_classifier(workspace: Workspace, progress: Progress) -> Workspace:
    """Refitted to its labels. While colleagues edit them, those who stay on a page share one refit for some seconds."""
    key = (workspace.folder, _state(workspace, "labels"), frozenset(workspace.tree.classes))
    last = _refits.get(key)
    if not workspace.needs_refit:
        return workspace
    if st.session_state.get("has stayed") and last and time.monotonic() < last.at + _SECONDS_BETWEEN_REFITS:
        st.session_state["refit due"] = last.at + _SECONDS_BETWEEN_REFITS
        st.sidebar.caption("The latest edits will show here in a moment.")
        return last.workspace
    if last:
        _refits[key] = last._replace(at=time.monotonic())  # so that the others go on with that one meanwhile
    with _refitting:
        if (latest := _refits.get(key)) and not last and st.session_state.get("has stayed"):
            return latest.workspace  # another has refitted it while this one waited
        workspace = refit_if_needed(workspace.name, progress=progress)
        with suppress(HcepError):
            _ = workspace.pursuit  # read now, as the next edit may remove its files
        _refits[key] = _Refit(time.monotonic(), workspace)
    return workspace


def follow_changes(workspace: Workspace, page: str) -> None:
    """Draw the page again whenever a colleague or a job changes the workspace. Call it last."""
    if not st.session_state.pop("has card", False):
        release_card()
    look = st.fragment(_look_for_changes, run_every=_SECONDS_ON_REVIEW if page == "Review" else _SECONDS_ELSEWHERE)
    look(workspace.name, _state(workspace), st.query_params.to_dict(), st.session_state.pop("refit due", 0))


def _state(workspace: Workspace, *but_for: str) -> frozenset[str]:
    """Without what any page may store by being opened, so that pages never set each other off."""
    parts = workspace.manifest["parts"]
    return frozenset(entry["folder"] for artifact, entry in parts.items() if artifact not in ("refit", *but_for))


def _look_for_changes(name: str, drawn: frozenset[str], query: dict[str, str], not_before: float) -> None:
    """A request that crossed the last run bears the URL from before it. So only a URL that is seen twice counts."""
    context = get_script_run_ctx()
    if not context or not context.fragment_ids_this_run:
        st.session_state["last look"] = query
        return
    asked = st.query_params.to_dict()
    is_settled = asked == st.session_state.get("last look")
    st.session_state["last look"] = asked
    with suppress(HcepError, OSError):  # the next click says what has become of it
        if is_settled and (asked != query or (time.monotonic() > not_before and _state(read_workspace(name)) != drawn)):
            repeat_notices()
            st.rerun()


def _session() -> str:
    context = get_script_run_ctx()
    return context.session_id if context else ""


def release_card() -> None:
    with _lock:
        _held.pop(_session(), None)


def take_card(workspace: str, rows: Sequence[int], asked: int | None = None) -> tuple[int, set[int]]:
    """The image that this session is to show, and those that others are showing.

    That is the first free one from the row ``asked`` for, or else from the one that it has. If none is, one is shared.
    """
    me = _session()
    with _lock:
        for session in list(_held):
            if session != me and not (st.runtime.exists() and st.runtime.get_instance().is_active_session(session)):
                del _held[session]
        cards = {session: card.row for session, card in _held.items() if card.workspace == workspace}
        own = cards.pop(me, None)
        taken = set(cards.values())
        start = next((rows.index(row) for row in (asked, own) if row in rows), 0)
        free = (row for row in [*rows[start:], *rows[:start]] if row == own or row not in taken)
        chosen = next(free, rows[start])
        _held[me] = Card(workspace, chosen)
    st.session_state["has card"] = True
    return chosen, taken
