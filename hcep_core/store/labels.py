"""The log of label edits, and the labels that result from replaying it over the source's."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow
import pyarrow.parquet

from hcep_core.datasets.dataset import STAND_IN_CLASS, TRAIN, UNSPLIT, positions
from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.files import read_json, write_json
from hcep_core.store.images import ImageIdentity, ImageSet, match_identities, read_table

_SCHEMA = pyarrow.schema(
    {
        "step": pyarrow.int32(),
        "row": pyarrow.int64(),
        "file": pyarrow.string(),
        "digest": pyarrow.uint64(),
        "action": pyarrow.string(),
        "value": pyarrow.string(),
    }
)


class Action(StrEnum):
    LABEL = "label"
    CHECK = "check"
    """A label from a person who looked at the image, which Review does not doubt again."""
    GUESS = "guess"
    """The machine's label. It holds only while it refines the label that was given, or there is none."""
    DROP = "drop"
    DISTINCT = "distinct"
    """It is to stay, though it has a copy."""
    USUAL = "usual"
    """It is to stay, though it is an outlier."""
    PREDICT = "predict"
    """The answer of the user's own model."""
    SCORE = "score"
    """Its probabilities for its likeliest classes, as JSON."""


class Change(NamedTuple):
    row: int
    action: Action
    value: str = ""


@dataclass(frozen=True)
class Step:
    title: str
    n_images: int
    undone: bool = False
    author: str = ""
    undone_by: str = ""


class Latest(NamedTuple):
    """The last change of some kinds to each image that has one. Every array is (those images,)."""

    rows: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class LabelLog:
    """Every edit to the labels since the source gave them, in steps that can each be undone."""

    steps: tuple[Step, ...]
    changes: pyarrow.Table
    """In order. A row is -1 while its image is not in the workspace."""

    @classmethod
    def empty(cls) -> Self:
        return cls((), _SCHEMA.empty_table())

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_json(folder / "steps.json")
        changes = read_table(folder / "changes.parquet").cast(_SCHEMA)
        return cls(tuple(Step(**step) for step in stored), changes)

    def write(self, folder: Path) -> None:
        write_json(folder / "steps.json", [asdict(step) for step in self.steps])
        pyarrow.parquet.write_table(self.changes, folder / "changes.parquet")

    def with_step(self, title: str, changes: Sequence[Change], images: ImageSet, author: str = "") -> Self:
        rows = np.array([change.row for change in changes], np.int64)
        columns = {
            "step": [len(self.steps)] * len(rows),
            "row": rows,
            "file": images.files(rows),
            "digest": images.digests[rows],
            "action": [change.action.value for change in changes],
            "value": [change.value for change in changes],
        }
        table = pyarrow.concat_tables([self.changes, pyarrow.table(columns, _SCHEMA)])
        step = Step(title, len(set(rows.tolist())), author=author)
        return replace(self, steps=(*self.steps, step), changes=table)

    def with_undone(self, number: int, undone: bool, author: str = "") -> Self:
        steps = list(self.steps)
        steps[number] = replace(steps[number], undone=undone, undone_by=author if undone else "")
        return replace(self, steps=tuple(steps))

    def _column(self, name: str) -> np.ndarray:
        return self.changes[name].to_numpy()

    def _in_force(self) -> np.ndarray:
        return ~np.array([step.undone for step in self.steps], bool)[self._column("step")]

    def latest(self, *actions: Action) -> Latest:
        """Each image's last change of these kinds, among the steps that are not undone."""
        rows = self._column("row")
        kinds = self._column("action")
        matching = np.flatnonzero(self._in_force() & (rows >= 0) & np.isin(kinds, actions))[::-1]
        last = matching[np.unique(rows[matching], return_index=True)[1]]
        return Latest(rows[last], self._column("step")[last], kinds[last], self._column("value")[last])

    def authors(self) -> dict[int, str]:
        """By row, who made the last decision on an image that is in force. The machine's labels are no one's."""
        last = self.latest(Action.LABEL, Action.CHECK, Action.DROP, Action.DISTINCT, Action.USUAL)
        return {row: self.steps[step].author for row, step in zip(last.rows.tolist(), last.steps, strict=True)}

    def revisions(self, n_images: int) -> np.ndarray:
        """(n,): a number for each image that changes with any decision on it, and with undoing one."""
        rows = self._column("row")
        counts = self._in_force() & (rows >= 0) & ~np.isin(self._column("action"), (Action.PREDICT, Action.SCORE))
        return np.bincount(rows[counts], self._column("step")[counts] + 1, n_images)

    def changes_of(self, rows: Collection[int]) -> dict[int, list[Change]]:
        """Every change to some images, in order, whether it has been undone or not."""
        changes: dict[int, list[Change]] = {row: [] for row in rows}
        for row, action, value in zip(*(self._column(name).tolist() for name in Change._fields), strict=True):
            if row in changes:
                changes[row].append(Change(row, Action(action), value))
        return changes

    @property
    def n_waiting(self) -> int:
        """The edited images that are not in the workspace now."""
        return len(set(self._column("file")[self._in_force() & (self._column("row") < 0)]))

    def detached_from(self, files: Collection[str]) -> Self:
        """The log with these files' edits tied to their old pictures, so that only the content can match them."""
        names = [f"{file} (replaced)" if file in files else file for file in self._column("file")]
        return self._with_columns({"file": names})

    def moved_to(self, images: ImageSet, by_name: bool) -> Self:
        """The log with each change at the row where its image is in another dataset, whose name and digest it takes."""
        columns = (self._column(name).tolist() for name in ("file", "digest", "row"))
        edited = [ImageIdentity(*image) for image in zip(*columns, strict=True)]
        present = images.identities()
        places = match_identities(edited, present, by_name)
        now = [present[places[image]] if image in places else image._replace(row=-1) for image in edited]
        return self._with_columns({name: [getattr(image, name) for image in now] for name in ImageIdentity._fields})

    def _with_columns(self, new: Mapping[str, Sequence[object]]) -> Self:
        columns = {name: new.get(name, self.changes[name]) for name in _SCHEMA.names}
        return replace(self, changes=pyarrow.table(columns, _SCHEMA))


