"""Reviewing a workspace: wrong labels, duplicates, outliers, weak groups and unconfirmed images."""

from functools import cached_property
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.linalg.neighbours import Neighbours, nearest
from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.metrics import leak_note, mean_without
from hcep_core.review.duplicates import first_copies
from hcep_core.review.suspects import PROBABLY_WRONG as PROBABLY_WRONG
from hcep_core.review.suspects import LabelScores, find_outliers, score_labels, with_second_opinion
from hcep_core.runtime.devices import computing_on
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.labels import Action, LabelledBy
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.held_out import class_labels, classify, measure_on
from hcep_core.tasks.labels.predictions import apply_predictions, own_probabilities, predictions_of
from hcep_core.tasks.labels.relabel import TableFile
from hcep_core.tasks.leakage import leaked_among, miniatures_of
from hcep_core.tasks.review.weak_groups import Errors, WeakGroupRecord, errors_of_predictions, weak_groups_of

_NEIGHBOURS = 10
_LEAST_LISTED_PROBABILITY = 0.02

Answers = Literal["prediction", "held-out"]


class Suspect(TypedDict):
    row: int
    file: str
    label: str
    suggested: str
    score: float
    """The probability that the label is wrong."""


class Outlier(TypedDict):
    row: int
    file: str
    score: float
    """Its distance from its nearest images, as a multiple of the usual one."""


class Unsure(TypedDict):
    row: int
    file: str
    label: str | None
    """Its machine label, if it has one."""
    suggested: str
    confidence: float


class Leakage(TypedDict):
    """Of the default method on the test images."""

    n_test: int
    n_leaked: int
    """Those with a copy, or another image of their burst, clip or group, outside the test set."""
    accuracy: float
    accuracy_without: float | None
    measure: str


class ReviewReport(TypedDict):
    suspects: list[Suspect]
    duplicates: list[list[int]]
    outliers: list[Outlier]
    weak_groups: list[WeakGroupRecord]
    answers: Answers
    """Whose answers the weak groups are about."""
    accuracy: float | None
    """Of those answers, on the ``n_answered`` images that have a label too."""
    n_answered: int
    leakage: Leakage | None
    unsure: list[Unsure]
    notes: list[str]


