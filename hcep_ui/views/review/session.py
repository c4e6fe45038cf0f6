"""The Review page: one person's decisions, and what happens when someone else has decided first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Self, TypeVar

import streamlit as st
from cachetools import LRUCache
from markupsafe import Markup

from hcep_core.runtime.progress import silent
from hcep_core.tasks.labels.history import DECISIONS, OutOfDateError, record, set_undone
from hcep_core.tasks.review.review import Pending, Reviewer
from hcep_core.tasks.types import Action, Change, Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.markup import Send, counted, join, tag
from hcep_ui.components.widgets import image_tile, inline_progress, navigate, panel

# MERGED The Review page: a decision that was made on images which someone else had decided on meanwhile.
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Conflict:
    workspace: tuple[str, dict[str, str]]
    title: str
    changes: Sequence[Change]
    restoring: Sequence[Change]
    """What brings back the images that the decision relied on, such as the one copy that it would keep."""
    rows: Sequence[int]
    """Those that were decided on meanwhile."""

    @classmethod
    def of(
        cls, seen: Workspace, title: str, changes: Sequence[Change], relies_on: Sequence[int], rows: Sequence[int]
    ) -> Self:
        kept = {*relies_on, *(change.row for change in changes if change.action in (Action.DISTINCT, Action.USUAL))}
        restoring = [Change(row, Action.LABEL, seen.labelling.texts[row]) for row in rows if row in kept]
        return cls((seen.name, seen.stamp("dataset")), title, changes, restoring, rows)

    def is_about(self, workspace: Workspace) -> bool:
        return self.workspace == (workspace.name, workspace.stamp("dataset"))

    @property
    def _on_others(self) -> list[Change]:
        """The part that can be applied whatever was decided meanwhile."""
        clashing = set(self.rows)
        return [] if self.restoring else [change for change in self.changes if change.row not in clashing]

    def decision(self, keep: str) -> tuple[str, list[Change]]:
        """The title and changes for ``mine``, ``both`` or ``theirs``."""
        if keep == "mine":
            return self.title, [*self.restoring, *self.changes]
        return f"{self.title}, but for {len(self.rows):,}", self._on_others if keep == "both" else []

    def card(self, workspace: Workspace) -> Markup:
        said = workspace.log.latest(*DECISIONS)
        steps = dict(zip(said.rows.tolist(), said.steps.tolist(), strict=True))
        tiles = [
            image_tile(workspace.images, row, 116, workspace.log.steps[steps[row]].title if row in steps else "Undone")
            for row in self.rows[:_MOST_SHOWN]
        ]
        n_others = len(self._on_others)
        buttons = (
            tag("button.action", "Leave theirs", send={"keep": "theirs"}),
            tag("button.plain", f"Apply mine to the other {n_others:,}", send={"keep": "both"}) if n_others else None,
            tag("button.plain", "Use mine instead", send={"keep": "mine"}),
        )
        sentence = (
            f" Someone else has decided on {counted(len(self.rows), 'image')} meanwhile. Yours was: {self.title}."
        )
        return tag(
            ".card.conflict",
            tag("p", tag("b.bad", "Your decision was not saved."), sentence),
            tag(".gallery", tiles),
            tag(".wrap.controls", buttons),
        )


# MERGED The Review page: one list, kept while a person works through it, so that a decision costs no new review.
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


class ReviewSession:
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
