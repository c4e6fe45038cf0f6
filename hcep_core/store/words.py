"""The phrases that describe steps and the words that name groups: the bundled ones, and the user's own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcep_core.backbones.cache import cached_texts
from hcep_core.backbones.images import content_key
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.files.text import Decoder, clean
from hcep_core.naming.shortlist import WORDS_A_ROUND, estimate
from hcep_core.naming.vocabulary import Entry, PhraseBank, Vocabulary, caption
from hcep_core.runtime.paths import ASSETS, home
from hcep_core.store.files import read_json, replacing, write_json
from hcep_core.store.workspace import Workspace

PHRASES = ASSETS / "phrases" / "phrases.txt"
PHRASE_EMBEDDINGS = ASSETS / "phrases" / f"{DEFAULT_BACKBONE}.npy"
_WORDS = ASSETS / "vocabulary" / "words.tsv"
_VECTORS = ASSETS / "vocabulary" / f"{DEFAULT_BACKBONE}.npz"


class Additions(NamedTuple):
    """The words that have been added to the vocabulary for one set of images."""

    entries: tuple[Entry, ...] = ()
    own: frozenset[str] = frozenset()
    """The words among the entries that the user gave."""


def parse_phrases(text: str) -> list[str]:
    return list(dict.fromkeys(line for line in map(clean, text.splitlines()) if line and not line.startswith("#")))


@cache
def bundled_phrases() -> tuple[str, ...]:
    return tuple(parse_phrases(PHRASES.read_text(encoding="utf-8")))


def user_phrases() -> list[str]:
    path = home() / "phrases.txt"
    if not path.exists() or not path.stat().st_size:
        return []
    return parse_phrases(Decoder().text(path.read_bytes(), path.name))


def save_user_phrases(phrases: Sequence[str]) -> None:
    with replacing(home() / "phrases.txt") as file:
        file.write(("\n".join(phrases) + "\n").encode())


def phrase_bank(backbone: str) -> PhraseBank | None:
    """With the user's phrases if they are embedded; None if not even the bundled ones are. No model loads."""
    with suppress(LookupError):
        return _assemble(backbone, tuple(user_phrases()))
    with suppress(LookupError):
        return _assemble(backbone, ())
    return None


@lru_cache(4)
def _assemble(backbone: str, own: tuple[str, ...]) -> PhraseBank:
    bundled = bundled_phrases()
    vectors = [np.load(PHRASE_EMBEDDINGS) if backbone == DEFAULT_BACKBONE else cached_texts(backbone, bundled)]
    if own:
        vectors.append(cached_texts(backbone, own))
    return PhraseBank.of([*bundled, *own], np.concatenate(vectors, dtype=np.float32))


def _line_of(entry: Entry) -> str:
    return "\t".join([entry.word, "|".join(entry.synonyms), "|".join(entry.kind_of)])


def _entry_in(line: str) -> Entry:
    word, synonyms, kind_of = line.split("\t")
    return Entry(word, tuple(filter(None, synonyms.split("|"))), tuple(filter(None, kind_of.split("|"))))


def write_bundled(entries: Sequence[Entry], vectors: np.ndarray) -> None:
    """Vectors (words, d) are stored as mean + step * int8, with a mean and a step for each dimension."""
    mean = vectors.mean(0)
    step = np.abs(vectors - mean).max(0) / np.iinfo(np.int8).max
    _WORDS.parent.mkdir(exist_ok=True)
    _WORDS.write_text("".join(f"{_line_of(entry)}\n" for entry in entries), encoding="utf-8")
    np.savez(_VECTORS, mean=mean, step=step, codes=np.round((vectors - mean) / step).astype(np.int8))


@cache
def bundled_entries() -> tuple[Entry, ...]:
    return tuple(map(_entry_in, _WORDS.read_text(encoding="utf-8").splitlines()))


def _additions_file(workspace: Workspace) -> Path:
    """Outside the workspace, which may be read-only, and keyed by its images, so that it outlasts a new name."""
    key = content_key(workspace.stamp("dataset")["dataset"].encode())
    return home() / "vocabulary" / f"{key}.json"


def read_additions(workspace: Workspace) -> Additions:
    """Empty if the file is missing or damaged."""
    try:
        stored = read_json(_additions_file(workspace))
        return Additions(tuple(map(_entry_in, stored["entries"])), frozenset(stored["own"]))
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return Additions()


def save_additions(workspace: Workspace, additions: Additions) -> None:
    path = _additions_file(workspace)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"entries": [_line_of(entry) for entry in additions.entries], "own": sorted(additions.own)})


@cache
def bundled_vocabulary() -> Vocabulary:
    """In the default backbone's space."""
    entries = bundled_entries()
    with np.load(_VECTORS) as stored:
        vectors = stored["mean"] + stored["step"] * stored["codes"]
    return Vocabulary([entry.word for entry in entries], vectors, entries={entry.word: entry for entry in entries})


def read_vocabulary(backbone: str, additions: Additions) -> Vocabulary | None:
    """With the additions if they are embedded; None if too few of the bundled words are. No model loads."""
    for own in (additions, Additions()):
        with suppress(LookupError):
            return _extended(backbone, own)
    return None


def _cached_vectors(backbone: str, words: Sequence[str]) -> np.ndarray:
    return cached_texts(backbone, [caption(word) for word in words])


@lru_cache(2)
def _extended(backbone: str, additions: Additions) -> Vocabulary:
    general = bundled_vocabulary()
    added = [entry.word for entry in additions.entries]
    if backbone != DEFAULT_BACKBONE:
        try:
            vectors = _cached_vectors(backbone, general.words)
        except LookupError:
            known = [word for word in added if word in general.positions]
            if len(known) < WORDS_A_ROUND:
                raise
            positions = np.array([general.positions[word] for word in known])
            vectors = estimate(general.vectors, positions, _cached_vectors(backbone, known))
        general = replace(general, vectors=vectors)
    return general.extended(additions.entries, _cached_vectors(backbone, added), additions.own) if added else general
