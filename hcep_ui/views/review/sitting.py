"""The Review page: one list, kept while a person works through it, so that a decision costs no new review."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache
from markupsafe import Markup

from hcep_core.errors import HcepError
from hcep_core.progress import silent
from hcep_core.store.label_log import Change
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.label_edits import record, set_undone
from hcep_core.tasks.reviewing.reviewer import Pending, Reviewer
from hcep_ui.components.markup import Send, join, tag
from hcep_ui.components.widgets import inline_progress, navigate

T = TypeVar("T")


@dataclass
class _Kept:
    reviewer: Reviewer
    reached: set[tuple[str, object]] = field(default_factory=set)
    """Each view, with a state of the workspace that decisions in it have led to."""
    steps: set[int] = field(default_factory=set)
    """The numbers of the steps that were made here."""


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
        latest = read_workspace(self.workspace.name)
        if latest.stamp("dataset") != self.workspace.stamp("dataset"):
            raise HcepError("The workspace has been built again meanwhile, so that was not saved. Look again.")
        return latest

    def _then_remember(self, write: Callable[[Workspace], object]) -> None:
        write(self.latest())
        self._kept.reached.add((self._view, _state(self.latest())))

    def decide(self, title: str, changes: Sequence[Change]) -> None:
        self._then_remember(lambda workspace: record(workspace, title, changes))
        if changes:
            self._kept.steps.add(len(self.latest().log.steps))

    def handle(self, sent: Send) -> None:
        """Whatever is not a view's own to handle."""
        if "undo" in sent:
            self._then_remember(lambda workspace: set_undone(workspace, int(sent["undo"]), True))
            navigate({"item": None})
        elif "redo" in sent:
            self._then_remember(lambda workspace: set_undone(workspace, int(sent["redo"]), False))
        elif "again" in sent:
            with _lock:
                _kept.pop(self.workspace.name, None)
        else:
            navigate(sent)

    def status(self, is_ranked: bool = True) -> Markup:
        """The last edit with its Undo, and whether the list is older than it."""
        steps = list(enumerate(self.workspace.log.steps, 1))
        in_force = [(number, step) for number, step in steps if not step.undone]
        last = []
        if in_force:
            number, step = in_force[-1]
            key = "u" if number in self._kept.steps else None  # a stray key must not undo work from elsewhere
            undo = tag("button.link", "Undo ", key and tag("kbd", "U"), send={"undo": number}, data_key=key)
            last.append(join("Last edit: ", step.title, ". ", undo, " "))
        if steps and steps[-1][1].undone:
            number = in_force[-1][0] + 1 if in_force else 1
            last.append(join(tag("button.link", "Redo", send={"redo": number}, title=steps[number - 1][1].title), " "))
        older = None
        if is_ranked and self.reviewer.workspace.stamp("labels") != self.workspace.stamp("labels"):
            older = join(
                "This list dates from before your edits. ", tag("button.link", "Check again", send={"again": 1})
            )
        return tag("p.quiet.status", last, older)
