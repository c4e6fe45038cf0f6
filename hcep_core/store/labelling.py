"""The labels as they stand: the source's, with the log played over them."""

import hashlib
import json
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from hcep_core.datasets.dataset import STAND_IN_CLASS, TRAIN, UNSPLIT, positions
from hcep_core.hierarchy.grafting import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.images import ImageSet
from hcep_core.store.label_log import Action, LabelLog


class By(IntEnum):
    """Who gave an image its label."""

    NOBODY = 0
    SOURCE = 1
    PERSON = 2
    MACHINE = 3


@dataclass(frozen=True)
class Labelling:
    """Every array is (n,)."""

    tree: Hierarchy
    """The source's own, over the classes that there are now."""
    labels: np.ndarray
    """Positions in its classes, or -1 for an image that is dropped or has no label."""
    split: np.ndarray
    """``UNSPLIT`` for those too."""
    by: np.ndarray
    dropped: np.ndarray
    beneath: np.ndarray
    """The label that the source or a person gave, as text; empty if there is none."""
    is_labelled: bool
    """False if no image has a label, so that the one class is a stand-in."""
    by_names: bool
    """The classes were typed, and some have no training image yet, so the prototypes are still those of their names."""

    @cached_property
    def texts(self) -> np.ndarray:
        """Each image's label, or an empty text."""
        return np.where(self.by == By.NOBODY, "", np.array([*self.tree.classes, ""], object)[self.labels])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that a fit could learn from."""
        used = np.flatnonzero(self.labels >= 0)
        ranks = np.argsort(np.argsort(self.tree.classes))
        columns = np.stack([used, ranks[self.labels[used]], self.split[used]]).astype("<i8")
        return hashlib.sha256(json.dumps(sorted(self.tree.classes)).encode() + columns.tobytes()).hexdigest()[:16]


def play(source: ImageSet, log: LabelLog, left_out: np.ndarray | None = None) -> Labelling:
    """``left_out`` (n,) marks images to treat as dropped."""
    names = np.array([*source.tree.classes, ""], object)
    beneath = names[source.labels] if source.is_labelled else np.full(len(source), "", object)
    by = np.where(beneath == "", By.NOBODY, By.SOURCE)
    dropped = np.zeros(len(source), bool) if left_out is None else left_out.copy()

    said = log.latest(Action.LABEL, Action.CHECK, Action.DROP)
    beneath[said.rows] = said.values
    by[said.rows] = By.PERSON
    dropped[said.rows[said.actions == Action.DROP]] = True
    said_at = np.full(len(source), -1)
    said_at[said.rows] = said.steps

    texts = beneath.copy()
    guessed = log.latest(Action.GUESS)
    refines = [
        not old or new.startswith(f"{old}/") for old, new in zip(beneath[guessed.rows], guessed.values, strict=True)
    ]
    holds = np.array(refines, bool) & (guessed.steps > said_at[guessed.rows])
    texts[guessed.rows[holds]] = guessed.values[holds]
    by[guessed.rows[holds]] = By.MACHINE

    texts[dropped] = ""
    by[dropped] = By.NOBODY
    return _arranged(source, texts, by, dropped, beneath)


def built_labelling(source: ImageSet) -> Labelling:
    """Before any edit, and without the images that were added."""
    return play(source, LabelLog.empty(), left_out=source.batches > 0)


def _arranged(
    source: ImageSet, texts: np.ndarray, by: np.ndarray, dropped: np.ndarray, beneath: np.ndarray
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
    return Labelling(tree, labels, split, np.where(labels < 0, By.NOBODY, by), dropped, beneath, is_labelled, by_names)
