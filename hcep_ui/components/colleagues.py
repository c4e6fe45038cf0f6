"""Working beside other people: their changes reach an open page at little cost, and no two get the same card."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

import streamlit as st
from streamlit.runtime import forward_msg_queue
from streamlit.runtime.scriptrunner import get_script_run_ctx

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.refits import Fitted
from hcep_ui.components.widgets import repeat_notices

_SECONDS_ON_REVIEW = 2
_SECONDS_ELSEWHERE = 5

# A run that starts makes Streamlit discard its unsent messages, even the answer that an upload or a download waits for.
# Here runs start unasked, so those answers must be kept. There is no public way to say so.
if hasattr(forward_msg_queue, "_LIFECYCLE_MSG_TYPES"):
    forward_msg_queue._LIFECYCLE_MSG_TYPES |= {"file_urls_response", "backend_operation_response"}


class Card(NamedTuple):
    workspace: str
    row: int


_held: dict[str, Card] = {}
"""The card that each session is showing."""
_lock = Lock()


def follow_changes(workspace: Workspace, page: str, behind: Fitted | None) -> None:
    """Draw the page again whenever a colleague or a job changes the workspace. Call it last.

    A page that is ``behind`` the labels waits for their refit.
    """
    if not st.session_state.pop("has card", False):
        release_card()
    unseen = ("refit", "labels") if behind else ("refit",)  # any page may store a refit, and must not set others off
    drawn = workspace.state(*unseen)
    name = workspace.name  # the fragment outlives the run, and is not to hold the workspace

    def has_changed() -> bool:
        return bool(behind and behind.catch_up()) or read_workspace(name).state(*unseen) != drawn

    look = st.fragment(_look_for_changes, run_every=_SECONDS_ON_REVIEW if page == "Review" else _SECONDS_ELSEWHERE)
    look(has_changed, st.query_params.to_dict())


def _look_for_changes(has_changed: Callable[[], bool], query: dict[str, str]) -> None:
    """A request that crossed the last run bears the URL from before it. So only a URL that is seen twice counts."""
    context = get_script_run_ctx()
    if not context or not context.fragment_ids_this_run:
        st.session_state["last look"] = query
        return
    asked = st.query_params.to_dict()
    is_settled = asked == st.session_state.get("last look")
    st.session_state["last look"] = asked
    with suppress(HcepError, OSError):  # the next click says what has become of it
        if is_settled and (asked != query or has_changed()):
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
