"""What a person's answers make of the concepts: taught ones, repaired ones, and columns with their blanks filled in."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache, cached

from hcep_core.backbones.cache import embed_texts
from hcep_core.backbones.patches import Patches, Window
from hcep_core.concepts.data import ConceptLabels, nearest_above
from hcep_core.concepts.parts.model import Parts
from hcep_core.concepts.teaching import EMBEDDING, NO_START, PARTS, Classifier, Features, start_from
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.datasets.dataset import TEST
from hcep_core.files.text import clean, loose
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import correlations, unit_rows
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.store.answers import Answer, Taught, read_taught, row_of, save_taught
from hcep_core.store.images import blocks_of
from hcep_core.store.results import can_open_concepts, saved_or_applied_edits
from hcep_core.store.transactions import editing
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import column_labels, provided_labels, splittable
from hcep_core.tasks.heatmaps import Heatmaps, known_patches
from hcep_core.tasks.parts import part_maps

if TYPE_CHECKING:
    from hcep_core.concepts.discovery.findings import Findings

_START_OF_A_REPAIR = 0.7
_ANCHORS = 16
_MOST_KNOWN_CELLS = 600
_MOST_COMPARED = 1000
_MOST_NODES = 128
"""The probabilities of so many nodes, from the top of the tree, are features."""
_BLOCK = 2048
_LONGEST_NAME = 200


def _features_key(workspace: Workspace, parts: Parts | None) -> Hashable:
    artifacts = workspace.manifest["parts"]
    return *(artifacts[key]["folder"] for key in ("dataset", "hierarchy", "labels") if key in artifacts), parts


@cached(LRUCache(2), _features_key, Lock())
def features_of(workspace: Workspace, parts: Parts | None) -> Features:
    embeddings = workspace.images.embeddings
    tree = workspace.tree
    classes = np.zeros((len(embeddings), min(len(tree), _MOST_NODES) if len(tree.leaves) > 1 else 0), np.float32)
    for block, rows in blocks_of(embeddings, np.arange(len(embeddings) if classes.size else 0), _BLOCK):
        classes[rows] = tree.sum_up(workspace.pursuit.leaf_probabilities(unit_rows(block)).T).T[:, :_MOST_NODES]
    if parts is None:
        return Features(np.zeros((len(embeddings), 0)), np.zeros(0), classes, embeddings)
    if len(parts.scores) < len(embeddings):
        from hcep_core.tasks.discover.parts import with_new_scores  # imported late, as it loads PyTorch

        parts = with_new_scores(workspace, parts)
    return Features(parts.scores, parts.salience, classes, embeddings)


@dataclass(frozen=True)
class Learner:
    """What the answers about one concept teach. Arrays of (n,) cover all the workspace's images."""

    workspace: Workspace
    taught: Taught
    parts: Parts | None
    allowed: np.ndarray
    """(n,) booleans: the images that can have it."""
    discovered: np.ndarray | None = None
    """(n,): for a discovered concept that is being repaired, its own labels, which may be NaN."""
    unheard: Collection[int] = ()
    """The rows whose answers it must not learn from."""

    @cached_property
    def features(self) -> Features:
        return features_of(self.workspace, self.parts)

    @cached_property
    def answers(self) -> dict[int, Answer]:
        """By row, the last answer about each image that is in the workspace. It keeps any weight of an earlier one."""
        answers: dict[int, Answer] = {}
        for answer in self.taught.answers:
            if (row := row_of(self.workspace, answer.image, self.taught.source)) >= 0 and row not in self.unheard:
                answers[row] = answer._replace(weight=answers[row].weight) if row in answers else answer
        return answers

    @property
    def rows(self) -> np.ndarray:
        return np.array(list(self.answers), np.int64)

    @property
    def yes(self) -> np.ndarray:
        return np.array([answer.yes for answer in self.answers.values()], bool)

    @cached_property
    def start(self) -> np.ndarray:
        """(n,): the margins before any answer, from its own labels, or from its box or phrase where those serve."""
        workspace = self.workspace
        taught = self.taught
        if self.discovered is not None:
            return np.nan_to_num(2 * self.discovered.astype(np.float32) - 1) * _START_OF_A_REPAIR
        row = row_of(workspace, taught.answers[0].image, taught.source) if taught.box and taught.answers else -1
        if row >= 0 and self.parts and (patches := known_patches(workspace, workspace.images.embeddings[row])):
            lead = _lead_within(part_maps(workspace, self.parts, patches), taught.box)
            deviations = np.maximum(self._part_features(self._some_rows).std(0), 1e-6)
            return start_from(self.features.along(PARTS, lead**2 / deviations), row)
        if taught.phrase and workspace.text_backbone:
            phrases = [taught.phrase, f"a photo of {taught.phrase}."]
            direction = embed_texts(workspace.require_text("look for a phrase"), phrases, workspace.device).mean(0)
            return start_from(self.features.along(EMBEDDING, direction))
        return np.full(len(self.allowed), NO_START)

    @cached_property
    def _some_rows(self) -> np.ndarray:
        """A sample of the images that can have it, or of all if none can."""
        return np.sort(sample_of(np.flatnonzero(self.allowed | ~self.allowed.any()), _MOST_COMPARED))

    def _part_features(self, rows: np.ndarray) -> np.ndarray:
        return self.features.of_rows(rows)[:, self.features.groups == PARTS]

    @cached_property
    def _anchors(self) -> np.ndarray:
        """For a repair, some images with no answer that it was found in, and some that it was not."""
        if self.discovered is None:
            return np.zeros(0, np.int64)
        sides = (np.flatnonzero(self.allowed & (self.discovered == state)) for state in (0, 1))
        return np.setdiff1d(np.concatenate([sample_of(rows, _ANCHORS) for rows in sides]), self.rows)

    def fitted_to(self, count: int) -> Classifier:
        """To the first answers alone."""
        rows = self.rows[:count]
        return Classifier.fit(self.features, self._some_rows, rows, self.yes[:count], self.start, self._anchors)

    @cached_property
    def classifier(self) -> Classifier:
        return self.fitted_to(len(self.answers))

    def margins_by(self, classifier: Classifier) -> np.ndarray:
        """(n,): positive where the concept is present. A person's own answer always stands."""
        margins = classifier.margins(self.features, self.start)
        margins[self.rows] = np.where(self.yes, np.maximum(margins[self.rows], 1), np.minimum(margins[self.rows], -1))
        return np.where(self.allowed, margins, np.minimum(margins, 0) - 1)

    @cached_property
    def margins(self) -> np.ndarray:
        return self.margins_by(self.classifier)

    @cached_property
    def _importance(self) -> np.ndarray:
        """(parts,): a high power of each one's correlation with the margins, so that only the closest few count."""
        rows = self._some_rows
        return correlations(self.margins[rows, None], self._part_features(rows))[0].clip(0) ** 8

    def heatmap(self, patches: Patches) -> np.ndarray:
        """(rows, columns): where an image shows what speaks for the concept, by its parts or else by its patches."""
        if self.parts is None:
            uncropped = Heatmaps(self.workspace, replace(patches, window=Window()))
            direction = self.classifier.weights[self.features.groups == EMBEDDING]
            return patches.window.spread(uncropped.of_differences(direction[None])[0], same_shape=True)
        heat = np.tensordot(self._importance, part_maps(self.workspace, self.parts, patches), 1)
        return heat / max(self._importance.sum(), 1e-30)


