"""The Review page: one list, kept while a person works through it, so that a decision costs no new review."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import TypeVar

import streamlit as st
from cachetools import LRUCache
from markupsafe import Markup

from hcep_core.progress import silent
from hcep_core.store.label_log import Change
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.label_edits import OutOfDateError, record, set_undone
from hcep_core.tasks.reviewing.reviewer import Pending, Reviewer
from hcep_ui.components.markup import Send, join, tag
from hcep_ui.components.widgets import inline_progress, navigate, panel
from hcep_ui.views.review.conflicts import Conflict

T = TypeVar("T")
_CONFLICT = "conflict to settle"


@dataclass
class _Kept:
    reviewer: Reviewer
    reached: set[tuple[str, object]] = field(default_factory=set)
    """Each view, with a state of the workspace that decisions in it have led to."""


_kept: LRUCache[str, _Kept] = LRUCache(2)
_lock = Lock()


def _state(workspace: Workspace) -> object:
    return frozenset(part["folder"] for part in workspace.manifest["parts"].values())


class Sitting:
    def __init__(self, workspace: Workspace, view: str) -> None:
        self.workspace = workspace
        self._view = view
        with _lock:
            kept = _kept.get(workspace.name)
            is_same = kept is not None and _state(kept.reviewer.workspace) == _state(workspace)
            if kept is None or not (is_same or (view, _state(workspace)) in kept.reached):
                kept = _kept[workspace.name] = _Kept(Reviewer(workspace))
        self._kept = kept
        self.reviewer = kept.reviewer
        with st.container():  # always there, lest it shift the panels below
            self._draw_conflict()

    def pending(self, ask: Callable[[Pending], T]) -> T:
        with self.showing_progress():
            return ask(Pending(self.reviewer, self.workspace))

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with inline_progress() as progress:
            self.reviewer.progress = progress
            try:
                yield
            finally:
                self.reviewer.progress = silent

    def latest(self) -> Workspace:
        """Keys can be pressed faster than the page is drawn."""
        return read_workspace(self.workspace.name)

    def _keep_list(self) -> None:
        self._kept.reached.add((self._view, _state(self.latest())))

    @property
    def _own_steps(self) -> dict[int, str]:
        """The titles of the steps that were made in this tab, by their numbers."""
        return st.session_state.setdefault(f"own steps in {self.workspace.name}", {})

    def decide(self, title: str, changes: Sequence[Change], relies_on: Sequence[int] = ()) -> None:
        """On the workspace as this page showed it. If that is out of date, the person is asked again."""
        st.session_state.pop(_CONFLICT, None)
        try:
            if number := record(self.workspace, title, changes, relies_on):
                self._own_steps[number] = title
        except OutOfDateError as error:
            st.session_state[_CONFLICT] = Conflict.of(self.workspace, title, changes, relies_on, error.rows)
        self._keep_list()

    def handle(self, sent: Send) -> None:
        """Whatever is not a view's own to handle."""
        if "undo" in sent or "redo" in sent:
            set_undone(self.workspace.name, int(sent.get("undo") or sent["redo"]), "undo" in sent)
            self._keep_list()
            navigate({"item": None})
        elif "again" in sent:
            with _lock:
                _kept.pop(self.workspace.name, None)
        else:
            navigate(sent)

    def _draw_conflict(self) -> None:
        conflict: Conflict | None = st.session_state.get(_CONFLICT)
        if conflict and conflict.is_about(self.workspace):
            panel("conflict", conflict.card(self.workspace), on_click=lambda sent: self._settle(conflict, sent))

    def _settle(self, conflict: Conflict, sent: Send) -> None:
        self.decide(*conflict.decision(str(sent["keep"])))

    def status(self, is_ranked: bool = True) -> Markup:
        """One's own last edit with its Undo, and whether the list is older than the labels."""
        steps = enumerate(self.workspace.log.steps, 1)
        own = [(number, step) for number, step in steps if self._own_steps.get(number) == step.title]
        in_force = [(number, step) for number, step in own if not step.undone]
        last = []
        if in_force:
            number, step = in_force[-1]
            undo = tag("button.link", "Undo ", tag("kbd", "U"), send={"undo": number}, data_key="u")
            last.append(join("Last edit: ", step.title, ". ", undo, " "))
        if undone := [(number, step) for number, step in own if not in_force or number > in_force[-1][0]]:
            number, step = undone[0]
            last.append(join(tag("button.link", "Redo", send={"redo": number}, title=step.title), " "))
        older = None
        if is_ranked and self.reviewer.workspace.stamp("labels") != self.workspace.stamp("labels"):
            older = join(
                "This list dates from before your edits. ", tag("button.link", "Check again", send={"again": 1})
            )
        return tag("p.quiet.status", last, older)
