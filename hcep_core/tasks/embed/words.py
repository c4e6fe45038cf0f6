"""Embedding text: class names, the phrases that describe steps, and the vocabulary that names groups."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np

from hcep_core.backbones.batches import EncoderSettings, survey_images
from hcep_core.backbones.cache import embed_texts, fill_cache, read_cached
from hcep_core.backbones.registry import DEFAULT_BACKBONE, is_available_offline, load_backbone, precision_for
from hcep_core.files.tables import Rows, read_sheets
from hcep_core.files.text import Decoder, clean, loose
from hcep_core.hierarchy import wordnet
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import to_unit
from hcep_core.naming.shortlist import shortlist
from hcep_core.naming.vocabulary import Entry, PhraseBank, Vocabulary, caption, label_phrases
from hcep_core.pursuit.fitting import fit_texts
from hcep_core.pursuit.parameters import Fit
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.words import (
    Additions,
    bundled_entries,
    bundled_phrases,
    bundled_vocabulary,
    parse_phrases,
    phrase_bank,
    read_additions,
    read_vocabulary,
    save_additions,
    save_user_phrases,
    user_phrases,
)
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.types import Outcome

_MOST_NAMED = 2000  # a few minutes on a CPU
MOST_HYPONYMS = 400
_PERSON = "n00007846"
_COMMONEST_SENSES = 2
_LONGEST_WORD = 80
_HEADINGS = {"word", "words", "name", "names", "label", "labels", "class", "classes", "class name", "term", "terms"}
_HEADING_ROWS = 4
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


def fit_class_names(tree: Hierarchy, backbone: str, device: str | None = None, progress: Progress = silent) -> Fit:
    """Prototypes from four prompts a class. The last uses the definition, which tells namesakes apart."""
    prompts = []
    for node in (tree.nodes[leaf] for leaf in tree.leaves):
        prompts += [f"a photo of a {node.name}.", f"this is a photo of the {node.name}.", node.name]
        prompts.append(f"{node.name}, {node.definition.partition(';')[0]}" if node.definition else node.name)
    vectors = embed_texts(backbone, prompts, device, progress).reshape(len(tree.leaves), 4, -1)
    model = load_backbone(backbone, device, progress)
    return fit_texts(tree, vectors, model.typical_cosine, model.logit_scale)


def embed_class_names(tree: Hierarchy, backbone: str, width: int, device: str, progress: Progress) -> np.ndarray | None:
    """The names' embeddings (classes, width), to blend with prototypes from images. None if that needs a download."""
    if not 1 < len(tree.leaves) <= _MOST_NAMED or not is_available_offline(backbone):
        return None
    try:
        names = embed_texts(backbone, [f"a photo of a {tree.names[leaf]}." for leaf in tree.leaves], device, progress)
    except HcepError:  # the images alone still give a classifier
        return None
    return names if names.shape[1] == width else None


def bank_for(workspace: Workspace) -> PhraseBank | None:
    """The phrase bank in this workspace's space, if there is one."""
    bank = phrase_bank(workspace.text_backbone) if workspace.text_backbone else None
    return bank if bank and bank.vectors.shape[1] == workspace.width else None


def prepare_phrases(name: str, text: str = "", progress: Progress = silent) -> Outcome:
    """Embed what this workspace's backbone has not yet, then add the lines of ``text`` for all workspaces."""
    workspace = read_workspace(name)
    backbone = workspace.require_backbone()
    own = parse_phrases("\n".join([*user_phrases(), text]))
    unbundled = own if backbone == DEFAULT_BACKBONE else [*bundled_phrases(), *own]
    if unbundled:
        embed_texts(backbone, unbundled, workspace.device, progress)
    if text.strip():
        save_user_phrases(own)
    return {}


def vocabulary_for(workspace: Workspace) -> Vocabulary | None:
    """The words that are ready in this workspace's space, if any are. No model loads."""
    if not workspace.text_backbone:
        return None
    vocabulary = read_vocabulary(workspace.text_backbone, read_additions(workspace))
    fits = vocabulary is not None and vocabulary.vectors.shape[1] == workspace.width
    return vocabulary if fits else None


