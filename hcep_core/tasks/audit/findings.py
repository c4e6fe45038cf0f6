"""Running the experiments on a workspace's pictures, and telling each finding in a sentence and in pictures."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from hcep_core.audit.edits import Edits, region_of
from hcep_core.audit.experiments import (
    FEWEST_TRIALS,
    Candidate,
    Experiments,
    draw_pairs,
    overlap,
    rank_concepts,
    widest_first,
)
from hcep_core.audit.properties import find_splits
from hcep_core.backbones.images import ImageError, thumbnail
from hcep_core.figures.overlays import outlined
from hcep_core.linalg.sampling import sample_of
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.audit import Change, Finding, Picture
from hcep_core.tasks.audit.answers import Answers
from hcep_core.tasks.audit.concepts import AuditedConcepts
from hcep_core.tasks.audit.model import OwnModel
from hcep_core.tasks.labels.lookup import ClassLookup, node_numbers

_MOST_CLASSES = 60
_CANDIDATES_IN_ALL = 120
_CANDIDATES_A_CLASS = (2, 12)
_IMAGES_TO_COMPARE = 16
_LEAST_OVERLAP_OF_SPLIT = 0.4
_TRIALS_SHOWN = 3
_LONGEST_SIDE = 640


def choose_targets(model: OwnModel, answers: Answers, labels: Sequence[str]) -> list[int]:
    """The nodes to audit: those named, or else the classes, those in most mistakes first.

    A class with too few images for an experiment gives way to the lowest group above it that has enough.
    """
    tree = model.workspace.tree
    truth = model.truth[answers.rows]
    answered = model.nodes[answers.outputs[answers.rows]]
    sizes = np.bincount(tree.paths[truth].ravel() + 1, minlength=len(tree) + 1)[1:]
    is_enough = (sizes >= FEWEST_TRIALS) & (len(truth) - sizes >= FEWEST_TRIALS)
    asked = [find_node(model, label) for label in labels] or np.unique(truth).tolist()
    lowest = [next((own for own in tree.path(node)[::-1] if is_enough[own]), -1) for node in asked]
    if n_small := lowest.count(-1):
        model.notes.append(f"Classes with under {FEWEST_TRIALS} images, and in no group, are not audited: {n_small:,}.")

    def n_mistakes(node: int) -> int:
        is_under = np.append(tree.subtree(node), False)
        return int((is_under[truth] != is_under[answered]).sum())

    targets = sorted(set(lowest) - {-1}, key=lambda node: (-n_mistakes(node), node))
    if len(targets) > _MOST_CLASSES:
        model.notes.append(
            f"Of {len(targets):,} classes, the {_MOST_CLASSES} in most mistakes are audited. Name others with --class."
        )
    return targets[:_MOST_CLASSES]


def find_node(model: OwnModel, text: str) -> int:
    label = ClassLookup(model.workspace).nearest_node(text)
    node = node_numbers(model.workspace.tree).get(label or "")
    if node is None or not model.outputs_under(node).any():
        known = name_some(own["label"] for own in model.matching if own["label"])
        raise HcepError(f"'{text}' names no one class that the model has. Use one of {known}.")
    return node


class Auditor:
    """Images are numbered by their positions in the sample of ``answers``."""

    def __init__(
        self, model: OwnModel, answers: Answers, concepts: AuditedConcepts, targets: Sequence[int], seed: int
    ) -> None:
        self._model = model
        self._answers = answers
        self._concepts = concepts
        self._seed = seed
        self._rows = answers.rows
        most = int(np.clip(_CANDIDATES_IN_ALL // max(len(targets), 1), *_CANDIDATES_A_CLASS))
        self.experiments = Experiments([self._candidates(target, most) for target in targets], self._run)

    def _probability(self, target: int, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, self._model.outputs_under(target)].sum(1).clip(0, 1)

    def _candidates(self, target: int, most: int) -> list[Candidate]:
        """Of the concepts that go with the answer, those that are not much the same as a closer one."""
        concepts = self._concepts
        answered = np.append(self._model.outputs_under(target), False)[self._answers.outputs]
        splits = find_splits(self._answers.statistics, answered)
        own = [
            concepts.add_split(split) for split in splits if overlap(split.present, answered) > _LEAST_OVERLAP_OF_SPLIT
        ]
        present = concepts.present[self._rows]
        is_class = self._model.workspace.tree.subtree(target)[self._model.truth[self._rows]]
        ranked = rank_concepts(
            present, self._probability(target, self._answers.sample.probabilities), is_class
        ).tolist()
        located = [concept for concept in ranked if concepts.has_map(concept)]
        compared = sample_of(self._rows[is_class], _IMAGES_TO_COMPARE, self._seed).tolist()

        def candidate(concept: int) -> Candidate:
            rng = np.random.default_rng([self._seed, target])
            pairs = draw_pairs(is_class & present[:, concept], ~is_class & ~present[:, concept], rng)
            return Candidate(target, concept, present[:, concept], self._region(concept, compared), pairs)

        chosen: list[Candidate] = []
        for each in map(candidate, widest_first(located, concepts.parents, present)):
            if not any(each.is_same_thing(other, if_nested=False) for other in chosen):
                chosen.append(each)
            if len(chosen) == most:
                break
        return [*(candidate(concept) for concept in ranked if concept in own), *chosen]

    def _region(self, concept: int, rows: list[int]) -> np.ndarray | None:
        regions = []
        for row in rows:
            with suppress(ImageError):
                if (heat := self._concepts.heat(concept, row)) is not None:
                    regions.append(region_of(heat) & self._concepts.present[row, concept])
        return np.array(regions) if regions else None

    def _trial(self, candidate: Candidate, trial: int) -> tuple[Image.Image, Image.Image, Edits]:
        first, second = self._rows[candidate.pairs[trial]].tolist()
        has, lacks = (shrunk(self._model.picture(row)) for row in (first, second))
        return has, lacks, self._concepts.swap(candidate.concept, first, has, lacks, self._seed)

    def _run(self, candidate: Candidate, trials: range) -> dict[int, np.ndarray]:
        def run(trial: int) -> np.ndarray:
            *_, edits = self._trial(candidate, trial)
            return self._probability(candidate.target, self._model.classifier(edits).probabilities)

        return dict(self._model.each(run, trials))

    def findings(self, earlier: Sequence[Finding], progress: Progress) -> Iterator[tuple[Finding, list[list[Picture]]]]:
        """With their pictures. One that is the same thing as an ``earlier`` one takes over its key."""
        unclaimed = list(earlier)
        for candidate in self.experiments.proved(progress):
            trials = list(candidate.outcomes)
            before = self._probability(candidate.target, self._answers.sample.probabilities)[candidate.pairs]
            shown = [self._pictures(candidate, trial, before[trial]) for trial in trials[:_TRIALS_SHOWN]]
            finding = self._finding(candidate, before[trials].mean(0))
            if same := next((own for own in unclaimed if _is_same(own, finding)), None):
                unclaimed.remove(same)
                finding["key"] = same["key"]
            yield finding, shown

    def _finding(self, candidate: Candidate, before: np.ndarray) -> Finding:
        concepts = self._concepts
        number = candidate.concept
        label = self._model.label_of(candidate.target)
        rows = np.flatnonzero(concepts.present[:, number] & ~self._model.workspace.labelling.dropped).tolist()
        removed, added, removed_control, added_control = np.mean(list(candidate.outcomes.values()), axis=0).tolist()
        removal = Change(before=float(before[0]), after=removed, control=removed_control)
        addition = Change(before=float(before[1]), after=added, control=added_control)

        name = concepts.names[number]
        answer = f"'{self._model.workspace.tree.names[candidate.target]}'"
        is_located = number not in concepts.splits
        if candidate.changes().mean(0).argmax() == 0:
            edit = f"Cover '{name}'" if is_located else f"Undo the {name.lower()}"
            sentence = f"{edit}, and {answer} falls {_told(removal)}."
        else:
            edit = f"Paste '{name}' into other pictures" if is_located else f"Add the {name.lower()} to other pictures"
            sentence = f"{edit}, and {answer} rises {_told(addition)}."
        return Finding(
            label=label,
            concept=concepts.paths[number],
            effect=candidate.effect,
            interval=candidate.interval(len(self.experiments.candidates)),
            rows=rows,
            id=concepts.ids[number],
            key=hashlib.sha256(repr((label, concepts.ids[number], rows)).encode()).hexdigest()[:16],
            sentence=sentence,
            n_trials=len(candidate.outcomes),
            removal=removal,
            addition=addition,
        )

    def _pictures(self, candidate: Candidate, trial: int, before: np.ndarray) -> list[Picture]:
        has, lacks, edits = self._trial(candidate, trial)
        heat = self._concepts.heat(candidate.concept, int(self._rows[candidate.pairs[trial, 0]]))
        removed, added, *_ = candidate.outcomes[trial]
        first = has if heat is None else outlined(has, heat)
        shown = ((first, before[0]), (edits.removed, removed), (lacks, before[1]), (edits.added, added))
        return [Picture(webp=base64.b64encode(thumbnail(own)).decode(), probability=float(p)) for own, p in shown]


def _is_same(first: Finding, second: Finding) -> bool:
    """A mark and its class's object are in much the same images, so a concept with a new id must agree closely."""
    images = set(first["rows"]), set(second["rows"])
    agreement = len(set.intersection(*images)) / len(set.union(*images))
    return first["label"] == second["label"] and agreement > (0.8 if first["id"] == second["id"] else 0.98)


def _told(change: Change) -> str:
    """With the control, if that goes a good part of the same way."""
    moved, by_control = (change["after"] - change["before"]), (change["control"] - change["before"])
    control = f" (and to {change['control']:.0%} in the control)" if moved * by_control > moved**2 / 4 else ""
    return f"from {change['before']:.0%} to {change['after']:.0%}{control}"


def shrunk(picture: Image.Image) -> Image.Image:
    """Small enough to edit quickly, and still larger than a model's input."""
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return picture
