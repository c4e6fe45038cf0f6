"""What in a workspace needs a look. Each list is worked out when it is first asked for."""

from functools import cached_property
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.linalg.neighbours import Neighbours, nearest
from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.metrics import mean_without
from hcep_core.review.duplicates import first_copies
from hcep_core.review.suspects import PROBABLY_WRONG, LabelScores, find_outliers, score_labels
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.labels import Action, LabelledBy
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.held_out import measure_on
from hcep_core.tasks.labels.relabel import apply_predictions, predictions_of, read_table_file
from hcep_core.tasks.leakage import leaked_among, miniatures_of
from hcep_core.tasks.review.weak_groups import Errors, WeakGroupRecord, errors_of_predictions, weak_groups_of


class Suspect(TypedDict):
    row: int
    file: str
    label: str
    suggested: str
    score: float
    """The chance that the label is wrong."""


class Outlier(TypedDict):
    row: int
    file: str
    score: float
    """Its distance from its nearest images, as a multiple of the usual one."""


class Unsure(TypedDict):
    row: int
    file: str
    label: str | None
    """The machine's, if it has given one."""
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


Answers = Literal["prediction", "held-out"]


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


_NEIGHBOURS = 10
_LEAST_DOUBT = 0.02


class Reviewer:
    def __init__(self, workspace: Workspace, progress: Progress = silent) -> None:
        self.workspace = workspace
        self.progress = progress
        self._images = workspace.require_images()
        self._now = workspace.labelling
        self._rows = np.flatnonzero(~self._now.dropped)

    @cached_property
    def _x(self) -> np.ndarray:
        """Unit embeddings of ``_rows``."""
        x = np.empty((len(self._rows), self.workspace.width), np.float32)
        for block, rows in blocks_of(self._images.embeddings, self._rows):
            x[np.searchsorted(self._rows, rows)] = unit_rows(block)
        return x

    @cached_property
    def _neighbours(self) -> Neighbours:
        self.progress("Finding each image's neighbours", 0, 0)
        return nearest(self._x, _NEIGHBOURS)

    @cached_property
    def _copies(self) -> np.ndarray:
        return first_copies(self._neighbours, miniatures_of(self._images, self._rows, self.progress))

    @cached_property
    def copy_sets(self) -> list[list[int]]:
        """Those that cross into the test set come first, then those with two labels, then the larger."""
        order = np.argsort(self._copies, kind="stable")
        order = order[np.bincount(self._copies)[self._copies[order]] > 1]
        sets = np.split(self._rows[order], np.flatnonzero(np.diff(self._copies[order])) + 1) if len(order) else []
        return sorted(
            (rows.tolist() for rows in sets),
            key=lambda rows: (not self.crosses(rows), not self.disagrees(rows), -len(rows)),
        )

    def crosses(self, rows: list[int]) -> bool:
        splits = {split for split in self._images.split[rows].tolist() if split >= 0}
        return TEST in splits and len(splits) > 1

    def disagrees(self, rows: list[int]) -> bool:
        return len(set(self._now.texts[rows]) - {""}) > 1

    @cached_property
    def leakage(self) -> Leakage | None:
        """None if no test image is leaked."""
        workspace = self.workspace
        test = np.flatnonzero(self._images.split == TEST)
        leaked = leaked_among(workspace, test)
        if not leaked.any() or len(workspace.tree.leaves) < 2:
            return None
        right = self._solve(test)[0] == workspace.leaves[test]
        return Leakage(
            n_test=len(test),
            n_leaked=int(leaked.sum()),
            accuracy=float(right.mean()),
            accuracy_without=mean_without(right, leaked),
            measure=measure_on(workspace, test),
        )

    def _solve(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The classifier's leaves, and its confidence in them."""
        codes = [self.workspace.pursuit.solve(block) for block, _ in blocks_of(self._images.embeddings, rows)]
        return np.concatenate([c.answers for c in codes]), np.concatenate([np.asarray(c.confidence) for c in codes])

    @cached_property
    def outliers(self) -> list[Outlier]:
        found = {int(self._rows[number]): score for number, score in find_outliers(self._neighbours).items()}
        return [Outlier(row=row, file=self._images.file(row), score=score) for row, score in found.items()]

    def nearest_to(self, row: int, count: int) -> list[int]:
        number = np.searchsorted(self._rows, row)
        found = self._neighbours.rows[number][np.isfinite(self._neighbours.distances[number])]
        return self._rows[found[:count]].tolist()

    @cached_property
    def _labelled(self) -> np.ndarray:
        """Among ``_rows``."""
        return np.flatnonzero(self._now.by[self._rows] != LabelledBy.NOBODY)

    @cached_property
    def _verdicts(self) -> LabelScores | None:
        """For ``_labelled``. None without two classes to tell apart."""
        tree = self.workspace.tree
        labelled = self._labelled
        y = self._images.targets(tree)[self._rows[labelled]]
        if len(np.unique(y)) < 2:
            return None
        _, firsts, sets = np.unique(self._copies[labelled], return_index=True, return_inverse=True)
        x = self._x if len(labelled) == len(self._rows) else self._x[labelled]
        seed = self.workspace.manifest.get("seed", 0)
        return score_labels(x, y, tree.parents[tree.leaves], firsts[sets], seed, self.progress)

    @cached_property
    def suspects(self) -> list[Suspect]:
        verdicts = self._verdicts
        if verdicts is None:
            return []
        order = np.argsort(-verdicts.p_wrong, kind="stable")[: np.count_nonzero(verdicts.p_wrong >= _LEAST_DOUBT)]
        return [
            Suspect(
                row=row,
                file=self._images.file(row),
                label=self._now.texts[row],
                suggested=self.workspace.tree.classes[verdicts.suggested[number]],
                score=float(verdicts.p_wrong[number]),
            )
            for number, row in zip(order, self._rows[self._labelled[order]].tolist(), strict=True)
        ]

    @cached_property
    def unsure(self) -> list[Unsure]:
        """The images that no person has labelled, least sure first."""
        tree = self.workspace.tree
        rows = self._rows[np.isin(self._now.by[self._rows], (LabelledBy.NOBODY, LabelledBy.MACHINE))]
        if not len(rows) or len(tree.leaves) < 2:
            return []
        leaves, confidence = self._solve(rows)
        label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
        files = self._images.files(rows)
        return [
            Unsure(
                row=int(rows[number]),
                file=files[number],
                label=self._now.texts[rows[number]] or None,
                suggested=label_of[leaves[number]],
                confidence=float(confidence[number]),
            )
            for number in np.argsort(confidence, kind="stable")
        ]

    @cached_property
    def answers(self) -> Answers:
        return "prediction" if predictions_of(self.workspace).any() else "held-out"

    @cached_property
    def errors(self) -> Errors:
        """Without labels that are probably wrong. Those lie apart from their class, and so pass for a group."""
        errors = self.all_errors
        suspects = Pending(self, self.workspace).suspects()
        doubted = [each["row"] for each in suspects if each["score"] >= PROBABLY_WRONG]
        kept = ~np.isin(errors.rows, doubted) | (self._now.by[errors.rows] == LabelledBy.MACHINE)
        if kept.all():
            return errors
        note = f"Labels that are probably wrong are left out of the weak groups: {np.sum(~kept):,}."
        return Errors(errors.rows[kept], errors.labels[kept], errors.wrong[kept], [*errors.notes, note])

    @cached_property
    def all_errors(self) -> Errors:
        if self.answers == "prediction":
            return errors_of_predictions(self.workspace)
        if self._verdicts is None:
            none = np.zeros(0, np.int64)
            return Errors(none, none, none.astype(bool), ["Wrong labels and weak groups need images in two classes."])
        rows = self._rows[self._labelled]
        wrong = self._verdicts.answers != self._images.targets(self.workspace.tree)[rows]
        return Errors(rows, self._now.texts[rows], wrong, [])

    @cached_property
    def weak_groups(self) -> list[WeakGroupRecord]:
        errors = self.errors
        x = self._x if len(errors.rows) == len(self._rows) else self._x[np.searchsorted(self._rows, errors.rows)]
        return weak_groups_of(self.workspace, errors, x, self.progress)


class Pending:
    """What is left of a review's lists after the decisions in a workspace, which may be a later one."""

    def __init__(self, reviewer: Reviewer, workspace: Workspace) -> None:
        self._reviewer = reviewer
        self._log = workspace.log
        self._now = workspace.labelling

    def _settled_by(self, action: Action) -> np.ndarray:
        settled = self._now.dropped.copy()
        latest = self._log.latest(action, Action.LABEL) if action == Action.CHECK else self._log.latest(action)
        settled[latest.rows[latest.actions == action]] = True
        return settled

    def suspects(self) -> list[Suspect]:
        settled = self._settled_by(Action.CHECK) & (self._now.by != LabelledBy.MACHINE)
        texts = self._now.texts
        return [
            each for each in self._reviewer.suspects if not settled[each["row"]] and texts[each["row"]] == each["label"]
        ]

    def duplicates(self) -> list[list[int]]:
        settled = self._settled_by(Action.DISTINCT)
        left = ([row for row in rows if not self._now.dropped[row]] for rows in self._reviewer.copy_sets)
        return [rows for rows in left if len(rows) > 1 and not settled[rows].all()]

    def outliers(self) -> list[Outlier]:
        settled = self._settled_by(Action.USUAL)
        return [each for each in self._reviewer.outliers if not settled[each["row"]]]

    def unsure(self) -> list[Unsure]:
        settled = self._now.dropped | (self._now.by == LabelledBy.PERSON)
        return [each for each in self._reviewer.unsure if not settled[each["row"]]]


def report_of(reviewer: Reviewer) -> ReviewReport:
    pending = Pending(reviewer, reviewer.workspace)
    wrong = reviewer.all_errors.wrong
    return ReviewReport(
        suspects=pending.suspects(),
        duplicates=pending.duplicates(),
        outliers=pending.outliers(),
        weak_groups=reviewer.weak_groups,
        answers=reviewer.answers,
        accuracy=float(1 - wrong.mean()) if len(wrong) else None,
        n_answered=len(wrong),
        leakage=reviewer.leakage,
        unsure=pending.unsure(),
        notes=reviewer.errors.notes,
    )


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
        path = Path(predictions).expanduser()
        warnings = apply_predictions(read_workspace(workspace, device), read_table_file(path), path.name, encoding)
    report = report_of(Reviewer(read_workspace(workspace, device), progress))
    report["notes"] = [*warnings, *report["notes"]]
    return report
