"""The Discover page's cards: a few pictures for each of the finest concepts, boxed in their groups."""

from functools import partial

from markupsafe import Markup

from hcep_core.tasks.discover.model import Cut
from hcep_ui.components.markup import counted, join, percent, picture, tag, with_classes
from hcep_ui.components.widgets import first_few

MOST_CARDS = 300
_CARDS_IN_OVERVIEW = 90
_FEWEST_A_PARENT = 6
_UNSTABLE_BELOW = 0.6
# Pixels.
_LARGE = 126
_SMALL = 40


def all_cards(cut: Cut) -> Markup:
    """A section for each top concept that was split, and then those that were not."""
    tree = cut.tree
    tops = [top for top in tree.children(-1) if not tree.is_part[top]]
    parents = [top for top in tops if tree.children(top)]
    whole = [top for top in tops if not tree.children(top)]
    cards_each = max(_FEWEST_A_PARENT, _CARDS_IN_OVERVIEW // max(len(parents), 1))
    n_sections = MOST_CARDS // 2 // cards_each
    sections = []
    for parent in parents[:n_sections]:
        count = counted(len(tree.subtree(parent)) - 1, "concept")
        facts = tag("span.quiet", f" {count} in {counted(int(cut.sizes[parent]), 'image')}")
        sections += [tag("h4", concept_link(cut, parent, "link.lead"), facts), cards_under(cut, parent, cards_each)]
    if links := [concept_link(cut, parent, "chip") for parent in parents[n_sections:]]:
        sections += [tag("h4", "More labels with concepts under them"), tag(".wrap", links)]
    if whole:
        sections += [tag("h4", "Labels that were not split"), flat_cards(cut, whole)]
    return join(sections)


def cards_under(cut: Cut, parent: int, most: int) -> Markup:
    """At most so many of the finest concepts under one, and a link to the rest."""
    finest = _finest(cut, parent)
    boxes = _boxes(cut, parent, set(finest[:most]))
    if len(finest) <= most:
        return boxes
    if most == MOST_CARDS:
        return join(boxes, tag("p.quiet", f"The first {most} of {len(finest)} are shown. Search for the others."))
    more = f"All {len(finest)} of the finest under {cut.tree.names[parent]} →"
    return join(boxes, tag("p", tag("button.link", more, send={"concept": cut.tree.ids[parent]})))


def flat_cards(cut: Cut, concepts: list[int]) -> Markup:
    return first_few(".concepts", concepts, partial(_card, cut), "cards", _CARDS_IN_OVERVIEW)


def concept_link(cut: Cut, concept: int, style: str = "link") -> Markup:
    return tag(f"button.{style}", cut.tree.names[concept], send={"concept": cut.tree.ids[concept]})


def _finest(cut: Cut, concept: int) -> list[int]:
    return [below for below in cut.tree.subtree(concept) if not cut.tree.children(below)]


def _boxes(cut: Cut, parent: int, wanted: set[int]) -> Markup:
    """The ``wanted`` cards under a concept, inside a box for each group on the way down."""
    boxes = []
    for child in cut.tree.children(parent):
        if child in wanted:
            boxes.append(_card(cut, child))
        elif wanted.intersection(_finest(cut, child)):
            heading = tag("p", concept_link(cut, child), " ", _facts(cut, child))
            boxes.append(tag(".group", heading, _boxes(cut, child, wanted)))
    return tag(".concepts", boxes)


def _card(cut: Cut, concept: int) -> Markup:
    images = cut.workspace.images
    rows = cut.exemplars.typical(concept, 4)
    large = [picture(cut.picture(concept, row), _LARGE, images.file(row)) for row in rows[:1]]
    thumbnail = (
        partial(cut.picture, concept) if cut.exemplars.are_scenes or cut.tree.is_part[concept] else images.thumbnail
    )
    small = [picture(data, _SMALL) for row in rows[1:] if (data := thumbnail(row))]
    return tag(
        with_classes("button.concept", gone=cut.is_gone(concept)),
        tag("b", cut.tree.names[concept], title=cut.tree.titles[concept]),
        large,
        tag("span.strip", small),
        _facts(cut, concept),
        send={"concept": cut.tree.ids[concept]},
    )


def _facts(cut: Cut, concept: int) -> Markup:
    if target := cut.merged_into(concept):
        return tag("span.quiet", f"merged into {target}", title=f"merged into {target}")
    id = cut.tree.ids[concept]
    facts: list[str] = [counted(int(cut.sizes[concept]), "image")]
    if cut.model.stability.get(id, 1) < _UNSTABLE_BELOW:
        facts.append(tag("span.bad", "unstable", title=f"Its stability is {percent(cut.model.stability[id])}"))
    if not cut.tree.positive[concept]:
        facts.append("when its parent is absent")
    if id in cut.edits.hidden:
        facts.append("hidden")
    return tag("span.quiet", Markup(", ").join(facts))