def vocabulary_to_name(workspace: Workspace, x: np.ndarray, progress: Progress = silent) -> Vocabulary | None:
    """With the words that suit unit embeddings (n, d). The text encoder loads if it must, but is never downloaded."""
    backbone = workspace.text_backbone
    if backbone and backbone != DEFAULT_BACKBONE and is_available_offline(backbone):
        with suppress(HcepError):  # numbers will do for names
            return embed_vocabulary(workspace, x, progress=progress)
    return vocabulary_for(workspace)


def embed_vocabulary(
    workspace: Workspace,
    x: np.ndarray,
    parents: Sequence[str] = (),
    own_words: Sequence[str] = (),
    progress: Progress = silent,
) -> Vocabulary:
    """Add the user's words, the parents' hyponyms and the words that suit ``x`` to those added before.

    They are in the space of ``naming_backbone``.
    """
    backbone = naming_backbone(workspace)
    general = bundled_vocabulary()

    def embed(words: Iterable[str]) -> np.ndarray:
        return embed_texts(backbone, [caption(word) for word in words], workspace.device, progress)

    width = general.vectors.shape[1] if backbone == DEFAULT_BACKBONE else embed(general.words[:1]).shape[1]
    if workspace.has_text and width != workspace.width:
        raise HcepError(
            f"The embeddings of '{workspace.name}' are not as wide as those of '{backbone}'. "
            "Build it again with the backbone that made them."
        )
    found = _new_hyponyms(parents)
    if backbone != DEFAULT_BACKBONE and read_vocabulary(backbone, Additions()) is None:
        if workspace.device == "cpu" and load_backbone(backbone, workspace.device, progress).reads_padding:
            chosen = shortlist(x, general.vectors, lambda numbers: embed(general.words[n] for n in numbers))
            found += [general.words[number] for number in chosen]
        else:
            embed(general.words)
    additions = _with_words(read_additions(workspace), found, _distinct(own_words))
    if additions.entries:
        embed(entry.word for entry in additions.entries)
    save_additions(workspace, additions)
    return read_vocabulary(backbone, additions) or general


def naming_backbone(workspace: Workspace) -> str:
    """Its own, or the default one if its own reads no text and it has pictures to show to that."""
    return DEFAULT_BACKBONE if needs_second_model(workspace) else workspace.require_text("match words to its images")


def needs_second_model(workspace: Workspace) -> bool:
    return not workspace.has_text and workspace.has_thumbnails


def embed_to_name(workspace: Workspace, pictures: Sequence[bytes | None], progress: Progress) -> np.ndarray:
    """Unit embeddings (n, d) by the default backbone, for one that reads no text. A missing picture gets zeros."""
    images = survey_images(lambda number: pictures[number] or b"", len(pictures))
    settings = EncoderSettings(DEFAULT_BACKBONE, precision_for(DEFAULT_BACKBONE, workspace.device, None, progress))
    keys = fill_cache(settings, images, device=workspace.device, workspace=workspace.name, progress=progress).keys
    x = np.zeros((len(pictures), bundled_vocabulary().vectors.shape[1]), np.float32)
    for number, image in zip(keys, read_cached(keys.values()), strict=True):
        x[number] = to_unit(image.vector)
    return x


def _distinct(words: Iterable[str]) -> list[str]:
    """The first spelling of each word, without blanks."""
    spellings: dict[str, str] = {}
    for word in filter(None, map(clean, words)):
        spellings.setdefault(loose(word), word)
    return list(spellings.values())


def _is_person(wnid: str) -> bool:
    return wnid == _PERSON or _PERSON in wordnet.all_hypernyms(wnid)


def _physical_senses(word: str) -> list[str]:
    """A word is for a person only if that is its first meaning: "cow" and "ape" are so only as insults."""
    senses = [wnid for wnid in wordnet.exact_senses(word) if wordnet.PHYSICAL_ENTITY in wordnet.all_hypernyms(wnid)]
    if senses and _is_person(senses[0]):
        return senses
    return [wnid for wnid in senses if not _is_person(wnid)]


