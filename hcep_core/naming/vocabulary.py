"""The words and phrases that may name a group of images or a direction, with their embeddings."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hcep_core.files.text import loose
from hcep_core.linalg.vectors import to_unit

_LIKE_WEIGHT = 0.3
_LIST_MARKS = re.compile(r"[,;/&]|\b(?:and|or)\b")
_PLURAL_ENDINGS = {"s": "", "es": "", "ies": "y", "ves": "f", "ives": "ife", "men": "man", "people": "person"}


class Entry(NamedTuple):
    """A word's place in WordNet. Its links are ``loose`` names, which need not be in the vocabulary."""

    word: str
    synonyms: tuple[str, ...] = ()
    kind_of: tuple[str, ...] = ()


def caption(word: str) -> str:
    """The text that is embedded for a word."""
    return f"a photo of a {word}."


def spellings(name: str) -> list[str]:
    """A name in its ``loose`` form, then the singulars that it may be the plural of."""
    key = loose(name)
    singulars = [
        key.removesuffix(plural) + ending for plural, ending in _PLURAL_ENDINGS.items() if key.endswith(plural)
    ]
    return [key, *singulars]


def label_phrases(label: str) -> list[list[str]]:
    """For each thing that a label lists, the phrases that may be its noun, longest first.

    ``large_cats_and_dogs_2`` gives ``[["large cats", "cats"], ["dogs"]]``.
    """
    parts = [re.findall(r"[^\W\d_]+", part) for part in _LIST_MARKS.split(loose(label))]
    return [[" ".join(words[start:]) for start in range(len(words))] for words in parts if words]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words that may name a group of images."""

    words: list[str]
    vectors: np.ndarray
    """(words, d): unit embeddings of the words' captions."""
    own: frozenset[str] = frozenset()
    """The words that the user gave."""
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By word, for those that WordNet knows."""

    def entry(self, word: str) -> Entry:
        return self.entries.get(word) or Entry(word)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _keys(self) -> list[str]:
        return [loose(word) for word in self.words]

    def conflicts(self, words: Sequence[int], rivals: Sequence[int]) -> np.ndarray:
        """(words, rivals) booleans: False where a rival is the same word, a synonym, or a broader or narrower one."""
        found = np.ones((len(words), len(rivals)), dtype=bool)
        rival_keys = [self._keys[rival] for rival in rivals]
        for row, word in enumerate(words):
            entry = self.entry(self.words[word])
            key = self._keys[word]
            same_or_broader = {key, *entry.synonyms, *entry.kind_of}
            narrower = self._hyponyms.get(key, ())
            found[row] = [
                rival_key not in same_or_broader and rival not in narrower
                for rival, rival_key in zip(rivals, rival_keys, strict=True)
            ]
        return found

    @cached_property
    def is_own(self) -> np.ndarray:
        """(words,) booleans."""
        return np.array([word in self.own for word in self.words], dtype=bool)

    @cached_property
    def _hyponyms(self) -> dict[str, set[int]]:
        """The positions of each ``loose`` name's hyponyms."""
        kinds = defaultdict(set)
        for number, word in enumerate(self.words):
            for broader in self.entry(word).kind_of:
                kinds[broader].add(number)
        return dict(kinds)

    def kinds_of(self, label: str) -> np.ndarray:
        """(words,) booleans: the hyponyms of what a label such as ``fruit_and_vegetables`` names, if anything."""
        found = np.zeros(len(self.words), dtype=bool)
        for phrases in label_phrases(label):
            for phrase in phrases:
                for spelling in spellings(phrase):
                    found[list(self._hyponyms.get(spelling, ()))] = True
        return found

    def extended(self, entries: Sequence[Entry], vectors: np.ndarray, own: frozenset[str]) -> "Vocabulary":
        """With more words. Each replaces any that differs from it only in case or punctuation."""
        added = {loose(entry.word) for entry in entries}
        kept = [number for number, key in enumerate(self._keys) if key not in added]
        return Vocabulary(
            words=[*(self.words[number] for number in kept), *(entry.word for entry in entries)],
            vectors=np.concatenate([self.vectors[kept], vectors], dtype=np.float32),
            own=self.own | own,
            entries={**self.entries, **{entry.word: entry for entry in entries}},
        )


@dataclass(frozen=True)
class PhraseBank:
    """The phrases that may describe a direction in embedding space."""

    phrases: list[str]
    vectors: np.ndarray
    """Centred and of unit length: what all phrases share says nothing about a difference."""

    @classmethod
    def of(cls, phrases: list[str], embeddings: np.ndarray) -> Self:
        return cls(phrases, to_unit(embeddings - embeddings.mean(0)))

    def nearest(self, direction: np.ndarray, count: int = 5, like: np.ndarray | None = None) -> list[str]:
        """Section 5.3: the phrases that point most nearly along a difference of embeddings.

        A faint difference points at arbitrary phrases, so being ``like`` an embedding can count a little too.
        """
        scores = self.vectors @ direction.astype(np.float32)
        if like is not None:
            similarity = self.vectors @ like.astype(np.float32)
            scores += _LIKE_WEIGHT * scores.std() / max(similarity.std(), 1e-9) * similarity
        return [self.phrases[n] for n in np.argsort(-scores)[:count]]