def _lead_within(maps: np.ndarray, box: Sequence[float]) -> np.ndarray:
    """(parts,): how much more active each is inside a box than outside it, or 0."""
    left, top, right, bottom = np.multiply(box, maps.shape[:0:-1] * 2)
    inside = np.zeros(maps.shape[1:], bool)
    inside[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))] = True
    return (maps[:, inside].mean(1) - (maps * ~inside).sum((1, 2)) / max((~inside).sum(), 1)).clip(0)


@dataclass(frozen=True)
class Teaching:
    """The concepts of some ``rows`` of a workspace as they were ``found``, and as the answers change them.

    ``repairs`` gives, for each discovered concept that has answers, the id under which those are stored. Answers about
    the ``unheard`` rows are left out.
    """

    workspace: Workspace
    found: ConceptLabels
    rows: np.ndarray
    parts: Parts | None
    repairs: Mapping[str, str]
    unheard: Collection[int] = ()

    def _column(self, concept: int) -> np.ndarray:
        """(n,): its labels, with any blanks filled in. NaN for the images that are not among the rows."""
        if (margins := self._filled.get(self.found.tree.concepts[concept])) is not None:
            return (margins > 0).astype(np.float32)
        column = np.full(len(self.workspace.images), np.nan, np.float32)
        column[self.rows] = self.found.labels[:, concept]
        return column

    def concept_of(self, taught: Taught) -> Concept | None:
        """None if it repairs a concept that is hidden, or is not in this cut."""
        tree = self.found.tree
        for id, answers in self.repairs.items():
            if answers == taught.id:
                return tree.concepts[tree.index[id]] if id in tree.index else None
        return self.own_concept(taught)

    def own_concept(self, taught: Taught) -> Concept:
        """For answers that repair no other. It lies under the nearest concept on its path."""
        tree = self.found.tree
        above = nearest_above(taught.path, tree.titles)
        return Concept(taught.id, taught.name, above and tree.ids[tree.titles.index(above)], taught=True)

    def learner(self, taught: Taught, concept: Concept) -> Learner:
        workspace = self.workspace
        tree = self.found.tree
        allowed = ~workspace.labelling.dropped
        if not concept.taught:
            path = tree.path(tree.index[concept.id])
            for above, below in pairwise(path):
                if not tree.discovered[above]:
                    allowed &= self._column(above) != float(not tree.positive[below])
            return Learner(workspace, taught, self.parts, allowed, self._column(path[-1]), self.unheard)
        if taught.under not in tree.titles and taught.under in splittable(workspace):  # a node that is no concept
            allowed &= provided_labels(workspace, np.arange(len(allowed)), workspace.tree, [taught.under])[:, 0] == 1
        elif concept.parent:
            allowed &= self._column(tree.index[concept.parent]) != 0
        return Learner(workspace, taught, self.parts, allowed, unheard=self.unheard)

    @cached_property
    def learners(self) -> dict[Concept, Learner]:
        pairs = ((self.concept_of(taught), taught) for taught in read_taught(self.workspace).values())
        return {concept: self.learner(taught, concept) for concept, taught in pairs if concept}

    @cached_property
    def margins(self) -> dict[Concept, np.ndarray]:
        """(rows,) for each concept that has answers, or whose column has blank cells."""
        margins = self._filled | {concept: own.margins for concept, own in self.learners.items()}
        return {concept: own[self.rows] for concept, own in margins.items()}

    @cached_property
    def _filled(self) -> dict[Concept, np.ndarray]:
        """Margins (n,). A column's known cells are answers about it. An attribute's highest margin wins."""
        workspace = self.workspace
        tree = self.found.tree
        columns = column_labels(workspace, np.arange(len(workspace.images)))
        is_kept = ~workspace.labelling.dropped
        margins = {}
        for concept, id in enumerate(tree.ids):
            if id in columns and np.isnan(columns[id][is_kept]).any():
                known = np.flatnonzero(~np.isnan(columns[id]) & is_kept & (workspace.images.split != TEST))
                if len(np.unique(columns[id][known])) > 1:
                    margins[concept] = self._fill(columns[id], known, np.flatnonzero(is_kept))
        for parent in {int(tree.parents[concept]) for concept in margins if tree.attribute[concept]}:
            values = [concept for concept in margins if tree.parents[concept] == parent and tree.attribute[concept]]
            own = np.array([margins[value] for value in values])
            boundary = np.sort(own, axis=0)[-2:].mean(0) if len(values) > 1 else 0
            margins |= zip(values, own - np.where(np.isnan(columns[tree.ids[parent]]), boundary, 0), strict=True)
        return {tree.concepts[concept]: np.where(is_kept, margins[concept], -1) for concept in sorted(margins)}

    def _fill(self, column: np.ndarray, known: np.ndarray, among: np.ndarray) -> np.ndarray:
        features = features_of(self.workspace, self.parts)
        rows = np.sort(sample_of(known, _MOST_KNOWN_CELLS))
        start = np.full(len(column), 2 * column[rows].mean() - 1)
        classifier = Classifier.fit(
            features, sample_of(among, _MOST_COMPARED), rows, column[rows] == 1, start, rows[:0]
        )
        return np.where(np.isnan(column), classifier.margins(features, start), 4 * column - 2)

    def labels(self) -> ConceptLabels:
        """With the taught concepts, and with all that follows where a concept has come or gone."""
        found = self.found
        if not self.margins:
            return found
        tree = ConceptTree([*found.tree.concepts, *(concept for concept in self.margins if concept.taught)])
        absent = ConceptLabels(tree, np.zeros((len(self.rows), len(tree)), found.labels.dtype))
        labels = ConceptLabels.gathered(tree, absent, found).labels
        for concept, margins in self.margins.items():
            number = tree.index[concept.id]
            is_changed = labels[:, number] != (margins > 0)
            for state, forced in enumerate(tree.implications[number]):
                implied = np.flatnonzero(~np.isnan(forced))
                labels[np.ix_(is_changed & ((margins > 0) == state), implied)] = forced[implied]
        return ConceptLabels(tree, labels)


