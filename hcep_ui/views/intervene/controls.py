"""The Intervene page: the concepts' switches, whose settings are kept in the URL."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.discover.heatmaps import concept_places
from hcep_core.tasks.discover.model import exemplars_of, named_tree
from hcep_core.tasks.types import Workspace
from hcep_ui.components.markup import Send, picture, tag, with_classes
from hcep_ui.components.widgets import navigate, text_box

# MERGED The Intervene page: the concepts that the user has set, kept in the URL.
ACTIONS = {"m": "model", "y": "on", "n": "off", "c": "correct"}


class Clicks:
    """Kept in the URL as ``3y.5-6n``: concept 3 on, then 5 and 6 off. Numbers hold for one trained model only."""

    def __init__(self, workspace: Workspace, key: str, letters: str) -> None:
        self._key = key
        self._model = workspace.stamp("concepts")["concepts"][-6:]
        pattern = rf"\d{{1,5}}(-\d{{1,5}})*[{letters}]"
        self.entries = [entry for entry in st.query_params.get(key, "").split(".") if re.fullmatch(pattern, entry)]
        if self.entries and st.query_params.get("model", self._model) != self._model:
            st.info("This link's settings were for an earlier concept model, so they have been cleared.")
            self.entries = []
            navigate({"set": None, "all": None, "model": None})
        self.actions = _latest_actions(self.entries, len(named_tree(workspace)))

    def _store(self, entries: list[str]) -> None:
        navigate({self._key: ".".join(entries) or None, "model": self._model})

    def link(self, row: int, settings: Sequence[tuple[int, float]]) -> Send:
        """To one image with these settings, leaving those of the test set in the URL."""
        runs = groupby(settings, lambda setting: "y" if setting[1] else "n")
        entries = ["-".join(str(concept) for concept, _ in run) + letter for letter, run in runs]
        return {"view": "one-image", "row": row, "set": ".".join(entries) or None, "model": self._model}

    def handle(self, sent: Send) -> None:
        if "add" not in sent:
            navigate(sent)
        elif self.entries[-1:] != [sent["add"]]:
            self._store([*self.entries, str(sent["add"])])

    def buttons(self) -> None:
        untouched = not self.entries
        st.button("Undo", icon=":material/undo:", disabled=untouched, on_click=self._store, args=(self.entries[:-1],))
        st.button("Reset", disabled=untouched, on_click=self._store, args=([],))


def _latest_actions(entries: list[str], n_concepts: int) -> dict[int, str]:
    """Each concept's last action, in the order of those clicks. Those handed back to the model are left out."""
    actions: dict[int, str] = {}
    for entry in entries:
        action = ACTIONS[entry[-1]]
        for concept in map(int, entry[:-1].split("-")):
            actions.pop(concept, None)
            if concept < n_concepts and action != "model":
                actions[concept] = action
    return actions


# MERGED The Intervene page: the list of concepts with their switches, for one image or for the test set.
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
