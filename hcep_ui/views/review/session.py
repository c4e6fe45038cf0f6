"""One person's session on the Review page: their decisions, their undo, and conflicts with other people's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

import streamlit as st
from cachetools import LRUCache
from markupsafe import Markup

from hcep_core.runtime.progress import silent
from hcep_core.tasks.labels.history import DECISIONS, OutOfDateError, record_step, set_undone
from hcep_core.tasks.labels.lookup import ClassLookup, class_name
from hcep_core.tasks.review.review import Reviewer
from hcep_core.tasks.types import Action, Change, Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.colleagues import release_card
from hcep_ui.components.markup import Send, counted, join, key_button, tag
from hcep_ui.components.widgets import image_tile, inline_progress, navigate, panel

_MOST_CONFLICTS_SHOWN = 8


class _CachedReview(NamedTuple):
    reviewer: Reviewer
    reached: set[tuple[str, frozenset[str]]]
    """Each view, with a state of the workspace that decisions in it have led to. Its list still holds there."""


class _Conflict(NamedTuple):
    """A decision that was refused, because someone else had decided on its ``rows`` first."""

    title: str
    changes: Sequence[Change]
    restoring: Sequence[Change]
    """What brings back the images that it relied on, such as the one copy that it would keep."""
    rows: Sequence[int]


_reviews: LRUCache[str, _CachedReview] = LRUCache(2)
_lock = Lock()


class ReviewSession:
    """A view's list is kept while a person works through it, so that a decision costs no new review."""

    def __init__(self, workspace: Workspace, view: str) -> None:
        self.workspace = workspace
        self._view = view
        self._review = _review_for(workspace, view)
        self.reviewer = self._review.reviewer
        self._conflict_key = f"conflict in {workspace.name} {workspace.stamp('dataset')}"
        # The titles of the steps that were made in this tab, by their numbers.
        self._own_steps: dict[int, str] = st.session_state.setdefault(f"own steps in {workspace.name}", {})
        with st.container():  # always there, so that it never shifts the panels below
            if conflict := st.session_state.get(self._conflict_key):
                self._draw_conflict(conflict)

    @contextmanager
    def reviewing(self) -> Iterator[Reviewer]:
        """The reviewer, with a progress bar for whatever it has yet to compute."""
        with inline_progress() as progress:
            self.reviewer.progress = progress
            try:
                yield self.reviewer
            finally:
                self.reviewer.progress = silent

    @property
    def is_review_current(self) -> bool:
        return self.reviewer.workspace.stamp("labels") == self.workspace.stamp("labels")

    def panel(self, key: str, *content: Any, **actions: Callable[[Send], None]) -> None:
        """A click goes to the action that its ``do`` names, or else into the URL."""
        actions |= {"undo": self._set_undone, "redo": self._set_undone, "again": self._review_again, "teach": _teach}
        panel(key, *content, on_click=lambda sent: actions.get(sent.get("do", ""), navigate)(sent))

    def decide(self, title: str, changes: Sequence[Change], relies_on: Sequence[int] = ()) -> None:
        """On the workspace as this page showed it. If that is out of date, the person is asked again."""
        st.session_state.pop(self._conflict_key, None)
        try:
            if number := record_step(self.workspace, title, changes, relies_on):
                self._own_steps[number] = title
        except OutOfDateError as error:
            kept = {*relies_on, *(change.row for change in changes if change.action in (Action.DISTINCT, Action.USUAL))}
            labels = self.workspace.labelling.texts
            restoring = [Change(row, Action.LABEL, labels[row]) for row in error.rows if row in kept]
            st.session_state[self._conflict_key] = _Conflict(title, changes, restoring, error.rows)
        self._keep_list()

    def label(self, rows: Sequence[int], typed: str, action: Action = Action.CHECK) -> None:
        latest = read_workspace(self.workspace.name)  # keys can be pressed faster than the page is drawn
        lookup = ClassLookup(latest)
        label = lookup.label_for(typed)
        new = "" if lookup.is_class(label) else "the new class "
        title = f"Labelled {self.describe(rows)} as {new}{class_name(latest, label)}"
        self.decide(title, [Change(row, action, label) for row in rows])

    def drop(self, rows: Sequence[int], kept: Sequence[int] = ()) -> None:
        """``kept`` are the copies in whose favour they go."""
        self.decide(f"Dropped {self.describe(rows)}", [Change(row, Action.DROP) for row in rows], kept)

    def has_decided(self, row: int) -> bool:
        """Whether the decision in force on an image was made in this tab."""
        latest = self.workspace.log.latest(*DECISIONS)
        return any(step + 1 in self._own_steps for step in latest.steps[latest.rows == row])

    def describe(self, rows: Sequence[int]) -> str:
        """Some images, as a step's title names them."""
        if len(rows) == 1:
            return f"'{self.workspace.images.file(rows[0]).rpartition('/')[2]}'"
        return counted(len(rows), "image")

    def status(self, is_ranked: bool = True) -> Markup:
        """One's own last edit with its Undo, and whether a ranked list is older than the labels."""
        steps = dict(enumerate(self.workspace.log.steps, 1))
        own = [number for number, step in steps.items() if self._own_steps.get(number) == step.title]
        last = max((number for number in own if not steps[number].undone), default=0)
        parts = []
        if last:
            undo = key_button("Undo", "u", {"do": "undo", "step": last}, "link")
            parts.append(join("Last edit: ", steps[last].title, ". ", undo, " "))
        if undone := next((number for number in own if number > last), None):
            redo = tag("button.link", "Redo", send={"do": "redo", "step": undone}, title=steps[undone].title)
            parts.append(join(redo, " "))
        if is_ranked and not self.is_review_current:
            again = tag("button.link", "Check again", send={"do": "again"})
            parts.append(join("This list dates from before the latest edits. ", again))
        return tag("p.quiet.status", parts)

    def _set_undone(self, sent: Send) -> None:
        set_undone(self.workspace.name, int(sent["step"]), sent["do"] == "undo")
        self._keep_list()
        release_card()
        navigate({"item": None})

    def _keep_list(self) -> None:
        self._review.reached.add((self._view, read_workspace(self.workspace.name).state()))

    def _review_again(self, sent: Send) -> None:
        with _lock:
            _reviews.pop(self.workspace.name, None)

    def _draw_conflict(self, conflict: _Conflict) -> None:
        title, changes, restoring, rows = conflict
        log = self.workspace.log
        latest = log.latest(*DECISIONS)
        titles = [f"{step.author}: {step.title}" if step.author else step.title for step in log.steps]
        theirs = {row: titles[step] for row, step in zip(latest.rows.tolist(), latest.steps, strict=True)}
        images = self.workspace.images
        tiles = [image_tile(images, row, 116, theirs.get(row, "Undone")) for row in rows[:_MOST_CONFLICTS_SHOWN]]
        conflicting = set(rows)
        others = [] if restoring else [change for change in changes if change.row not in conflicting]
        buttons = (
            tag("button.action", "Leave theirs", send={"do": "theirs"}),
            tag("button.plain", f"Apply mine to the other {len(others):,}", send={"do": "both"}) if others else None,
            tag("button.plain", "Use mine instead", send={"do": "mine"}),
        )
        reason = f" Someone else has decided on {counted(len(rows), 'image')} meanwhile. Yours was: {title}."
        heading = tag("p", tag("b.bad", "Your decision was not saved."), reason)
        self.panel(
            "conflict",
            tag(".card.conflict", heading, tag(".gallery", tiles), tag(".wrap.controls", buttons)),
            theirs=lambda _: self.decide(title, []),
            both=lambda _: self.decide(f"{title}, but for {len(rows):,}", others),
            mine=lambda _: self.decide(title, [*restoring, *changes]),
        )


def _teach(sent: Send) -> None:
    navigate({"page": "Discover", "view": "teach", "rows": "-".join(sent["rows"]) or None})


def _review_for(workspace: Workspace, view: str) -> _CachedReview:
    """The cached review, unless the workspace has changed otherwise than by decisions made while in this view."""
    state = workspace.state()
    place = (workspace.name, view, workspace.state("labels", "refit"))
    has_stayed = st.session_state.get("review place") == place
    st.session_state["review place"] = place
    with _lock:
        review = _reviews.get(workspace.name)
        if review and has_stayed:
            review.reached.add((view, state))
        if review is None or (review.reviewer.workspace.state() != state and (view, state) not in review.reached):
            review = _reviews[workspace.name] = _CachedReview(Reviewer(workspace), set())
    return review
