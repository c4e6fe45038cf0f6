"""The Intervene page: the concepts that the user has set, kept in the URL."""

import re
from collections.abc import Sequence
from itertools import groupby

import streamlit as st

from hcep_core.store.workspace import Workspace
from hcep_core.tasks.concept_model import named_tree
from hcep_ui.components.markup import Send
from hcep_ui.components.widgets import navigate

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
