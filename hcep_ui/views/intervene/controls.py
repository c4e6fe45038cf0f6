"""The Intervene page: the list of concepts with their switches, for one image or for the test set."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_model import exemplars_of, named_tree
from hcep_core.tasks.concept_places import concept_places
from hcep_ui.components.markup import picture, tag, with_classes
from hcep_ui.components.widgets import text_box
from hcep_ui.views.intervene.clicks import ACTIONS

_MOST_LISTED = 300
_MOST_WITHOUT_SEARCH = 30


class Cells(NamedTuple):
    """What a view adds to a concept's line."""

    note: str
    controls: Markup


def switch(concept: int, name: str, labels: Mapping[str, str], chosen: str, implied: str = "", off: str = "") -> Markup:
    """Buttons by letter. ``implied`` is shown as following from another click, and ``off`` is not offered."""
    buttons = []
    for letter, label in labels.items():
        pressed = ACTIONS[letter] == chosen and not implied
        button = tag(
            with_classes("button", implied=letter == implied),
            label,
            send={"add": f"{concept}{letter}"},
            aria_pressed="true" if pressed else "false",
            aria_label=f"{name}: {label}",
            disabled="" if letter == off else None,
        )
        buttons.append(button)
    return tag("span.switch", buttons)


def concept_rows(
    workspace: Workspace, cells: Callable[[int], Cells], priority: Callable[[int], tuple[bool, ...]]
) -> Markup:
    """A line for each concept that the search finds. Families whose top has a higher ``priority`` come first."""
    tree = named_tree(workspace)
    wanted = st.query_params.get("find", "").casefold()
    families = workspace.remember("families", lambda: [tree.subtree(top) for top in tree.children(-1)])
    found = []
    for family in sorted(families, key=lambda family: priority(family[0]), reverse=True):
        found += [concept for concept in family if wanted in tree.titles[concept].casefold()]
    pictures = _pictures(workspace, found[:_MOST_LISTED])

    lines = []
    for concept in found[:_MOST_LISTED]:
        note, controls = cells(concept)
        name = tag("span" if tree.discovered[concept] else "b", tree.names[concept])
        text = tag("span.grow", name, tag(".quiet", note))
        indent = f"padding-left:{16 * tree.depths[concept]}px"
        lines.append(tag(".item", pictures[concept], text, controls, style=indent, data_map=concept))
    if len(found) > _MOST_LISTED:
        lines.append(tag("p.quiet", f"The first {_MOST_LISTED} of {len(found)} are listed. Search for the others."))
    return tag(".scroll", lines)


def _pictures(workspace: Workspace, concepts: list[int]) -> Mapping[int, Markup]:
    """The strongest exemplar of at least these concepts. Each is made once."""
    exemplars = exemplars_of(workspace)
    pictures: dict[int, Markup] = workspace.remember("concept pictures", dict)
    for concept in concepts:
        if concept not in pictures:
            rows = exemplars.strongest(concept, 1)
            marked = concept_places(workspace).picture(exemplars, concept, rows[0]) if rows else None
            pictures[concept] = picture(marked, 34)
    return pictures


def search_box(workspace: Workspace) -> None:
    if len(named_tree(workspace)) > _MOST_WITHOUT_SEARCH:
        text_box("Find a concept", "find", placeholder="Find a concept", label_visibility="collapsed")
