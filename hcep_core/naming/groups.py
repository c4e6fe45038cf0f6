"""Names for a tree of groups of images: true of each, different among siblings, and new below each ancestor."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hcep_core.files.text import loose
from hcep_core.naming.candidates import Candidate, Contrast, Halves, Rules, WordRanking, rank_words
from hcep_core.naming.vocabulary import Vocabulary, spellings

_FEWEST_IMAGES = 4
_FEWEST_IN_GROUP = 20
_RUNNERS_UP = 4
_HYPONYM_PRIOR = 0.2
_OWN_PRIOR = 0.4


class Group(NamedTuple):
    name: str
    parent: int
    """-1 at the top. Parents come before their children."""
    members: np.ndarray
    """(n,) booleans."""
    needs_name: bool


class Naming(NamedTuple):
    name: str | None
    """None where no word passes."""
    runners_up: list[str]


def name_groups(
    x: np.ndarray, groups: Sequence[Group], vocabulary: Vocabulary, rules: Rules | None = None
) -> dict[int, Naming]:
    """A naming for each group that needs one, by its position. ``x`` (n, d) holds the images' unit embeddings."""
    contrasts = _contrasts(groups, vocabulary)
    ranked = rank_words(x, list(contrasts.values()), vocabulary, rules or Rules())
    rankings = dict(zip(contrasts, ranked, strict=True))
    namings = {number: Naming(None, []) for number, group in enumerate(groups) if group.needs_name}
    names = {number: group.name for number, group in enumerate(groups) if not group.needs_name}
    for parent in sorted({group.parent for group in groups}):
        siblings = [number for number, group in enumerate(groups) if group.parent == parent]
        ancestors = [names[number] for number in _lineage(groups, parent) if number in names]
        suggested = namings[parent].name if parent in namings else None
        informative = {
            n: _informative(rankings[n].candidates, ancestors, vocabulary) for n in siblings if n in rankings
        }
        eligible = {n: _eligible(informative[n], rankings[n], suggested, vocabulary) for n in informative}
        names |= _assign_names(eligible, [names[number] for number in siblings if number in names], vocabulary)
        for number, candidates in informative.items():
            name = names.get(number)
            runners_up = [option.word for option in candidates if option.is_plausible and option.word != name]
            namings[number] = Naming(name, runners_up[:_RUNNERS_UP])
    return namings


def _lineage(groups: Sequence[Group], number: int) -> list[int]:
    """A group, then its ancestors from the nearest."""
    return [number, *_lineage(groups, groups[number].parent)] if number >= 0 else []


def _others(groups: Sequence[Group], number: int) -> np.ndarray:
    """(n,) booleans: the rest of the parent or, if that is too little to compare with, of a higher ancestor.

    Against a dozen images even a true word can hardly beat chance, so a small group gives way to the label above it.
    """
    outside = ~groups[number].members
    for ancestor in _lineage(groups, groups[number].parent):
        others = groups[ancestor].members & outside
        if np.count_nonzero(others) >= (_FEWEST_IN_GROUP if groups[ancestor].needs_name else _FEWEST_IMAGES):
            return others
    return outside


def _nearest_label(groups: Sequence[Group], number: int) -> str:
    return next((groups[above].name for above in _lineage(groups, number) if not groups[above].needs_name), "")


def _contrasts(groups: Sequence[Group], vocabulary: Vocabulary) -> dict[int, Contrast]:
    """A contrast for each group that needs a name and has enough images to check one."""
    labels = {number: _nearest_label(groups, number) for number, group in enumerate(groups) if group.needs_name}
    own_prior = _OWN_PRIOR * vocabulary.is_own
    priors = {label: own_prior + _HYPONYM_PRIOR * vocabulary.kinds_of(label) for label in set(labels.values())}
    parents = {group.parent for group in groups}
    contrasts = {}
    for number, label in labels.items():
        inside = groups[number].members
        outside = _others(groups, number)
        if min(np.count_nonzero(inside), np.count_nonzero(outside)) >= _FEWEST_IMAGES:
            contrasts[number] = Contrast(Halves.of(inside), Halves.of(outside), priors[label], number in parents)
    return contrasts


def _aliases(names: Iterable[str], vocabulary: Vocabulary) -> set[str]:
    """Names in their ``loose`` form, with their singulars and synonyms."""
    keys = {spelling for name in names for spelling in spellings(name)}
    return keys.union(*(vocabulary.entry(key).synonyms for key in keys))


def _informative(candidates: Sequence[Candidate], ancestors: Sequence[str], vocabulary: Vocabulary) -> list[Candidate]:
    """The words that say something which the ancestors' names do not: under "apple", neither "apples" nor "fruit"."""
    known = _aliases(ancestors, vocabulary)
    for ancestor in ancestors:
        for spelling in spellings(ancestor):
            known.update(vocabulary.entry(spelling).kind_of)
    return [option for option in candidates if known.isdisjoint(spellings(option.word))]


def _eligible(
    candidates: Sequence[Candidate], ranking: WordRanking, parent_name: str | None, vocabulary: Vocabulary
) -> list[Candidate]:
    """The words that pass. Under a suggested "melon", one that is no kind of melon must suit the images better."""
    passed = [option for option in candidates if option.passes]
    if parent_name is None:
        return passed
    bar = ranking.similarity[vocabulary.positions[parent_name]]
    return [
        option
        for option in passed
        if option.word in vocabulary.own
        or loose(parent_name) in vocabulary.entry(option.word).kind_of
        or ranking.similarity[vocabulary.positions[option.word]] > bar
    ]


def _assign_names(
    eligible: Mapping[int, Sequence[Candidate]], given: Sequence[str], vocabulary: Vocabulary
) -> dict[int, str]:
    """Give siblings different names. A word goes to the one that ranks it highest, then to the one it suits best."""
    claims = []
    for number, candidates in eligible.items():
        claims += [(rank, -option.strength, number, option.word) for rank, option in enumerate(candidates)]
    taken = _aliases(given, vocabulary)
    names: dict[int, str] = {}
    for _, _, number, word in sorted(claims):
        if number not in names and taken.isdisjoint(_aliases([word], vocabulary)):
            names[number] = word
            taken |= _aliases([word], vocabulary)
    return names