def for_training(
    workspace: Workspace, findings: "Findings", test: np.ndarray, repairs: Mapping[str, str]
) -> ConceptLabels:
    """All that the networks learn from. The ``test`` images have no labels, and answers about them are left out."""
    unheard = set(findings.rows[test].tolist())
    found = Teaching(workspace, findings.for_training(test), findings.rows, findings.parts, repairs, unheard).labels()
    labels = found.labels.copy()
    labels[test] = np.nan
    return replace(found, labels=labels)


def answer_counts(workspace: Workspace) -> dict[str, int]:
    """By id."""
    return {id: len(taught.answers) for id, taught in read_taught(workspace).items()}


def repaired_ids(workspace: Workspace) -> set[str]:
    """The ids of the answers that belong to discovered concepts."""
    return set(saved_or_applied_edits(workspace).repairs.values()) if can_open_concepts(workspace) else set()


def find_taught(workspace: Workspace, text: str) -> Taught | None:
    """A concept of the person's own by its id, or its name after as much of its path as tells it apart."""
    repaired = repaired_ids(workspace)
    taught = [own for own in read_taught(workspace).values() if own.id not in repaired]
    above, _, name = text.rpartition("/")
    named = [own for own in taught if loose(own.name) == loose(name) and loose(own.path).startswith(loose(above))]
    for found in ([own for own in taught if text in (own.id, own.path)], named):
        if len(found) > 1:
            raise HcepError(f"Several concepts are named '{text}'. Use one of {name_some(own.path for own in found)}.")
        if found:
            return found[0]
    return None


def usable_name(name: str) -> str:
    name = clean(name).replace("/", "∕")
    if not 0 < len(name) <= _LONGEST_NAME:
        raise HcepError(f"The name is blank, or over {_LONGEST_NAME} letters long. Type another.")
    return name


def rename_taught(name: str, id: str, new_name: str) -> None:
    with editing(name):
        workspace = read_workspace(name)
        taught = read_taught(workspace)
        renamed = replace(taught[id], name=usable_name(new_name))
        taken = [*splittable(workspace), *(other.path for other in taught.values() if other.id != id)]
        if loose(renamed.path) in map(loose, taken):
            raise HcepError(f"A concept beside it is named '{renamed.name}'. Choose another name.")
        save_taught(workspace, taught | {id: renamed})
