"""The Review page: a decision that was made on images which someone else had decided on meanwhile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from markupsafe import Markup

from hcep_core.store.label_log import Action, Change
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.label_edits import DECISIONS
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.widgets import image_tile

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
