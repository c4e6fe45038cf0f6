"""The Discover page: the concepts on show, as cards of pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.options import GRANULARITIES
from hcep_core.store.results import read_report
from hcep_core.tasks.discover.cuts import Cut, at_granularity, cut_of
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.discover.heatmaps import concept_places
from hcep_core.tasks.discover.model import ConceptModel, load_model, load_preview
from hcep_core.tasks.types import ConceptTree, Report, Workspace
from hcep_ui.components.markup import counted, join, percent, picture, tag


# MERGED What the Discover page's parts all draw from.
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
        return _has_clusterings(self.model)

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


def _has_clusterings(model: ConceptModel) -> bool:
    return bool(model.findings.clusterings and model.findings.clusterings.per_subset)


def _granularity_in_url(model: ConceptModel) -> int | None:
    offered = {str(granularity): granularity for granularity in GRANULARITIES} if _has_clusterings(model) else {}
    return offered.get(st.query_params.get("grain", ""))


def trained(workspace: Workspace) -> Shown:
    editor = Editor(workspace, _granularity_in_url(load_model(workspace)))
    report = None if workspace.status("concepts") == "stale" else read_report(workspace)
    return Shown(workspace, editor.model, editor.shown, editor.cut, report, editor)


def previewed(workspace: Workspace) -> Shown:
    model = load_preview(workspace)
    edits = at_granularity(model, model.findings.applied, _granularity_in_url(model))
    return Shown(workspace, model, edits, cut_of(workspace, model, edits), None, None)


# MERGED The Discover page: concepts as cards of pictures, with the finest ones boxed in their groups.
MOST_CARDS = 300
_CARDS_IN_OVERVIEW = 90
_FEWEST_A_PARENT = 6
_LARGE = 126
_SMALL = 40
SHAKY = 0.6


def _facts(shown: Shown, concept: int) -> Markup:
    tree = shown.tree
    id = tree.ids[concept]
    facts: list[str] = [counted(int(shown.cut.sizes[concept]), "image")]
    if shown.model.stability.get(id, 1) < SHAKY:
        facts.append(tag("span.bad", "unstable", title=f"Its stability is {percent(shown.model.stability[id])}"))
    if not tree.positive[concept]:
        facts.append("when its parent is absent")
    if id in shown.edits.hidden:
        facts.append("hidden")
    if target := shown.merged_into(concept):
        return tag("span.quiet", f"merged into {target}", title=f"merged into {target}")
    return tag("span.quiet", Markup(", ").join(facts))


def card(shown: Shown, concept: int) -> Markup:
    images = shown.workspace.images
    rows = shown.cut.exemplars.typical(concept, 4)
    large = [picture(shown.picture(concept, row), _LARGE, images.file(row)) for row in rows[:1]]
    strip = partial(shown.picture, concept) if shown.cut.exemplars.are_scenes else images.thumbnail
    small = [picture(data, _SMALL) for row in rows[1:] if (data := strip(row))]
    return tag(
        "button.concept.gone" if shown.is_gone(concept) else "button.concept",
        tag("b", shown.tree.names[concept], title=shown.tree.titles[concept]),
        large,
        tag("span.strip", small),
        _facts(shown, concept),
        send=shown.link(concept),
    )


def _finest(shown: Shown, concept: int) -> list[int]:
    return [below for below in shown.tree.subtree(concept) if not shown.tree.children(below)]


def _boxed(shown: Shown, concept: int, wanted: set[int]) -> Markup | None:
    children = shown.tree.children(concept)
    if wanted.isdisjoint(_finest(shown, concept)):
        return None
    if not children:
        return card(shown, concept)
    heading = tag(
        "p", tag("button.link", shown.tree.names[concept], send=shown.link(concept)), " ", _facts(shown, concept)
    )
    return tag(".group", heading, tag(".concepts", (_boxed(shown, child, wanted) for child in children)))


def cards_under(shown: Shown, parent: int, most: int) -> Markup:
    """At most so many of the finest concepts, and a link to the rest."""
    finest = _finest(shown, parent)
    wanted = set(finest[:most])
    boxes = tag(".concepts", (_boxed(shown, child, wanted) for child in shown.tree.children(parent)))
    if len(finest) <= most:
        return boxes
    if most == MOST_CARDS:
        return join(boxes, tag("p.quiet", f"The first {most} of {len(finest)} are shown. Search for the others."))
    more = f"All {len(finest)} of the finest under {shown.tree.names[parent]} →"
    return join(boxes, tag("p", tag("button.link", more, send=shown.link(parent))))


def flat_cards(shown: Shown, concepts: Iterable[int]) -> Markup:
    concepts = list(concepts)
    cards = tag(".concepts", (card(shown, concept) for concept in concepts[:_CARDS_IN_OVERVIEW]))
    if len(concepts) <= _CARDS_IN_OVERVIEW:
        return cards
    return join(
        cards, tag("p.quiet", f"The first {_CARDS_IN_OVERVIEW} of {len(concepts)} are shown. Search for the others.")
    )


def overview(shown: Shown) -> Markup:
    """A section for each top concept that was split, and then those left whole."""
    tree = shown.tree
    parents = [top for top in tree.children(-1) if tree.children(top)]
    whole = [top for top in tree.children(-1) if not tree.children(top)]
    each = max(_FEWEST_A_PARENT, _CARDS_IN_OVERVIEW // max(len(parents), 1))
    in_full = MOST_CARDS // 2 // each
    sections = []
    for parent in parents[:in_full]:
        name = tag("button.link.lead", tree.names[parent], send=shown.link(parent))
        count = counted(len(tree.subtree(parent)) - 1, "concept")
        facts = tag("span.quiet", f" {count} in {counted(int(shown.cut.sizes[parent]), 'image')}")
        sections.append(join(tag("h4", name, facts), cards_under(shown, parent, each)))
    if parents[in_full:]:
        links = (tag("button.chip", tree.names[parent], send=shown.link(parent)) for parent in parents[in_full:])
        sections.append(join(tag("h4", "More labels with concepts under them"), tag(".wrap", links)))
    if whole:
        sections.append(join(tag("h4", "Left whole"), flat_cards(shown, whole)))
    return join(sections)
