"""Doing something at a click, and saying what came of it."""

import logging
from collections.abc import Callable
from typing import Any

import streamlit as st

from hcep_core.runtime.errors import HcepError, describe_error
from hcep_ui.components.markup import markdown


def explain_failure(error: Exception) -> str:
    if not isinstance(error, HcepError | OSError):
        logging.getLogger("hcep").exception("A page failed")
    return markdown(describe_error(error))


def attempt(action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """For callbacks, which run before the page: a failure is kept, and shown at the top of the window."""
    attempt_at("failure", action, *arguments, **options)


def attempt_at(place: str, action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """The same, with the failure shown by ``show_failure(place)``, beside the form that it is about."""
    try:
        action(*arguments, **options)
    except Exception as error:
        st.session_state[place] = explain_failure(error)


def show_failure(place: str) -> None:
    if failure := st.session_state.pop(place, None):
        st.error(failure)


def announce(text: str) -> None:
    """Say at the top of the window, once the page is drawn again, what an action has done."""
    said = [st.session_state.get("announcement"), markdown(text)]
    st.session_state["announcement"] = " ".join(filter(None, said))


def action_button(label: str, action: Callable[[], Any], **style: Any) -> None:
    """For an action that depends on fields above the button.

    A callback would hold their values from before the click, and so miss what was typed without Enter.
    """
    if st.button(label, **style):
        attempt(action)
        st.rerun()
