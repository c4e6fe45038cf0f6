"""Renaming, hiding, merging and splitting concepts, and asking for better names."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from hcep_core.concepts.tree import ConceptTree
from hcep_core.files.text import Decoder, clean, loose
from hcep_core.naming.vision import ask_for_name
from hcep_core.runtime import llm
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.results import save_edits
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import Cut, load_edits
from hcep_core.tasks.discover.names import as_second_model_sees, words_for
from hcep_core.tasks.discover.parts import words_for_parts
from hcep_core.tasks.discover.taught import find_taught, rename_taught
from hcep_core.tasks.embed.words import embed_vocabulary, read_words
from hcep_core.tasks.types import Outcome

_PICTURES_SENT = 6


class Editor(Cut):
    """A cut that can be edited. Each change is saved at once, and shows in the next cut that is opened."""

    def _save(self, **changes: Any) -> None:
        save_edits(self.workspace, replace(load_edits(self.workspace), **changes))

    def keep_granularity(self) -> None:
        self._save(granularity=self.edits.granularity)

    def find(self, text: str) -> int:
        """A concept by the path or name under which it is listed. Hiding or merging one above it changes its path."""
        listed = self.edits.tree_of(self.tree)
        return self.tree.index[listed.ids[listed.find(text)]]

    def rename(self, names: Mapping[int, str]) -> None:
        """All, or none if one cannot be used."""
        new = {self.tree.ids[concept]: clean(name).replace("/", "∕") for concept, name in names.items()}
        if not all(new.values()):
            raise HcepError("The name is blank. Type one.")
        edits = replace(self.edits, names=self.edits.names | new)
        for tree in (edits.rename(self.tree), edits.tree_of(self.tree)):  # hiding and merging make new siblings
            for id in new.keys() & tree.index.keys():
                if _is_taken(new[id], tree, tree.index[id]):
                    raise HcepError(f"A concept beside it is named '{new[id]}'. Choose another, or merge them.")
        self._save(names=edits.names)

    def other_names(self, concept: int) -> list[str]:
        """The suggested names that it could take, best first."""
        words = self.suggestions.get(self.tree.ids[concept], [])
        own = loose(self.tree.names[concept])
        return [word for word in words if loose(word) != own and not _is_taken(word, self.tree, concept)]

    def hide(self, concept: int) -> None:
        self._save(hidden=[*self.edits.hidden, self.tree.ids[concept]])

    def merge(self, concept: int, into: int) -> None:
        if replace(self.edits, hidden=[]).target_of(self.tree.ids[into]) == self.tree.ids[concept]:
            raise HcepError("Those two are merged already.")
        self._save(merged=self.edits.merged | {self.tree.ids[concept]: self.tree.ids[into]})

    def restore(self, concept: int) -> None:
        """Undo hiding or merging it."""
        id = self.tree.ids[concept]
        hidden = [other for other in self.edits.hidden if other != id]
        self._save(hidden=hidden, merged={other: into for other, into in self.edits.merged.items() if other != id})

    def split(self, concept: int) -> None:
        self._save(split=[*self.edits.split, self.tree.ids[concept]])

    def unsplit(self, concept: int) -> None:
        self._save(split=[id for id in self.edits.split if id != self.tree.ids[concept]])

    def why_not_split(self, concept: int) -> str | None:
        """None if a concept without children can be split."""
        clusterings = self.model.findings.clusterings
        if self.tree.is_part[concept]:
            return "No finer part under it comes back under another seed."
        if clusterings is None:
            return "Only the default recipe's concepts can be split."
        return None if clusterings.can_split(self.tree.ids[concept]) else "Its halves would be too small."

    def ask_vision_model(self, concept: int) -> str:
        """Send some exemplars to the endpoint that is set. Its answer becomes the first suggestion, not the name."""
        picture_of = partial(self.picture, concept) if self.tree.is_part[concept] else self.workspace.images.thumbnail
        thumbnails = map(picture_of, self.exemplars.typical(concept, _PICTURES_SENT))
        pictures = [picture for picture in thumbnails if picture]
        if not pictures:
            raise HcepError("This concept has no pictures to send. Build the workspace from images.")
        tree = self.tree
        above = tree.names[tree.parents[concept]] if tree.parents[concept] >= 0 else ""
        name = ask_for_name(pictures, above, [tree.names[sibling] for sibling in tree.siblings(concept)])
        suggestions = list(dict.fromkeys([name, *self.suggestions.get(tree.ids[concept], [])]))
        self._save(suggestions=self.edits.suggestions | {tree.ids[concept]: suggestions})
        return name

    def use_words(self, own_words: Sequence[str], progress: Progress) -> int:
        """Name anew with a wider vocabulary, except where the user or the bank named. Returns how many changed."""
        tree = self.tree
        model = self.model
        data, clusterings = model.data, model.findings.clusterings
        vocabulary = embed_vocabulary(self.workspace, data.x, data.provided.names, own_words, progress)
        settled = {*self.edits.names, *(concept.id for concept in tree.concepts if concept.id == concept.match)}
        found = model.label_own_images(tree)
        wanted = [n for n in np.flatnonzero(found.tree.discovered).tolist() if found.tree.ids[n] not in settled]
        if not self.workspace.has_text:
            data, clusterings = as_second_model_sees(self.workspace, model.rows, data, found, progress), None
        by_number = words_for(found, data, vocabulary, wanted, clusterings)
        namings = {found.tree.ids[number]: naming for number, naming in by_number.items()}
        if parts := model.findings.parts:
            parts = replace(parts, tree=self.edits.rename(parts.tree))
            rows = self.exemplars.rows
            namings |= words_for_parts(self.workspace, parts, rows, settled, progress)

        names = {id: new.name for id, new in namings.items() if new.name and new.name != tree.names[tree.index[id]]}
        renamed = tree.renamed(names)
        names = {id: name for id, name in names.items() if not _is_taken(name, renamed, tree.index[id])}
        suggestions = {id: new.runners_up for id, new in namings.items()}
        self._save(proposed=self.edits.proposed | names, suggestions=self.edits.suggestions | suggestions)
        return len(names)


def _is_taken(name: str, tree: ConceptTree, concept: int) -> bool:
    """Whether another child of the concept's parent has this name."""
    others = (other for other in tree.children(tree.parents[concept]) if other != concept)
    return any(loose(tree.names[other]) == loose(name) for other in others)


