"""Renaming, hiding, merging, splitting and marking concepts, and asking for better names."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from hcep_core.concepts.tree import ConceptTree
from hcep_core.files.text import clean, loose
from hcep_core.naming.vision import ask_for_name
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.llm import is_configured
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.concepts import save_edits
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.cuts import at_granularity, cut_of
from hcep_core.tasks.discover.model import load_edits, load_model
from hcep_core.tasks.discover.names import words_for
from hcep_core.tasks.embed.words import embed_vocabulary
from hcep_core.tasks.types import Outcome

_PICTURES_SENT = 6


class Editor:
    """Each change is saved at once. Concepts are given by their numbers in the cut."""

    def __init__(self, workspace: Workspace, granularity: int | None = None) -> None:
        self.workspace = workspace
        self.model = load_model(workspace)
        self.edits = load_edits(workspace)
        self.shown = at_granularity(self.model, self.edits, granularity)
        self.cut = cut_of(workspace, self.model, self.shown)
        self.tree = self.cut.tree

    def find(self, text: str) -> int:
        """By the path or name that is listed, which hiding or merging a concept above it has changed."""
        listed = self.shown.tree_of(self.tree)
        return self.tree.index[listed.ids[listed.find(text)]]

    def _save(self, **changes: Any) -> None:
        save_edits(self.workspace, replace(self.edits, **changes))

    def rename(self, names: Mapping[int, str]) -> None:
        """All, or none if one cannot be used."""
        new = {self.tree.ids[concept]: clean(name).replace("/", "∕") for concept, name in names.items()}
        if not all(new.values()):
            raise HcepError("The name is blank. Type one.")
        tree = self.tree.renamed(new)
        left = replace(self.shown, names=self.shown.names | new).tree_of(tree)
        for arranged in (tree, left):  # hiding and merging give concepts new siblings
            for id in new.keys() & arranged.index.keys():
                if loose(new[id]) in taken_names(arranged, arranged.index[id]):
                    raise HcepError(f"A concept beside it is named '{new[id]}'. Choose another, or merge them.")
        self._save(names=self.edits.names | new)

    def hide(self, concept: int) -> None:
        self._save(hidden=[*self.edits.hidden, self.tree.ids[concept]])

    def merge(self, concept: int, into: int) -> None:
        if replace(self.edits, hidden=[]).target_of(self.tree.ids[into]) == self.tree.ids[concept]:
            raise HcepError("Those two are merged already.")
        self._save(merged=self.edits.merged | {self.tree.ids[concept]: self.tree.ids[into]})

    def restore(self, concept: int) -> None:
        id = self.tree.ids[concept]
        hidden = [other for other in self.edits.hidden if other != id]
        self._save(hidden=hidden, merged={other: into for other, into in self.edits.merged.items() if other != id})

    def can_split(self, concept: int) -> bool:
        clusterings = self.model.findings.clusterings
        return (
            clusterings is not None
            and clusterings.can_split(self.tree.ids[concept])
            and not self.tree.children(concept)
        )

    def split(self, concept: int) -> None:
        self._save(split=[*self.edits.split, self.tree.ids[concept]])

    def unsplit(self, concept: int) -> None:
        self._save(split=[id for id in self.edits.split if id != self.tree.ids[concept]])

    def keep_granularity(self) -> None:
        self._save(granularity=self.shown.granularity)

    def _position(self, row: int) -> str:
        return str(self.model.findings.positions(np.array([row]))[0])

    def mark_of(self, concept: int, row: int) -> bool | None:
        return self.edits.marks.get(self.tree.ids[concept], {}).get(self._position(row))

    def mark(self, concept: int, row: int, right: bool) -> None:
        """Say whether an image shows a concept. Saying the same again takes it back."""
        id = self.tree.ids[concept]
        position = self._position(row)
        marks = dict(self.edits.marks.get(id, {}))
        if marks.pop(position, None) is not right:
            marks[position] = right
        self._save(marks=self.edits.marks | {id: marks})

    def ask_vision_model(self, concept: int) -> str:
        """Send some exemplars to the endpoint that is set. Its answer becomes the first suggestion, not the name."""
        thumbnails = map(self.workspace.images.thumbnail, self.cut.exemplars.typical(concept, _PICTURES_SENT))
        pictures = [picture for picture in thumbnails if picture]
        if not pictures:
            raise HcepError("This concept has no pictures to send. Build the workspace from images.")
        tree = self.tree
        above = tree.names[tree.parents[concept]] if tree.parents[concept] >= 0 else ""
        name = ask_for_name(pictures, above, [tree.names[sibling] for sibling in tree.siblings(concept)])
        suggestions = list(dict.fromkeys([name, *self.cut.suggestions.get(tree.ids[concept], [])]))
        self._save(suggestions=self.edits.suggestions | {tree.ids[concept]: suggestions})
        return name

    def use_words(self, own_words: Sequence[str], progress: Progress) -> int:
        """Name anew with a wider vocabulary, except where the user or the bank named. Returns how many changed."""
        tree = self.tree
        data = self.model.data
        findings = self.model.findings
        vocabulary = embed_vocabulary(self.workspace, data.provided.names, own_words, progress)
        found = findings.label(tree, data.x, data.truth(data.provided), np.arange(len(data.y)), self.model.network)
        settled = {*self.edits.names, *(concept.id for concept in tree.concepts if concept.id == concept.match)}
        wanted = [n for n in np.flatnonzero(tree.discovered).tolist() if tree.ids[n] not in settled]
        names = {}
        suggestions = {}
        for concept, naming in words_for(found, data, vocabulary, wanted, findings.clusterings).items():
            id = tree.ids[concept]
            suggestions[id] = naming.runners_up
            if naming.name and naming.name != tree.names[concept]:
                names[id] = naming.name
        renamed = tree.renamed(names)
        names = {id: name for id, name in names.items() if loose(name) not in taken_names(renamed, tree.index[id])}
        self._save(proposed=self.edits.proposed | names, suggestions=self.edits.suggestions | suggestions)
        return len(names)


def sending_notice() -> str:
    """What the user must be told before a vision model is asked."""
    if not is_configured():
        raise HcepError("No vision-language model is set. Give its address in HCEP_LLM_URL.")
    host = urlsplit(os.environ["HCEP_LLM_URL"]).hostname
    return f"This sends up to {_PICTURES_SENT} of the concept's pictures to {host}."


def taken_names(tree: ConceptTree, concept: int) -> set[str]:
    return {loose(tree.names[other]) for other in tree.children(tree.parents[concept]) if other != concept}


def rename_concepts(workspace: str, names: Mapping[str, str], *, granularity: int | None = None) -> None:
    """Give concepts new names, as ``hcep concepts --rename`` does. Each key is a path, or a name that only one has."""
    editor = Editor(read_workspace(workspace), granularity)
    editor.rename({editor.find(concept): name for concept, name in names.items()})


def suggest_names(
    name: str, words: Sequence[str] = (), granularity: int | None = None, progress: Progress = silent
) -> Outcome:
    """Try WordNet's kinds of each provided concept, and the user's own ``words``. This loads the text encoder."""
    with exclusive(name):
        changed = Editor(read_workspace(name), granularity).use_words(words, progress)
    return {"warnings": [] if changed else ["No word fitted a concept better than its present name."]}
