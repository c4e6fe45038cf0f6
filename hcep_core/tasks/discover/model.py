"""A workspace's concept model, opened with the data that it learnt from."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hcep_core.concepts.data import ConceptData, Labelled, node_paths
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.pipeline import stability_of
from hcep_core.concepts.exemplars import Exemplars
from hcep_core.concepts.interventions import Intervener
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.tree import ConceptTree
from hcep_core.runtime.errors import HcepError
from hcep_core.store.concepts import read_edits, read_findings, read_networks
from hcep_core.store.results import can_open_concepts, stale_notice
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.data import concept_data

_MOST_EXEMPLARS = 8000


@dataclass(frozen=True, eq=False)
class ConceptModel:
    """A preview has no ``networks`` yet."""

    findings: Findings
    data: ConceptData
    networks: dict[str, ConceptNetwork]

    @property
    def rows(self) -> np.ndarray:
        """The workspace's images in ``data``."""
        return self.findings.rows

    @property
    def network(self) -> ConceptNetwork:
        return self.networks["deep-hicem"]

    @property
    def class_titles(self) -> list[str]:
        """As they were then."""
        tree = self.findings.hierarchy
        return [tree.titles[leaf] for leaf in tree.leaves_of(self.findings.training_labels.classes)]

    @cached_property
    def testers(self) -> dict[str, Intervener]:
        """Each network on the test images."""
        return {name: Intervener(network, self.data.x[self.data.test]) for name, network in self.networks.items()}

    @cached_property
    def test_truth(self) -> np.ndarray:
        return self.data.truth(self.network.tree)[self.data.test]

    @property
    def test_classes(self) -> np.ndarray:
        return self.data.y[self.data.test]

    @cached_property
    def stability(self) -> dict[str, float]:
        """By id."""
        if self.findings.stability is not None:
            return self.findings.stability
        return stability_of(self.findings.found, self.data, self.findings.origin["seed"])

    @cached_property
    def exemplars(self) -> Exemplars:
        return self.exemplars_for(self.findings.found)

    def exemplars_for(self, found: Labelled) -> Exemplars:
        """They are all training images, so that marking them cannot leak into test scores."""
        data = self.data
        chosen = data.train[:: len(data.train) // _MOST_EXEMPLARS + 1]
        return Exemplars(Labelled(found.tree, found.labels[chosen]), data.x[chosen], data.y[chosen], self.rows[chosen])


@dataclass(frozen=True)
class _Part:
    """Equal for as long as its folder is the same, so that saving an edit does not load the model again."""

    name: str
    folder: Path
    device: str
    workspace: Workspace = field(compare=False)


@lru_cache(4)
def _open(part: _Part) -> ConceptModel:
    workspace = part.workspace
    findings = read_findings(workspace, part.name)
    with workspace.reading(part.name):
        data = concept_data(
            workspace, findings.rows, findings.hierarchy, findings.origin["provided"], findings.training_labels
        )
    return ConceptModel(findings, data, read_networks(workspace) if part.name == "concepts" else {})


def _shared(workspace: Workspace, part: str) -> ConceptModel:
    with workspace.reading(part) as folder:
        key = _Part(part, folder, workspace.device, workspace)
    return _open(key)


def load_model(workspace: Workspace) -> ConceptModel:
    """As it was trained, even if labels have changed since. Whoever shows it then must say so."""
    if not can_open_concepts(workspace):
        is_missing = workspace.status("concepts") == "missing"
        why = "has no concept model" if is_missing else "has changed since its concept model was trained"
        raise HcepError(f"'{workspace.name}' {why}. Train one with: hcep discover {shlex.quote(workspace.name)}")
    return workspace.remember("concepts", lambda: _shared(workspace, "concepts"))


def current_model(workspace: Workspace) -> ConceptModel:
    model = load_model(workspace)
    if workspace.status("concepts") == "stale":
        raise HcepError(stale_notice(workspace))
    return model


def load_preview(workspace: Workspace) -> ConceptModel:
    return _shared(workspace, "preview")


def load_edits(workspace: Workspace) -> Edits:
    return saved_edits(workspace) or load_model(workspace).findings.applied


def saved_edits(workspace: Workspace) -> Edits | None:
    return workspace.remember("edits", lambda: read_edits(workspace))


def renamed_nodes(workspace: Workspace, model: ConceptModel) -> dict[str, str]:
    """By concept id, the present path of each node whose path has changed since the discovery."""
    if workspace.images.concepts is not None:
        return {}
    earlier = model.findings.hierarchy
    present = dict(zip(workspace.tree.ids, node_paths(workspace.tree), strict=True))
    pairs = zip(earlier.ids, node_paths(earlier), strict=True)
    return {then: present[id] for id, then in pairs if present.get(id, then) != then}


def with_present_names(tree: ConceptTree, workspace: Workspace, model: ConceptModel, edits: Edits) -> ConceptTree:
    """After renames in the hierarchy, and of the concepts themselves."""
    names = {id: path.rpartition("/")[2] for id, path in renamed_nodes(workspace, model).items()}
    changed = {id: name for id, name in names.items() if name != id.rpartition("/")[2]}
    return edits.rename(tree.renamed(changed))


def named_tree(workspace: Workspace) -> ConceptTree:
    """The Deep-HiCEM's concepts under the names that the user has given them."""

    def rename() -> ConceptTree:
        model = current_model(workspace)
        return with_present_names(model.network.tree, workspace, model, load_edits(workspace))

    return workspace.remember("named concepts", rename)


def exemplars_of(workspace: Workspace) -> Exemplars:
    """For the Deep-HiCEM's concepts."""
    return load_model(workspace).exemplars
