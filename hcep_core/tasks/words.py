"""The vocabulary that names a workspace's groups, and adding words to it."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.errors import HcepError
from hcep_core.naming.lexicon import hyponyms_of, look_up
from hcep_core.naming.vocabulary import Vocabulary, caption
from hcep_core.progress import Progress, silent
from hcep_core.store.vocabulary import Additions, bundled_entries, read_additions, read_vocabulary, save_additions
from hcep_core.store.workspace import Workspace
from hcep_core.tables import clean, loose, read_sheets

MOST_HYPONYMS = 400
_LONGEST_WORD = 80
_HEADINGS = {"word", "words", "name", "names", "label", "labels", "class", "classes", "class name", "term", "terms"}
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


def vocabulary_for(workspace: Workspace) -> Vocabulary | None:
    """The words that are ready in this workspace's space, if any are. No model loads."""
    if not workspace.backbone or not workspace.has_text:
        return None
    vocabulary = read_vocabulary(workspace.backbone, read_additions(workspace))
    fits = vocabulary is not None and vocabulary.vectors.shape[1] == workspace.pursuit.width
    return vocabulary if fits else None


def embed_vocabulary(
    workspace: Workspace, parents: Sequence[str], own_words: Sequence[str], progress: Progress = silent
) -> Vocabulary:
    """Add the user's words and the parents' hyponyms to those added before, and embed whatever is not yet."""
    backbone = workspace.require_backbone()
    if not workspace.has_text:
        raise HcepError(
            f"'{backbone}' encodes images only, so words cannot be matched to them. "
            f"Build the workspace with a backbone like {DEFAULT_BACKBONE}, or type the names."
        )
    additions = _with_words(read_additions(workspace), _new_hyponyms(parents), _distinct(own_words))
    unbundled = additions.entries if backbone == DEFAULT_BACKBONE else (*bundled_entries(), *additions.entries)
    if unbundled:
        embed_texts(backbone, [caption(entry.word) for entry in unbundled], workspace.device, progress)
    save_additions(workspace, additions)
    vocabulary = vocabulary_for(workspace)
    if vocabulary is None:
        raise HcepError(
            f"The embeddings of '{workspace.name}' are not as wide as those of '{backbone}'. "
            "Build it again with the backbone that made them."
        )
    return vocabulary


def forget_words(workspace: Workspace) -> None:
    """Go back to the bundled words alone."""
    save_additions(workspace, Additions())


def _distinct(words: Iterable[str]) -> list[str]:
    """The first spelling of each word, without blanks."""
    spellings: dict[str, str] = {}
    for word in filter(None, map(clean, words)):
        spellings.setdefault(loose(word), word)
    return list(spellings.values())


def _new_hyponyms(parents: Sequence[str]) -> list[str]:
    """The parents take turns, so that one with thousands of kinds leaves room for the others'."""
    bundled = {loose(entry.word) for entry in bundled_entries()}
    kinds = [(word for word in hyponyms_of(parent) if loose(word) not in bundled) for parent in parents]
    in_turn = (word for turn in zip_longest(*kinds) for word in turn if word)
    return _distinct(islice(in_turn, MOST_HYPONYMS))


def _with_words(earlier: Additions, hyponyms: Sequence[str], own_words: Sequence[str]) -> Additions:
    own = _distinct([*own_words, *sorted(earlier.own)])
    entries = {entry.word: entry for entry in earlier.entries}
    words = _distinct([*own, *entries, *hyponyms])
    return Additions(tuple(entries.get(word) or look_up(word) for word in words), frozenset(own))


def read_words(data: bytes) -> list[str]:
    """A list of words or short phrases: one to a line or between commas, or the cells of a spreadsheet."""
    rows = [row for sheet in read_sheets(data, "the word list") for row in sheet if any(row)]
    rows = [row for row in rows if not row[0].startswith("#")]
    cells = [_BULLET.sub("", cell) for row in rows for cell in row]
    words = _distinct(cell for cell in cells if any(letter.isalpha() for letter in cell))
    if words and loose(words[0]) in _HEADINGS:
        words = words[1:]
    if not words:
        raise HcepError("The word list holds no words. Write one word or short phrase on each line.")
    if too_long := [word for word in words if len(word) > _LONGEST_WORD]:
        raise HcepError(f"'{too_long[0][:40]}…' is too long for a name. Write one word or short phrase on each line.")
    return words
