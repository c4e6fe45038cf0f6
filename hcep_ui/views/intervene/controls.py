"""What the Intervene page's views of one image and of the test set share: clicks in the URL, and the switches."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st
from markupsafe import Markup

from hcep_core.store.parts.concepts import named_tree
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.exemplars import exemplars_of
from hcep_ui.components.markup import Send, picture, tag
from hcep_ui.components.widgets import navigate

ACTIONS = {"m": "model", "y": "on", "n": "off", "c": "correct"}
_MOST_LISTED = 300


class Clicks:
    """Kept in the URL as ``3y.5-6n``: concept 3 on, then 5 and 6 off. Numbers hold for one trained model only."""

    def __init__(self, workspace: Workspace, key: str, letters: str) -> None:
        self._key, self._model, count = key, workspace.stamp("concepts")["concepts"][-6:], len(named_tree(workspace))
        self.entries = [
            e for e in st.query_params.get(key, "").split(".") if re.fullmatch(rf"\d{{1,5}}(-\d{{1,5}})*[{letters}]", e)
        ]
        if self.entries and st.query_params.get("model", self._model) != self._model:
            st.info("This link's settings were for an earlier concept model, so they have been cleared.")
            self.entries = []
            navigate({"set": None, "all": None, "model": None})
        latest: dict[int, str] = {}
        for entry in self.entries:
            for concept in (concept for concept in map(int, entry[:-1].split("-")) if concept < count):
                latest.pop(concept, None)
                latest[concept] = ACTIONS[entry[-1]]
        self.actions = {concept: action for concept, action in latest.items() if action != "model"}

    def _store(self, entries: list[str]) -> None:
        navigate({self._key: ".".join(entries) or None, "model": self._model})

    def handle(self, sent: Send) -> None:
        if "add" in sent:
            self._store([*self.entries, str(sent["add"])])
        else:
            navigate(sent)

    def buttons(self) -> None:
        st.button(
            "Undo", icon=":material/undo:", disabled=not self.entries, on_click=self._store, args=(self.entries[:-1],)
        )
        st.button("Reset", disabled=not self.entries, on_click=self._store, args=([],))


def switch(concept: int, name: str, labels: Mapping[str, str], chosen: str, implied: str = "", off: str = "") -> Markup:
    """Buttons by letter. ``implied`` is shown as following from another click, and ``off`` is not offered."""
    buttons = (
        tag(
            "button" + ".implied" * (letter == implied),
            label,
            send={"add": f"{concept}{letter}"},
            aria_pressed=str(ACTIONS[letter] == chosen and not implied).lower(),
            aria_label=f"{name}: {label}",
            disabled="" if letter == off else None,
        )
        for letter, label in labels.items()
    )
    return tag("span.switch", buttons)


def concept_rows(
    workspace: Workspace, cells: Callable[[int], tuple[Any, Any]], priority: Callable[[int], float]
) -> Markup:
    """A line for each concept, families in order of ``priority``. ``cells`` gives its note and its controls."""
    tree, shown = named_tree(workspace), exemplars_of(workspace)
    wanted = (st.query_params.get("find") or "").casefold()
    families = workspace.remember("families", lambda: [tree.subtree(top) for top in tree.children(-1)])
    order = [
        n
        for family in sorted(families, key=lambda f: -priority(f[0]))
        for n in family
        if wanted in tree.titles[n].casefold()
    ]
    pictures: dict[int, Markup] = workspace.remember("concept pictures", dict)

    def line(concept: int) -> Markup:
        if concept not in pictures:
            pictures[concept] = picture(next(map(workspace.images.thumbnail, shown.strongest(concept, 1)), None), 34)
        note, controls = cells(concept)
        name = tag("span" if tree.discovered[concept] else "b", tree.names[concept])
        return tag(
            ".item",
            pictures[concept],
            tag("span.grow", name, tag(".quiet", note)),
            controls,
            style=f"padding-left:{16 * tree.depths[concept]}px",
        )

    more = tag("p.quiet", f"The first {_MOST_LISTED} of {len(order)} are listed. Search for the others.")
    return tag(".scroll", map(line, order[:_MOST_LISTED]), len(order) > _MOST_LISTED and more)


def search_box(workspace: Workspace) -> None:
    if len(named_tree(workspace)) > 30:
        st.text_input(
            "Find a concept",
            st.query_params.get("find", ""),
            key="find-box",
            placeholder="Find a concept",
            label_visibility="collapsed",
            on_change=lambda: navigate({"find": st.session_state["find-box"] or None}),
        )
