"""The `labels` part: all that has been said of the images since the source labelled them, step by step."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow
import pyarrow.parquet

from hcep_core.store.files import write_json
from hcep_core.store.images import ImageSet, blocks_of

_SCHEMA = pyarrow.schema(
    {
        "step": pyarrow.int32(),
        "row": pyarrow.int64(),
        "file": pyarrow.string(),
        "digest": pyarrow.string(),
        "action": pyarrow.string(),
        "value": pyarrow.string(),
    }
)
_BY_POSITION = re.compile(r".*\.npz\[\d+\]", re.IGNORECASE | re.DOTALL)


class Action(StrEnum):
    LABEL = "label"
    CHECK = "check"
    """A label from a person who looked at the image, which Review does not doubt again."""
    GUESS = "guess"
    """The machine's label. It holds only while it refines the label beneath it, or there is none."""
    DROP = "drop"
    DISTINCT = "distinct"
    """It is to stay, though it has a copy."""
    USUAL = "usual"
    """It is to stay, though it is an outlier."""
    PREDICT = "predict"
    """The answer of the user's own model."""


class Change(NamedTuple):
    row: int
    action: Action
    value: str = ""


@dataclass(frozen=True)
class Step:
    title: str
    n_images: int
    undone: bool = False


class Latest(NamedTuple):
    """Each is (images that have such a change,)."""

    rows: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    values: np.ndarray


def digest_of(embedding: np.ndarray) -> str:
    """It tells an image by its content, whatever its name and row."""
    return hashlib.blake2b(np.asarray(embedding, "<f4").tobytes(), digest_size=8).hexdigest()


def digests_of(images: ImageSet, rows: np.ndarray) -> list[str]:
    return [digest_of(embedding) for block, _ in blocks_of(images.embeddings, rows) for embedding in block]


@dataclass(frozen=True)
class LabelLog:
    steps: tuple[Step, ...]
    changes: pyarrow.Table
    """In order. A row is -1 while its image is not in the workspace."""
    dataset: str
    """The identity of the dataset that the rows are of."""

    @classmethod
    def empty(cls, dataset: str) -> Self:
        return cls((), _SCHEMA.empty_table(), dataset)

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = json.loads((folder / "steps.json").read_bytes())
        changes = pyarrow.parquet.ParquetFile(folder / "changes.parquet").read().cast(_SCHEMA)
        return cls(tuple(Step(**step) for step in stored["steps"]), changes, stored["dataset"])

    def write(self, folder: Path) -> None:
        write_json(folder / "steps.json", {"dataset": self.dataset, "steps": [asdict(step) for step in self.steps]})
        pyarrow.parquet.write_table(self.changes, folder / "changes.parquet")

    def with_step(self, title: str, changes: Sequence[Change], images: ImageSet) -> Self:
        rows = np.array([change.row for change in changes], np.int64)
        columns = {
            "step": [len(self.steps)] * len(rows),
            "row": rows,
            "file": images.files(rows),
            "digest": digests_of(images, rows),
            "action": [change.action.value for change in changes],
            "value": [change.value for change in changes],
        }
        table = pyarrow.concat_tables([self.changes, pyarrow.table(columns, _SCHEMA)])
        return replace(self, steps=(*self.steps, Step(title, len(set(rows.tolist())))), changes=table)

    def with_undone(self, number: int, undone: bool) -> Self:
        steps = list(self.steps)
        steps[number] = replace(steps[number], undone=undone)
        return replace(self, steps=tuple(steps))

    def _column(self, name: str) -> np.ndarray:
        return self.changes[name].to_numpy()

    def _in_force(self) -> np.ndarray:
        return ~np.array([step.undone for step in self.steps], bool)[self._column("step")]

    def latest(self, *actions: Action) -> Latest:
        """Each image's last change of these kinds, among the steps in force."""
        rows = self._column("row")
        kinds = self._column("action")
        matching = np.flatnonzero(self._in_force() & (rows >= 0) & np.isin(kinds, actions))[::-1]
        last = matching[np.unique(rows[matching], return_index=True)[1]]
        return Latest(rows[last], self._column("step")[last], kinds[last], self._column("value")[last])

    @property
    def n_waiting(self) -> int:
        """The edited images that are not in the workspace now."""
        return len(set(self._column("file")[self._in_force() & (self._column("row") < 0)]))

    def moved_to(self, images: ImageSet, dataset: str) -> Self:
        """With each change at the row where its image is in another dataset."""
        if dataset == self.dataset:
            return self
        edited = list(zip(self._column("file"), self._column("digest"), self._column("row").tolist(), strict=True))
        places = _find_images(set(edited), images)
        rows = pyarrow.array([places.get(image, -1) for image in edited], pyarrow.int64())
        return replace(self, changes=self.changes.set_column(1, "row", rows), dataset=dataset)


_Edited = tuple[str, str, int]
"""An image's file and digest when it was edited, and its last known row."""


def _find_images(edited: set[_Edited], images: ImageSet) -> dict[_Edited, int]:
    """By name and content; else by content, as after a move; else by name, as after embedding anew."""
    everyone = np.arange(len(images))
    present = list(zip(images.files(everyone), digests_of(images, everyone), strict=True))

    def by_both(file: str, digest: str) -> object:
        return file, digest

    def by_content(file: str, digest: str) -> object:
        return digest

    def by_name(file: str, digest: str) -> object:
        return (file, digest) if _BY_POSITION.fullmatch(file) else file

    places: dict[_Edited, int] = {}
    for key_of in (by_both, by_content, by_name):
        taken = set(places.values())
        free = defaultdict(list)
        for row, image in enumerate(present):
            if row not in taken:
                free[key_of(*image)].append(row)
        for file, digest, row in edited - places.keys():
            found = free.get(key_of(file, digest), [])
            if len(found) == 1:
                places[file, digest, row] = found[0]
            elif row in found:
                places[file, digest, row] = row
    return places
