"""Opening a workspace's concept model, and cutting its tree of concepts at a granularity."""

import shlex
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from hcep_core.concepts.data import ConceptData, ConceptLabels, node_paths
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.options import GRANULARITIES as GRANULARITIES
from hcep_core.concepts.discovery.pipeline import stability_of
from hcep_core.concepts.exemplars import Exemplars
from hcep_core.concepts.interventions import Intervener
from hcep_core.concepts.matching import attach_truth
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.reports import Report
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.store.answers import read_taught
from hcep_core.store.concepts import read_findings, read_networks
from hcep_core.store.results import can_open_concepts, read_edits, read_report, stale_notice
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.data import check_granularity, class_titles, concept_data
from hcep_core.tasks.discover.heatmaps import outlined_thumbnail
from hcep_core.tasks.discover.names import name_concepts
from hcep_core.tasks.discover.taught import answer_counts
from hcep_core.tasks.embed.words import vocabulary_for

_MOST_EXEMPLARS = 8000


@dataclass(frozen=True, eq=False)
class ConceptModel:
    """Discovered concepts, the data that they were found in, and the networks trained on them.

    A *row* is an image's place in the workspace, and a *position* its place in ``data``. A preview has no networks.
    """

    findings: Findings
    data: ConceptData
    networks: dict[str, ConceptNetwork]

    @property
    def rows(self) -> np.ndarray:
        """The row of each position."""
        return self.findings.rows

    def position_of(self, row: int) -> int:
        """-1 for an image that the model was not given."""
        return int(self.findings.positions(np.array([row]))[0])

    @property
    def network(self) -> ConceptNetwork:
        return self.networks["deep-hicem"]

    @property
    def class_titles(self) -> list[str]:
        """The classes' names when it was trained."""
        tree = self.findings.hierarchy
        return [tree.titles[leaf] for leaf in tree.leaves_of(self.findings.training_labels.classes)]

    @cached_property
    def intervener(self) -> Intervener:
        """The Deep-HiCEM on the test images."""
        return Intervener(self.network, self.data.x[self.data.test])

    @cached_property
    def test_truth(self) -> np.ndarray:
        """(test images, concepts), with NaN where there is no true label."""
        return self.data.truth(self.network.tree)[self.data.test]

    @property
    def test_classes(self) -> np.ndarray:
        return self.data.y[self.data.test]

    @property
    def test_rows(self) -> np.ndarray:
        return self.rows[self.data.test]

    @cached_property
    def stability(self) -> dict[str, float]:
        """By concept id. It is computed here for a model that stored none."""
        findings = self.findings
        stability = findings.stability
        if stability is None:
            stability = stability_of(findings.found, self.data, findings.origin["seed"])
        parts = findings.parts
        return stability | dict(zip(parts.tree.ids, parts.stability.tolist(), strict=True)) if parts else stability

    @cached_property
    def exemplars(self) -> Exemplars:
        """Of the Deep-HiCEM's concepts. Those of a taught one are by the network's own predictions."""
        tree = self.network.tree
        guessed = None
        if tree.is_taught.any():
            guessed = ConceptLabels(tree, tree.likeliest(Intervener(self.network, self.data.x).unaided.concepts))
        return self.exemplars_for(ConceptLabels.gathered(tree, guessed, self.findings.for_training(self.data.test)))

    def exemplars_for(self, found: ConceptLabels) -> Exemplars:
        """Exemplars of some concepts, from training images only, so that marks cannot leak into test scores."""
        data = self.data
        chosen = data.train[:: len(data.train) // _MOST_EXEMPLARS + 1]
        own = ConceptLabels(found.tree, found.labels[chosen])
        return Exemplars(own, data.x[chosen], data.y[chosen], self.rows[chosen], self.findings.parts)

    def label_own_images(self, tree: ConceptTree) -> ConceptLabels:
        """The labels of all of ``data`` for the provided concepts and kinds of a cut."""
        data = self.data
        positions = np.arange(len(data.y))
        network = self.networks.get("deep-hicem")
        return self.findings.label(tree.without_parts(), data.x, data.truth(data.provided), positions, network)


def load_model(workspace: Workspace) -> ConceptModel:
    """The model as it was trained, even if labels have changed since. Whoever shows it then must say so."""
    if not can_open_concepts(workspace):
        is_missing = workspace.status("concepts") == "missing"
        why = "has no concept model" if is_missing else "has changed since its concept model was trained"
        raise HcepError(f"'{workspace.name}' {why}. Train one with: hcep discover {shlex.quote(workspace.name)}")
    return workspace.remember("concepts", lambda: _read_model(workspace, "concepts"))


def current_model(workspace: Workspace) -> ConceptModel:
    """The same, but one that is out of date is refused."""
    model = load_model(workspace)
    if workspace.status("concepts") == "stale":
        raise HcepError(stale_notice(workspace))
    return model


def load_preview(workspace: Workspace) -> ConceptModel:
    """The concepts of a discovery whose networks are still training."""
    return _read_model(workspace, "preview")


def _model_key(workspace: Workspace, part: str) -> Hashable:
    """A model is cached by its folder, so that saving an edit does not load it again."""
    with workspace.reading(part) as folder:
        return folder, workspace.device


@cached(LRUCache(4), _model_key, Lock())
def _read_model(workspace: Workspace, part: str) -> ConceptModel:
    findings = read_findings(workspace, part)
    with workspace.reading(part):
        data = data_of(workspace, findings)
    return ConceptModel(findings, data, read_networks(workspace) if part == "concepts" else {})


def data_of(workspace: Workspace, findings: Findings) -> ConceptData:
    """The images that some concepts were found in, with the labels and splits that they had then."""
    provided = findings.origin["provided"]
    return concept_data(workspace, findings.rows, findings.hierarchy, provided, findings.training_labels)


def load_edits(workspace: Workspace) -> Edits:
    """The user's edits: those saved since the model was trained, or else those that it was trained with."""
    return saved_edits(workspace) or load_model(workspace).findings.applied


def saved_edits(workspace: Workspace) -> Edits | None:
    return workspace.remember("edits", lambda: read_edits(workspace))


def named_tree(workspace: Workspace) -> ConceptTree:
    """The Deep-HiCEM's concepts under their present names."""

    def rename() -> ConceptTree:
        model = load_model(workspace)
        tree = model.network.tree.renamed({id: taught.name for id, taught in read_taught(workspace).items()})
        return load_edits(workspace).rename(_with_node_names(tree, workspace, model))

    return workspace.remember("named concepts", rename)


def output_titles(workspace: Workspace) -> list[str]:
    """The names of the model's classes: the present ones, or if it is out of date, those that it was trained with."""
    if workspace.status("concepts") != "stale":
        return class_titles(workspace)
    findings = load_model(workspace).findings
    tree = findings.hierarchy
    return [tree.titles[leaf] for leaf in tree.leaves_of(findings.training_labels.classes)]


def count_changes(workspace: Workspace, edits: Edits) -> int:
    """How many edits and answers the model has yet to learn from."""
    learnt = read_report(workspace).get("answers", {})
    given = answer_counts(workspace)
    n_answers = sum(abs(given.get(id, 0) - learnt.get(id, 0)) for id in given | learnt)
    return n_answers + edits.count_since(load_model(workspace).findings.applied)


def renamed_nodes(workspace: Workspace, model: ConceptModel) -> dict[str, str]:
    """By concept id, the present path of each node whose path has changed since the discovery."""
    if workspace.images.concepts is not None:
        return {}
    earlier = model.findings.hierarchy
    present = dict(zip(workspace.tree.ids, node_paths(workspace.tree), strict=True))
    pairs = zip(earlier.ids, node_paths(earlier), strict=True)
    return {then: present[id] for id, then in pairs if present.get(id, then) != then}


def _with_node_names(tree: ConceptTree, workspace: Workspace, model: ConceptModel) -> ConceptTree:
    """Renaming a node of the hierarchy renames the provided concept that it is."""
    names = {id: path.rpartition("/")[2] for id, path in renamed_nodes(workspace, model).items()}
    return tree.renamed({id: name for id, name in names.items() if name != id.rpartition("/")[2]})


def at_granularity(model: ConceptModel, edits: Edits, granularity: int | None) -> Edits:
    """The edits with another granularity. None leaves the one that the user kept."""
    if granularity is None:
        return edits
    check_granularity(granularity, model.findings.clusterings is not None)
    return replace(edits, granularity=granularity)


class Cut:
    """The concepts of a model, or of a ``preview``, at one granularity and under their present names.

    A concept is given by its number in ``tree``, which still holds those that are hidden or merged.
    """

    def __init__(self, workspace: Workspace, granularity: int | None = None, preview: bool = False) -> None:
        self.workspace = workspace
        self.model = load_preview(workspace) if preview else load_model(workspace)
        saved = self.model.findings.applied if preview else load_edits(workspace)
        self.edits = at_granularity(self.model, saved, granularity)
        concepts = _concepts_at(workspace, self.model, self.edits)
        self.tree = self.edits.rename(_with_node_names(concepts.tree, workspace, self.model))
        self.sizes = concepts.sizes
        self.exemplars = concepts.exemplars
        self.suggestions = concepts.suggestions | self.edits.suggestions

    @cached_property
    def report(self) -> Report | None:
        """None for a preview, and for a model that is out of date."""
        has_scores = self.model.networks and self.workspace.status("concepts") != "stale"
        return read_report(self.workspace) if has_scores else None

    def is_gone(self, concept: int) -> bool:
        """Whether it is hidden, or merged into another."""
        return self.edits.is_gone(self.tree.ids[concept])

    def merged_into(self, concept: int) -> str | None:
        """The name of the concept that has absorbed it."""
        target = self.tree.index.get(self.edits.target_of(self.tree.ids[concept]), concept)
        return None if target == concept else self.tree.names[target]

    def picture(self, concept: int, row: int) -> bytes | None:
        """An image's thumbnail, with the region that shows the concept outlined where that is known."""
        return outlined_thumbnail(self.workspace, self.exemplars, concept, row)

    def label_new(self, embeddings: np.ndarray) -> ConceptLabels:
        """The concepts of images (n, d) that are not in the workspace."""
        names = {id: own.name for id, own in read_taught(self.workspace).items()}
        taught = [concept for concept in self.model.network.tree.concepts if concept.id in names]
        tree = ConceptTree([*self.tree.concepts, *taught]).renamed(names)
        found = self.model.findings.label_new(tree, unit_rows(embeddings), self.model.network)
        return self.edits.apply(found, np.full(len(embeddings), -1))


class _CutConcepts(NamedTuple):
    tree: ConceptTree
    sizes: np.ndarray
    """(concepts,): how many of the model's images show each."""
    exemplars: Exemplars
    suggestions: dict[str, list[str]]
    """Other names for each, by id."""


def _cut_key(workspace: Workspace, model: ConceptModel, edits: Edits) -> Hashable:
    """The vocabulary is left out, so that names stay once they have been shown."""
    return model, edits.granularity, frozenset(edits.split)


@cached(LRUCache(12), _cut_key, Lock())
def _concepts_at(workspace: Workspace, model: ConceptModel, edits: Edits) -> _CutConcepts:
    findings = model.findings
    clusterings = findings.clusterings
    tree = clusterings.concepts(edits.granularity, frozenset(edits.split)) if clusterings else findings.found.tree
    found = model.label_own_images(tree)
    suggestions = findings.suggestions
    if clusterings:
        found = found.renamed(findings.names)
        names = name_concepts(found, model.data, vocabulary_for(workspace), findings.names, clusterings)
        found = attach_truth(found.renamed(names.chosen).joined(findings.part_labels(model.rows)), model.data)
        suggestions = suggestions | names.runners_up
    return _CutConcepts(found.tree, (found.labels == 1).sum(0), model.exemplars_for(found), suggestions)
