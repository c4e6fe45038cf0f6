"""Repairing the audited model, so that it ignores some concepts. ``repair`` is the whole job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.audit.experiments import draw_pairs
from hcep_core.audit.repair import Examples, repairs, validation_score
from hcep_core.classifiers.base import Preprocess
from hcep_core.datasets.dataset import TEST, TRAIN, VAL
from hcep_core.files.writing import writing_folder
from hcep_core.linalg.sampling import sample_of, shuffled_ranks
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.audit import Doubt, GroupScores, RepairReport, Scores, read_audit, save_repair
from hcep_core.store.results import can_open_concepts
from hcep_core.store.transactions import exclusive, scratch_folder
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.audit.concepts import AuditedConcepts
from hcep_core.tasks.audit.findings import shrunk
from hcep_core.tasks.audit.model import ModelRequest, OwnModel
from hcep_core.tasks.types import Outcome

_MOST_IMAGES = {TRAIN: 6000, VAL: 1500, TEST: 6000}
_FEWEST_A_CLASS = 20
_MOST_PAIRS = {TRAIN: 300, VAL: 80}
_MOST_CONCEPTS = 6
_RARE = 0.25
"""A group is worth adding to if it has under this share of the images of its class's largest."""
_MOST_DOUBTS = 50


def repair_model(
    workspace: str,
    ignore: Sequence[str],
    out: str | Path,
    *,
    model: Any = None,
    preprocess: Preprocess | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> RepairReport:
    """Write the audited model, with a last layer that ignores some concepts, as ``hcep repair`` does.

    ``out`` is a new or empty folder. A model that was a module must be given again, with any ``preprocess``.
    """
    with exclusive(workspace), writing_folder(out) as folder:
        own = OwnModel.remembered(
            read_workspace(workspace, device), ModelRequest(model, preprocess=preprocess), progress
        )
        report = repair(own, [ignore] if isinstance(ignore, str) else ignore, folder, seed, progress)
    return {**report, "files": [str(Path(out) / name) for name in report["files"]]}


def repair_as_job(name: str, ignore: Sequence[str], progress: Progress) -> Outcome:
    """The workspace keeps the result, for the page to offer."""
    with scratch_folder() as folder:
        report = repair_model(name, ignore, folder / "model", progress=progress)
        report["files"] = [Path(file).name for file in report["files"]]
        save_repair(read_workspace(name), report, folder / "model")
    return {}


def repair(model: OwnModel, ignore: Sequence[str], folder: Path, seed: int, progress: Progress) -> RepairReport:
    layer = model.classifier.last_layer
    if layer is None:
        raise HcepError(f"The last layer of '{model.title}' is not a linear one, so it cannot be repaired here.")
    data = _RepairData(model, ignore, seed, progress)

    # Fit each way on the training images, and keep the one that does best on the validation images.
    training, validation = (data.real(split) + data.edited(split) for split in (TRAIN, VAL))
    progress("Fitting the last layer", 0, 0)
    candidates = list(repairs(training, layer, model.nodes))
    best = max(candidates, key=lambda own: validation_score(validation, own.layer, model.nodes))
    if validation_score(validation, best.layer, model.nodes) <= validation_score(validation, layer, model.nodes):
        model.notes.append("On the validation images no repair did better than the model as it was.")
    model.classifier.write(folder, best.layer)

    test = data.real(TEST)
    before, after = (
        Scores(
            accuracy=float((test.answers(own, model.nodes) == test.y).mean()),
            worst_group=test.worst_group(own, model.nodes),
        )
        for own in (layer, best.layer)
    )
    groups = data.group_scores(layer, best.layer)
    if (model.nodes < 0).any():
        model.notes.append("The model has classes that this workspace lacks. Its accuracy on those is not measured.")
    return RepairReport(
        before=before,
        after=after,
        files=[file.name for file in sorted(folder.iterdir(), key=lambda file: -file.stat().st_size)],
        ignored=data.paths,
        method=best.method,
        n_test=len(test.y),
        groups=groups,
        collect=_rare(groups),
        relabel=data.doubts(best.layer),
        notes=model.notes,
    )


def _rare(groups: list[GroupScores]) -> list[GroupScores]:
    largest = {own["label"]: own["n_training"] for own in sorted(groups, key=lambda own: own["n_training"])}
    rare = (own for own in groups if own["n_training"] < _RARE * largest[own["label"]])
    return sorted(rare, key=lambda own: own["n_training"])


class _RepairData:
    """A sample of the images with the model's features. Their classes are nodes of the workspace's tree."""

    def __init__(self, model: OwnModel, ignore: Sequence[str], seed: int, progress: Progress) -> None:
        workspace = model.workspace
        self._model = model
        self._seed = seed
        truth = model.truth
        split = np.where(truth >= 0, workspace.images.split, -1)
        if not all((split == own).any() for own in _MOST_IMAGES):
            raise HcepError(f"A repair needs training, validation and test images, and '{workspace.name}' lacks some.")
        if not can_open_concepts(workspace):  # parts found anew would be other things under the same names
            raise HcepError(f"'{workspace.name}' has no concept model for its present images. Audit the model again.")

        self._concepts = AuditedConcepts(workspace, progress)
        self._concepts.add_stored_splits(audit.splits if (audit := read_audit(workspace)) else {})
        self._ignored = list(dict.fromkeys(map(self._concepts.find, ignore)))
        if not 0 < len(self._ignored) <= _MOST_CONCEPTS:
            raise HcepError(f"Name from 1 to {_MOST_CONCEPTS} concepts to ignore. Each doubles the number of groups.")
        self.paths = [self._concepts.paths[concept] for concept in self._ignored]

        wanted = []
        for own, most in _MOST_IMAGES.items():
            rows = np.flatnonzero(split == own)
            share = max(_FEWEST_A_CLASS, most // len(np.unique(truth[rows])))
            is_kept = shuffled_ranks(truth[rows], seed) < share
            wanted += (sample_of(rows, most, seed) if own == TEST else rows[is_kept]).tolist()

        seen = dict(
            model.each(lambda row: model.classifier([model.picture(row)]).features[0], wanted, "Running the model")
        )
        model.require_pictures(len(seen), len(wanted))
        self._rows = np.array(list(seen))
        self._split = split[self._rows]
        present = self._concepts.present[self._rows][:, self._ignored]
        self._all = Examples(np.array(list(seen.values())), truth[self._rows], present, np.zeros(len(seen), bool))

    def real(self, split: int) -> Examples:
        return self._all[self._split == split]

    def edited(self, split: int) -> Examples:
        """Pairs of one split's pictures that have exchanged a concept, which fills the groups that are rare."""
        rng = np.random.default_rng(self._seed)
        is_in = self._split == split
        most = _MOST_PAIRS[split] // len(self._ignored)
        exchanges = [
            (column, pair)
            for column, present in enumerate(self._all.concepts.T)
            for pair in draw_pairs(is_in & present, is_in & ~present, rng, most)
        ]

        def exchange(number: int) -> Examples:
            column, pair = exchanges[number]
            rows = self._rows[pair].tolist()
            has, lacks = (shrunk(self._model.picture(row)) for row in rows)
            # A blurred patch in one class alone would be the next shortcut.
            edits = self._concepts.swap(self._ignored[column], rows[0], has, lacks, self._seed, blurs=False)
            before = self._all[pair]
            is_swapped = np.arange(len(self._ignored)) == column
            features = self._model.classifier([edits.removed, edits.added]).features
            return Examples(features, before.y, before.concepts ^ is_swapped, ~before.is_edited)

        made = self._model.each(exchange, range(len(exchanges)), "Making pictures for the rare groups")
        return sum((examples for _, examples in made), self._all[self._rows < 0])

    def group_scores(self, before: np.ndarray, after: np.ndarray) -> list[GroupScores]:
        """For each class with each combination of the concepts that any image has."""
        everything = self._all
        are_right = [everything.answers(layer, self._model.nodes) == everything.y for layer in (before, after)]
        groups = []
        for node in np.unique(everything.y).tolist():
            for has in np.unique(everything.concepts, axis=0):
                members = (everything.y == node) & (everything.concepts == has).all(1)
                tested = members & (self._split == TEST)
                first, second = (float(own[tested].mean()) if tested.any() else None for own in are_right)
                group = GroupScores(
                    label=self._model.label_of(node),
                    has=[path for path, is_present in zip(self.paths, has, strict=True) if is_present],
                    n_training=int((members & ~tested).sum()),
                    n_test=int(tested.sum()),
                    before=first,
                    after=second,
                )
                groups.append(group)
        return groups

    def doubts(self, layer: np.ndarray) -> list[Doubt]:
        """The images that a layer gets wrong, by the most first."""
        everything = self._all
        logits = everything.logits(layer)
        of_label = np.where(self._model.nodes == everything.y[:, None], logits, -np.inf).max(1)
        margins = logits.max(1) - of_label
        texts = self._model.texts
        return [
            Doubt(
                row=int(self._rows[number]),
                file=self._model.workspace.images.file(self._rows[number]),
                label=self._model.label_of(everything.y[number]),
                suggested=texts[logits[number].argmax()],
            )
            for number in np.argsort(-margins)[: min(_MOST_DOUBTS, np.count_nonzero(margins))]
        ]
