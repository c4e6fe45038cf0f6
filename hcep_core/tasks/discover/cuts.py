"""The concepts at one granularity, named, with their images."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.options import GRANULARITIES
from hcep_core.concepts.exemplars import Exemplars
from hcep_core.concepts.tree import ConceptTree
from hcep_core.naming.vocabulary import Vocabulary
from hcep_core.runtime.errors import HcepError
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.model import ConceptModel, with_present_names
from hcep_core.tasks.discover.names import name_concepts
from hcep_core.tasks.embed.words import vocabulary_for


@dataclass(frozen=True)
class Cut:
    """Hidden and merged concepts are still in it."""

    tree: ConceptTree
    sizes: np.ndarray
    """(concepts,): how many of the model's images show each."""
    exemplars: Exemplars
    suggestions: dict[str, list[str]]


def check_granularity(granularity: int, is_offered: bool) -> None:
    if granularity not in GRANULARITIES:
        raise HcepError(f"The granularity must be from {GRANULARITIES[0]} to {GRANULARITIES[-1]}, not {granularity}.")
    if granularity and not is_offered:
        raise HcepError("Only the default recipe keeps concepts of every granularity. Discover with that one.")


def at_granularity(model: ConceptModel, edits: Edits, granularity: int | None) -> Edits:
    """None leaves the one that the user kept."""
    if granularity is None:
        return edits
    check_granularity(granularity, model.findings.clusterings is not None)
    return replace(edits, granularity=granularity)


def cut_of(workspace: Workspace, model: ConceptModel, edits: Edits) -> Cut:
    words = _Words(vocabulary_for(workspace) if model.findings.clusterings else None)
    cut = _cut(model, edits.granularity, frozenset(edits.split), words)
    tree = with_present_names(cut.tree, workspace, model, edits)
    return replace(cut, tree=tree, suggestions=cut.suggestions | edits.suggestions)


@dataclass(frozen=True)
class _Words:
    """No part of a cut's identity: once shown, its names stay."""

    vocabulary: Vocabulary | None = field(compare=False)


@lru_cache(12)
def _cut(model: ConceptModel, granularity: int, split: frozenset[str], words: _Words) -> Cut:
    findings = model.findings
    data = model.data
    tree = findings.clusterings.concepts(granularity, split) if findings.clusterings else findings.found.tree
    everyone = np.arange(len(data.y))
    found = findings.label(tree, data.x, data.truth(data.provided), everyone, model.networks.get("deep-hicem"))
    suggestions = findings.suggestions
    if findings.clusterings:
        found = attach_truth(found.renamed(findings.names), data)
        names = name_concepts(found, data, words.vocabulary, findings.names, findings.clusterings)
        found = found.renamed(names.chosen)
        suggestions = suggestions | names.runners_up
    return Cut(found.tree, (found.labels == 1).sum(0), model.exemplars_for(found), suggestions)