class LabelledBy(IntEnum):
    """Who gave an image its label."""

    NOBODY = 0
    SOURCE = 1
    PERSON = 2
    MACHINE = 3


@dataclass(frozen=True)
class Labelling:
    """The labels that result from the source's and the log. Every array is (n,)."""

    tree: Hierarchy
    """The source's own tree, over the current classes."""
    labels: np.ndarray
    """Positions in its classes, or -1 for an image that is dropped or has no label."""
    split: np.ndarray
    """``UNSPLIT`` for those too."""
    by: np.ndarray
    dropped: np.ndarray
    given: np.ndarray
    """The label that the source or a person gave, as text; empty if there is none."""
    is_labelled: bool
    """False if no image has a label, so that the one class is a stand-in."""
    by_names: bool
    """The classes were typed, and some have no training image yet, so the prototypes are still those of their names."""

    @cached_property
    def texts(self) -> np.ndarray:
        """Each image's label, or an empty text."""
        return np.where(self.by == LabelledBy.NOBODY, "", np.array([*self.tree.classes, ""], object)[self.labels])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that a fit could learn from."""
        used = np.flatnonzero(self.labels >= 0)
        ranks = np.argsort(np.argsort(self.tree.classes))
        columns = np.stack([used, ranks[self.labels[used]], self.split[used]]).astype("<i8")
        return hashlib.sha256(json.dumps(sorted(self.tree.classes)).encode() + columns.tobytes()).hexdigest()[:16]


def replay(source: ImageSet, log: LabelLog, left_out: np.ndarray | None = None) -> Labelling:
    """Apply the log to the source's labels. ``left_out`` (n,) marks images to treat as dropped."""
    names = np.array([*source.tree.classes, ""], object)
    given = names[source.labels] if source.is_labelled else np.full(len(source), "", object)
    by = np.where(given == "", LabelledBy.NOBODY, LabelledBy.SOURCE)
    dropped = np.zeros(len(source), bool) if left_out is None else left_out.copy()

    edited = log.latest(Action.LABEL, Action.CHECK, Action.DROP)
    given[edited.rows] = edited.values
    by[edited.rows] = LabelledBy.PERSON
    dropped[edited.rows[edited.actions == Action.DROP]] = True
    edited_at = np.full(len(source), -1)
    edited_at[edited.rows] = edited.steps

    texts = given.copy()
    guessed = log.latest(Action.GUESS)
    refines = [
        not old or new.startswith(f"{old}/") for old, new in zip(given[guessed.rows], guessed.values, strict=True)
    ]
    holds = np.array(refines, bool) & (guessed.steps > edited_at[guessed.rows])
    texts[guessed.rows[holds]] = guessed.values[holds]
    by[guessed.rows[holds]] = LabelledBy.MACHINE

    texts[dropped] = ""
    by[dropped] = LabelledBy.NOBODY
    return _labelling_from(source, texts, by, dropped, given)


def built_labelling(source: ImageSet) -> Labelling:
    """The labels before any edit, and without the images that were added."""
    return replay(source, LabelLog.empty(), left_out=source.batches > 0)


def _labelling_from(
    source: ImageSet, texts: np.ndarray, by: np.ndarray, dropped: np.ndarray, given: np.ndarray
) -> Labelling:
    trained = set(texts[source.split == TRAIN])
    by_names = source.from_names and not trained >= set(source.tree.classes)
    classes = set(source.tree.classes) if by_names else set(texts) - {""}
    is_labelled = bool(classes)
    if not is_labelled:
        classes = {STAND_IN_CLASS}
        texts = np.where(dropped, "", STAND_IN_CLASS)
    tree = graft(source.tree, classes)
    labels = positions(tree, texts.tolist())

    split = np.where(labels < 0, UNSPLIT, source.split).astype(np.int8)
    if not by_names:
        untrained = np.setdiff1d(labels[labels >= 0], labels[split == TRAIN])
        split[np.isin(labels, untrained)] = TRAIN
    return Labelling(
        tree, labels, split, np.where(labels < 0, LabelledBy.NOBODY, by), dropped, given, is_labelled, by_names
    )
