"""What the Discover page's parts all draw from."""

from dataclasses import dataclass

import streamlit as st

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.graph.forest import GRANULARITIES
from hcep_core.concepts.reports import Report
from hcep_core.concepts.tree import ConceptTree
from hcep_core.store.parts.reports import read_report
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_editing import Editor
from hcep_core.tasks.concept_model import ConceptModel, load_model, load_preview
from hcep_core.tasks.concept_places import concept_places
from hcep_core.tasks.cuts import Cut, at_granularity, cut_of


@dataclass(frozen=True)
class Shown:
    """A preview has no editor. Neither it nor a model that is out of date has a report."""

    workspace: Workspace
    model: ConceptModel
    edits: Edits
    cut: Cut
    report: Report | None
    editor: Editor | None

    @property
    def tree(self) -> ConceptTree:
        return self.cut.tree

    @property
    def can_slide(self) -> bool:
        return _has_groves(self.model)

    def link(self, concept: int) -> dict[str, str]:
        return {"concept": self.tree.ids[concept]}

    def picture(self, concept: int, row: int) -> bytes | None:
        """With the region that shows the concept marked, where that is known."""
        return concept_places(self.workspace).picture(self.cut.exemplars, concept, row)

    def is_gone(self, concept: int) -> bool:
        return self.edits.is_gone(self.tree.ids[concept])

    def merged_into(self, concept: int) -> str | None:
        id = self.tree.ids[concept]
        target = self.edits.target_of(id)
        return self.tree.names[self.tree.index[target]] if target != id and target in self.tree.index else None


def _has_groves(model: ConceptModel) -> bool:
    return bool(model.findings.forest and model.findings.forest.groves)


def _granularity_in_url(model: ConceptModel) -> int | None:
    offered = {str(granularity): granularity for granularity in GRANULARITIES} if _has_groves(model) else {}
    return offered.get(st.query_params.get("grain", ""))


def trained(workspace: Workspace) -> Shown:
    editor = Editor(workspace, _granularity_in_url(load_model(workspace)))
    report = None if workspace.status("concepts") == "stale" else read_report(workspace)
    return Shown(workspace, editor.model, editor.shown, editor.cut, report, editor)


def previewed(workspace: Workspace) -> Shown:
    model = load_preview(workspace)
    edits = at_granularity(model, model.findings.applied, _granularity_in_url(model))
    return Shown(workspace, model, edits, cut_of(workspace, model, edits), None, None)
