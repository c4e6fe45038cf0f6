"""Working beside other people: their changes reach an open page, and no two are given the same card."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.widgets import repeat_notices

_SECONDS_BETWEEN_LOOKS = 1


class Card(NamedTuple):
    workspace: str
    row: int


_held: dict[str, Card] = {}
"""The card that each session is showing."""
_lock = Lock()


def follow_changes(workspace: Workspace) -> None:
    """Draw the page again whenever a colleague or a job changes the workspace. Call it last."""
    if not st.session_state.pop("has card", False):
        release_card()
    st.fragment(_look_for_changes, run_every=_SECONDS_BETWEEN_LOOKS)(workspace.name, _state(workspace))


def _state(workspace: Workspace) -> set[str]:
    """Without what any page may store by being opened, so that pages never set each other off."""
    return {entry["folder"] for artifact, entry in workspace.manifest["parts"].items() if artifact != "refit"}


def _look_for_changes(name: str, drawn: set[str]) -> None:
    context = get_script_run_ctx()
    with suppress(HcepError, OSError):  # the next click says what has become of it
        if context and context.fragment_ids_this_run and _state(read_workspace(name)) != drawn:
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