def rename_concepts(workspace: str, names: Mapping[str, str], *, granularity: int | None = None) -> None:
    """Give concepts new names, as ``hcep concepts --rename`` does. Each key is a path, or a name that only one has."""
    opened = read_workspace(workspace)
    taught = {text: own for text in names if (own := find_taught(opened, text))}
    if others := names.keys() - taught.keys():
        editor = Editor(opened, granularity)
        editor.rename({editor.find(text): names[text] for text in others})
    for text, own in taught.items():
        rename_taught(workspace, own.id, names[text])


def suggest_names(
    name: str, words: Sequence[str] = (), granularity: int | None = None, progress: Progress = silent
) -> Outcome:
    """Try WordNet's kinds of each provided concept, and the user's own ``words``. This loads the text encoder."""
    with exclusive(name):
        changed = Editor(read_workspace(name), granularity).use_words(words, progress)
    return {"warnings": [] if changed else ["No word fitted a concept better than its present name."]}


def read_word_lists(files: Sequence[bytes]) -> tuple[list[str], list[str]]:
    """The words in some text files or spreadsheets, and any warnings about their encoding."""
    decoder = Decoder()
    words = [word for data in files for word in read_words(data, decoder)]
    return words, decoder.warnings


def has_vision_model() -> bool:
    return llm.is_configured()


def sending_notice() -> str:
    """What the user must be told before a vision model is asked."""
    if not has_vision_model():
        raise HcepError("No vision-language model is set. Give its address in HCEP_LLM_URL.")
    host = urlsplit(os.environ["HCEP_LLM_URL"]).hostname
    return f"This sends up to {_PICTURES_SENT} of the concept's pictures to {host}."