def _names(wnids: Iterable[str]) -> set[str]:
    return {loose(name) for wnid in wnids for name in wordnet.synonyms(wnid)}


def look_up(word: str) -> Entry:
    """Any physical sense gives hypernyms. A synonym must fit every common one: a "bike" need be no "bicycle"."""
    senses = _physical_senses(word)
    hypernyms = {above for wnid in senses for above in wordnet.all_hypernyms(wnid)}
    too_broad = {wordnet.PHYSICAL_ENTITY, *wordnet.all_hypernyms(wordnet.PHYSICAL_ENTITY)}
    synonyms = _names(senses[:1]).intersection(*(_names([wnid]) for wnid in senses[:_COMMONEST_SENSES]))
    synonyms.discard(loose(word))
    return Entry(word, tuple(sorted(synonyms)), tuple(sorted(_names(hypernyms - too_broad))))


def hyponyms_of(label: str) -> Iterator[str]:
    """The usual word for each kind of what a label names, broadest kinds first.

    Kinds of people are left out: they state a job, a faith or an origin, which no picture should be judged by.
    """
    level = []
    for phrases in label_phrases(label):
        senses = next(filter(None, map(_physical_senses, phrases)), [])
        level += senses[:_COMMONEST_SENSES]
    while level:
        kinds = (below for wnid in level for below in wordnet.hyponyms(wnid))
        level = [wnid for wnid in dict.fromkeys(kinds) if not _is_person(wnid)]
        words = (wordnet.synonyms(wnid)[0] for wnid in level)
        yield from (word for word in words if not any(map(wordnet.is_rude, wordnet.exact_senses(word))))


def _new_hyponyms(parents: Sequence[str]) -> list[str]:
    """The parents take turns, so that one with thousands of kinds leaves room for the others'."""
    bundled = {loose(entry.word) for entry in bundled_entries()}
    kinds = [(word for word in hyponyms_of(parent) if loose(word) not in bundled) for parent in parents]
    in_turn = (word for turn in zip_longest(*kinds) for word in turn if word)
    return _distinct(islice(in_turn, MOST_HYPONYMS))


def _with_words(earlier: Additions, found: Sequence[str], own_words: Sequence[str]) -> Additions:
    own = _distinct([*own_words, *sorted(earlier.own)])
    entries = {entry.word: entry for entry in earlier.entries}
    words = _distinct([*own, *entries, *found])
    known = {**bundled_vocabulary().entries, **entries}
    return Additions(tuple(known.get(word) or look_up(word) for word in words), frozenset(own))


def _listed_cells(sheet: Rows) -> list[str]:
    """The column under a heading such as "word", if one of the first rows has one, or else every cell."""
    rows = [row for row in sheet if any(row) and not row[0].startswith("#")]
    for number, row in enumerate(rows[:_HEADING_ROWS]):
        if number > 0 and len(row) == 1:
            continue  # in a plain list, "label" may be one of the words
        for column, cell in enumerate(row):
            if loose(cell) in _HEADINGS and (column == 0 or len(rows) > 1):
                cells = [below[column] for below in rows[number + 1 :] if column < len(below)]
                return cells[:-1] if cells and loose(cells[-1]) == "total" else cells
    return [cell for row in rows for cell in row]


def read_words(data: bytes, decoder: Decoder | None = None) -> list[str]:
    """A list of words or short phrases: one to a line or between commas, or the cells of a spreadsheet."""
    cells = [cell for sheet in read_sheets(data, "the word list", decoder).values() for cell in _listed_cells(sheet)]
    items = [_BULLET.sub("", cell).replace("_", " ") for cell in cells]
    words = _distinct(item for item in items if any(letter.isalpha() for letter in item))
    if not words:
        raise HcepError("The word list holds no words. Write one word or short phrase on each line.")
    if too_long := [word for word in words if len(word) > _LONGEST_WORD]:
        raise HcepError(f"'{too_long[0][:40]}…' is too long for a name. Write one word or short phrase on each line.")
    return words