def review_workspace(
    workspace: str,
    *,
    predictions: str | Path | None = None,
    encoding: str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> ReviewReport:
    """What needs a look, worst first, as ``hcep review`` gives it.

    ``predictions`` is a table of ``file`` (or ``row``) and ``prediction``: your own model's answers, which are kept.
    """
    warnings = []
    if predictions is not None:
        warnings = apply_predictions(read_workspace(workspace, device), TableFile.at(predictions, encoding))
    report = Reviewer(read_workspace(workspace, device), progress).report()
    return {**report, "notes": [*warnings, *report["notes"]]}


def describe_leakage(leakage: Leakage) -> str:
    note = leak_note(leakage["n_leaked"], leakage["n_test"])
    without = leakage["accuracy_without"]
    if without is None:
        return note
    return f"{note} The {leakage['measure']} is {leakage['accuracy']:.1%} with them, and {without:.1%} without."


class Reviewer:
    """Each list is computed once, when it is first asked for.

    A method that takes a ``latest`` state of the workspace gives what is left of its list after the decisions in that.
    So a person can work through a list without waiting for a new review after each decision.
    """

    def __init__(self, workspace: Workspace, progress: Progress = silent) -> None:
        self.workspace = workspace
        self.progress = progress
        self._images = workspace.require_images()
        self._now = workspace.labelling
        self._rows = np.flatnonzero(~self._now.dropped)
        self._labelled_rows = np.flatnonzero(self._now.by != LabelledBy.NOBODY)

    def report(self) -> ReviewReport:
        wrong = self.errors.wrong
        return ReviewReport(
            suspects=self.suspects(self.workspace),
            duplicates=self.duplicates(self.workspace),
            outliers=self.outliers(self.workspace),
            weak_groups=self.weak_groups,
            answers=self.answers,
            accuracy=float(1 - wrong.mean()) if len(wrong) else None,
            n_answered=len(wrong),
            leakage=self.leakage,
            unsure=self.unsure(self.workspace),
            notes=self.trusted_errors.notes,
        )

    def suspects(self, latest: Workspace) -> list[Suspect]:
        """Labels that may be wrong, the most probable first."""
        is_open = ~_settled(latest, Action.CHECK, Action.LABEL) | (latest.labelling.by == LabelledBy.MACHINE)
        labels = latest.labelling.texts
        return [each for each in self._suspects if is_open[each["row"]] and labels[each["row"]] == each["label"]]

    @cached_property
    def _suspects(self) -> list[Suspect]:
        scores = self._label_scores
        if scores is None:
            return []
        count = np.count_nonzero(scores.p_wrong >= _LEAST_LISTED_PROBABILITY)
        order = np.argsort(-scores.p_wrong, kind="stable")[:count]
        return [
            Suspect(
                row=row,
                file=self._images.file(row),
                label=self._now.texts[row],
                suggested=self.workspace.tree.classes[scores.suggested[number]],
                score=float(scores.p_wrong[number]),
            )
            for number, row in zip(order, self._labelled_rows[order].tolist(), strict=True)
        ]

    @cached_property
    def _label_scores(self) -> LabelScores | None:
        """For ``_labelled_rows``, by cross-validation that keeps copies together. None without two classes."""
        tree = self.workspace.tree
        rows = self._labelled_rows
        y = self._images.targets(tree)[rows]
        if len(np.unique(y)) < 2:
            return None
        copies = self._first_copies[np.searchsorted(self._rows, rows)]
        _, firsts, sets = np.unique(copies, return_index=True, return_inverse=True)
        seed = self.workspace.seed
        with computing_on(self.workspace.device):
            scores = score_labels(self._x_of(rows), y, tree.parents[tree.leaves], firsts[sets], seed, self.progress)
        probabilities = own_probabilities(self.workspace, rows)
        return (
            scores
            if probabilities is None
            else with_second_opinion(scores, probabilities, y, tree.parents[tree.leaves])
        )

    def duplicates(self, latest: Workspace) -> list[list[int]]:
        """Sets of copies. Those that leak into the test set come first, then those with two labels, then the larger."""
        settled = _settled(latest, Action.DISTINCT)
        remaining = ([row for row in rows if not latest.labelling.dropped[row]] for rows in self._duplicates)
        return [rows for rows in remaining if len(rows) > 1 and not settled[rows].all()]

    @cached_property
    def _duplicates(self) -> list[list[int]]:
        by_first: dict[int, list[int]] = {}
        for row, first in zip(self._rows.tolist(), self._first_copies.tolist(), strict=True):
            by_first.setdefault(first, []).append(row)
        sets = (rows for rows in by_first.values() if len(rows) > 1)
        return sorted(sets, key=lambda rows: (not self.leaks(rows), not self.has_two_labels(rows), -len(rows)))

    def leaks(self, rows: list[int]) -> bool:
        """Whether some images are in the test set, and others in another split."""
        splits = {split for split in self._images.split[rows].tolist() if split >= 0}
        return TEST in splits and len(splits) > 1

    def has_two_labels(self, rows: list[int]) -> bool:
        return len(set(self._now.texts[rows]) - {""}) > 1

    @cached_property
    def leakage(self) -> Leakage | None:
        """None if no test image is leaked."""
        test = np.flatnonzero(self._images.split == TEST)
        leaked = leaked_among(self.workspace, test)
        if not leaked.any() or len(self.workspace.tree.leaves) < 2:
            return None
        leaves, _ = classify(self.workspace.pursuit, self._images, test)
        right = leaves == self.workspace.leaves[test]
        return Leakage(
            n_test=len(test),
            n_leaked=int(leaked.sum()),
            accuracy=float(right.mean()),
            accuracy_without=mean_without(right, leaked),
            measure=measure_on(self.workspace, test),
        )

    def outliers(self, latest: Workspace) -> list[Outlier]:
        """Images that lie far from all others, the farthest first."""
        is_open = ~_settled(latest, Action.USUAL)
        labels = latest.labelling.texts
        scores = {int(self._rows[number]): score for number, score in find_outliers(self._neighbours).items()}
        return [
            Outlier(row=row, file=self._images.file(row), score=score)
            for row, score in scores.items()
            if is_open[row] and labels[row] == self._now.texts[row]
        ]

    def nearest_to(self, row: int, count: int) -> list[int]:
        number = np.searchsorted(self._rows, row)
        found = self._neighbours.rows[number][np.isfinite(self._neighbours.distances[number])]
        return self._rows[found[:count]].tolist()

    def unsure(self, latest: Workspace) -> list[Unsure]:
        """The images that no person has labelled, least confident first."""
        settled = latest.labelling.dropped | (latest.labelling.by == LabelledBy.PERSON)
        return [each for each in self._unsure if not settled[each["row"]]]

    @cached_property
    def _unsure(self) -> list[Unsure]:
        tree = self.workspace.tree
        rows = self._rows[np.isin(self._now.by[self._rows], (LabelledBy.NOBODY, LabelledBy.MACHINE))]
        if not len(rows) or len(tree.leaves) < 2:
            return []
        leaves, confidence = classify(self.workspace.pursuit, self._images, rows)
        suggested = class_labels(tree, leaves)
        files = self._images.files(rows)
        return [
            Unsure(
                row=int(rows[number]),
                file=files[number],
                label=self._now.texts[rows[number]] or None,
                suggested=suggested[number],
                confidence=float(confidence[number]),
            )
            for number in np.argsort(confidence, kind="stable")
        ]

    @cached_property
    def weak_groups(self) -> list[WeakGroupRecord]:
        errors = self.trusted_errors
        with computing_on(self.workspace.device):
            return weak_groups_of(self.workspace, errors, self._x_of(errors.rows), self.progress)

    @cached_property
    def answers(self) -> Answers:
        return "prediction" if predictions_of(self.workspace).any() else "held-out"

    @cached_property
    def errors(self) -> Errors:
        """Those of the user's own model if its predictions are known, and else those of cross-validation."""
        if self.answers == "prediction":
            return errors_of_predictions(self.workspace)
        if self._label_scores is None:
            return Errors.none("Wrong labels and weak groups need images in two classes.")
        rows = self._labelled_rows
        wrong = self._label_scores.answers != self._images.targets(self.workspace.tree)[rows]
        return Errors(rows, self._now.texts[rows], wrong, [])

    @cached_property
    def trusted_errors(self) -> Errors:
        """Without labels that are probably wrong. Those lie apart from their class, and so would pass for a group."""
        rows, labels, wrong, notes = self.errors
        suspects = [each["row"] for each in self.suspects(self.workspace) if each["score"] >= PROBABLY_WRONG]
        kept = ~np.isin(rows, suspects) | (self._now.by[rows] == LabelledBy.MACHINE)
        if not kept.all():
            notes = [*notes, f"Labels that are probably wrong are left out of the weak groups: {np.sum(~kept):,}."]
        return Errors(rows[kept], labels[kept], wrong[kept], notes)

    @cached_property
    def _x(self) -> np.ndarray:
        """The unit embeddings of ``_rows``, which are the images that are not dropped."""
        x = np.empty((len(self._rows), self.workspace.width), np.float32)
        for block, rows in blocks_of(self._images.embeddings, self._rows):
            x[np.searchsorted(self._rows, rows)] = unit_rows(block)
        return x

    def _x_of(self, rows: np.ndarray) -> np.ndarray:
        """Those of some sorted rows, with no copy if that is all of them."""
        return self._x if len(rows) == len(self._rows) else self._x[np.searchsorted(self._rows, rows)]

    @cached_property
    def _neighbours(self) -> Neighbours:
        self.progress("Finding each image's neighbours", 0, 0)
        with computing_on(self.workspace.device):
            return nearest(self._x, _NEIGHBOURS)

    @cached_property
    def _first_copies(self) -> np.ndarray:
        return first_copies(self._neighbours, miniatures_of(self._images, self._rows, self.progress))


def _settled(workspace: Workspace, action: Action, *overriding: Action) -> np.ndarray:
    """(n,) booleans: which images are dropped, or were given this action and no ``overriding`` one after it."""
    settled = workspace.labelling.dropped.copy()
    latest = workspace.log.latest(action, *overriding)
    settled[latest.rows[latest.actions == action]] = True
    return settled
