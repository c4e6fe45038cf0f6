"""The Intervene page's list of concepts with a switch each, whose settings are kept in the URL."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.discover.heatmaps import outlined_thumbnail
from hcep_core.tasks.discover.model import load_model, named_tree
from hcep_core.tasks.types import ConceptTree, Workspace
from hcep_ui.components.concept_model import search_matches
from hcep_ui.components.markup import Send, picture, tag, with_classes
from hcep_ui.components.widgets import first_few, navigate

_ACTIONS = {"m": "model", "y": "on", "n": "off", "c": "correct"}
_MOST_LISTED = 300


class Clicks:
    """The clicks on the switches, kept in the URL as ``3y.5-6n``: concept 3 on, then 5 and 6 off.

    ``actions`` holds each concept's last one, in order. Concepts' numbers hold for one trained model only.
    """

    def __init__(self, workspace: Workspace, key: str, letters: str) -> None:
        self._key = key
        self._model = workspace.stamp("concepts")["concepts"][-6:]
        pattern = rf"\d{{1,5}}(-\d{{1,5}})*[{letters}]"
        self._entries = [entry for entry in st.query_params.get(key, "").split(".") if re.fullmatch(pattern, entry)]
        if self._entries and st.query_params.get("model", self._model) != self._model:
            st.info("This link's settings were for an earlier concept model, so they have been cleared.")
            self._entries = []
            navigate({"set": None, "all": None, "model": None})

        n_concepts = len(named_tree(workspace))
        self.actions: dict[int, str] = {}
        for entry in self._entries:
            action = _ACTIONS[entry[-1]]
            for concept in map(int, entry[:-1].split("-")):
                self.actions.pop(concept, None)
                if concept < n_concepts and action != "model":
                    self.actions[concept] = action

    @property
    def forced(self) -> list[tuple[int, float]]:
        """The concepts that are set on (1) or off (0)."""
        return [(concept, float(action == "on")) for concept, action in self.actions.items() if action != "correct"]

    def overruled(self, tree: ConceptTree) -> list[int]:
        """The forced concepts that a later click contradicts."""
        standing = dict(tree.resolve(self.forced)[1])
        return [concept for concept, _ in self.forced if concept not in standing]

    def overruled_note(self, tree: ConceptTree) -> Markup | None:
        names = ", ".join(tree.names[concept] for concept in self.overruled(tree))
        return tag("p.bad", f"A later click overruled your setting of {names}.") if names else None

    def link(self, row: int, values: Sequence[tuple[int, float]]) -> Send:
        """To one image with these values set, leaving the test set's clicks in the URL."""
        runs = groupby(values, lambda setting: "y" if setting[1] else "n")
        entries = ["-".join(str(concept) for concept, _ in run) + letter for letter, run in runs]
        return {"view": "one-image", "row": row, "set": ".".join(entries) or None, "model": self._model}

    def handle(self, sent: Send) -> None:
        if "add" not in sent:
            navigate(sent)
        elif self._entries[-1:] != [sent["add"]]:
            self._store([*self._entries, str(sent["add"])])

    def draw_undo(self) -> None:
        untouched = not self._entries
        st.button("Undo", icon=":material/undo:", disabled=untouched, on_click=self._store, args=(self._entries[:-1],))
        st.button("Reset", disabled=untouched, on_click=self._store, args=([],))

    def _store(self, entries: list[str]) -> None:
        navigate({self._key: ".".join(entries) or None, "model": self._model})


class Cells(NamedTuple):
    """What a view adds to a concept's line."""

    note: str
    controls: Markup


def switch(concept: int, name: str, labels: Mapping[str, str], chosen: str, implied: str = "", off: str = "") -> Markup:
    """A button for each letter in ``labels``. That of ``implied`` follows from another click; ``off`` is disabled."""
    buttons = (
        tag(
            with_classes("button", implied=letter == implied),
            label,
            send={"add": f"{concept}{letter}"},
            aria_pressed="true" if _ACTIONS[letter] == chosen and not implied else "false",
            aria_label=f"{name}: {label}",
            disabled="" if letter == off else None,
        )
        for letter, label in labels.items()
    )
    return tag("span.switch", buttons)


def concept_rows(
    workspace: Workspace, cells: Callable[[int], Cells], priority: Callable[[int], tuple[bool, ...]]
) -> Markup:
    """A line for each concept that the search finds. Subtrees whose top has a higher ``priority`` come first."""
    tree = named_tree(workspace)
    tops = sorted(tree.children(-1), key=priority, reverse=True)
    found = search_matches(tree, (concept for top in tops for concept in tree.subtree(top)))
    pictures: dict[int, Markup] = workspace.remember("concept pictures", dict)
    unused = load_model(workspace).network.unused

    def line(concept: int) -> Markup:
        if concept not in pictures:
            pictures[concept] = _strongest_exemplar(workspace, concept)
        note, controls = cells(concept)
        warning = _unused_note(tree.ids[concept], tree.discovered[concept]) if concept in unused else None
        name = tag("span" if tree.discovered[concept] else "b", tree.names[concept])
        text = tag("span.grow", name, tag(".quiet", note), warning)
        indent = f"padding-left:{16 * tree.depths[concept]}px"
        return tag(".item", pictures[concept], text, controls, style=indent, data_map=concept)

    return first_few(".scroll", found, line, "concepts", _MOST_LISTED)


def _unused_note(id: str, can_be_taught: bool) -> Markup:
    offer = tag("button.link", "Teach it →", send={"page": "Discover", "concept": id}) if can_be_taught else None
    return tag(".quiet", "Correcting it did harm, so the class ignores it. ", offer)


def _strongest_exemplar(workspace: Workspace, concept: int) -> Markup:
    exemplars = load_model(workspace).exemplars
    rows = exemplars.strongest(concept, 1)
    return picture(outlined_thumbnail(workspace, exemplars, concept, rows[0]) if rows else None, 34)
