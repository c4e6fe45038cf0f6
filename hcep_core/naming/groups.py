"""Names for groups of images: chosen on one half of each group, and checked on the other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hcep_core.naming.checks import agreement, chance_spread, separation
from hcep_core.naming.vocabulary import Vocabulary, spellings
from hcep_core.tables import loose

_FEWEST_IMAGES = 4
_MOST_IMAGES = 128
_CANDIDATES = 12
_RIVALS = 48
_RUNNERS_UP = 4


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


@dataclass(frozen=True)
class Rules:
    """Scores are in standard deviations of a group's scores over all words."""

    contrast: float = 0.2
    """The share of the siblings' mean that is taken from the group's."""
    hyponym_prior: float = 0.2
    own_prior: float = 0.4
    near_tie: float = 0.25
    """A hypernym that scores within this of a word goes before it, as the safer claim."""
    reach: float = 0.5
    """A name scores within this of the best word: when the best is taken, the next is often false."""
    least_auc: float = 0.75
    least_z: float = 2.5
    """How far the AUC must be above chance, in standard deviations."""
    top: int = 5
    least_agreement: float = 0.5
    """The share of images that must have the name among their ``top`` words."""
    least_agreement_of_parent: float = 0.7
    """Higher, so that a mixed group does not take the name of its largest part."""


class _Halves(NamedTuple):
    choosing: np.ndarray
    held_out: np.ndarray


class _Candidate(NamedTuple):
    word: str
    passes: bool
    is_plausible: bool
    agreement: float


def name_groups(
    x: np.ndarray, groups: Sequence[Group], vocabulary: Vocabulary, rules: Rules | None = None
) -> dict[int, Naming]:
    """For each group that needs a name, by its position. ``x`` (n, d) holds unit embeddings of the images."""
    rules = rules or Rules()
    candidates = _find_candidates(x, groups, vocabulary, rules)
    names = {number: group.name for number, group in enumerate(groups) if not group.needs_name}
    namings = {}
    for parent, siblings in _families(groups).items():
        ancestors = [names[number] for number in _lineage(groups, parent) if number in names]
        given = [names[number] for number in siblings if number in names]
        waiting = {number: candidates.get(number, []) for number in siblings if groups[number].needs_name}
        chosen = _share_out(waiting, [*ancestors, *given], vocabulary)
        names |= chosen
        for number, options in waiting.items():
            name = chosen.get(number)
            namings[number] = Naming(name, _runners_up(options, name, ancestors))
    return dict(sorted(namings.items()))


def _families(groups: Sequence[Group]) -> dict[int, list[int]]:
    """The children of each parent, parents first."""
    families = defaultdict(list)
    for number, group in enumerate(groups):
        families[group.parent].append(number)
    return dict(sorted(families.items()))


def _lineage(groups: Sequence[Group], number: int) -> list[int]:
    """A group, then its ancestors from the nearest."""
    return [number, *_lineage(groups, groups[number].parent)] if number >= 0 else []


def _halves(members: np.ndarray) -> _Halves:
    """Alternate rows, spread evenly over a large group."""
    rows = np.flatnonzero(members)
    if len(rows) > _MOST_IMAGES:
        rows = rows[np.linspace(0, len(rows) - 1, _MOST_IMAGES).astype(int)]
    return _Halves(rows[::2], rows[1::2])


def _others(groups: Sequence[Group], number: int) -> np.ndarray:
    """(n,) booleans: the rest of the parent or, if that is too little to compare with, of a higher ancestor."""
    outside = ~groups[number].members
    for ancestor in _lineage(groups, groups[number].parent):
        others = groups[ancestor].members & outside
        if np.count_nonzero(others) >= _FEWEST_IMAGES:
            return others
    return outside


def _priors(groups: Sequence[Group], numbers: Sequence[int], vocabulary: Vocabulary, rules: Rules) -> list[np.ndarray]:
    """(words,) for each group: a bonus for the user's words, and for kinds of the nearest provided ancestor."""
    labels = []
    for number in numbers:
        provided = (groups[above].name for above in _lineage(groups, number) if not groups[above].needs_name)
        labels.append(next(provided, ""))
    own = rules.own_prior * vocabulary.is_own
    priors = {label: own + rules.hyponym_prior * vocabulary.kinds_of(label) for label in set(labels)}
    return [priors[label] for label in labels]


def _find_candidates(
    x: np.ndarray, groups: Sequence[Group], vocabulary: Vocabulary, rules: Rules
) -> dict[int, list[_Candidate]]:
    """The best words of each group that is large enough to check, best first."""
    inside = {number: _halves(group.members) for number, group in enumerate(groups) if group.needs_name}
    outside = {number: _halves(_others(groups, number)) for number in inside}
    numbers = [n for n in inside if 2 * min(len(inside[n].held_out), len(outside[n].held_out)) >= _FEWEST_IMAGES]
    if not numbers:
        return {}
    means = np.array([x[inside[n].choosing].mean(0, dtype=np.float32) for n in numbers])
    other_means = np.array([x[outside[n].choosing].mean(0, dtype=np.float32) for n in numbers])
    held_out_means = np.array([x[inside[n].held_out].mean(0, dtype=np.float32) for n in numbers])
    contrasts = (means - rules.contrast * other_means) @ vocabulary.vectors.T
    contrasts /= np.maximum(contrasts.std(1, keepdims=True), 1e-9)
    likeness = held_out_means @ vocabulary.vectors.T
    priors = _priors(groups, numbers, vocabulary, rules)
    parents = {group.parent for group in groups}
    candidates = {}
    for row, number in enumerate(numbers):
        scores = contrasts[row] + priors[row]
        best = _ranked(scores, vocabulary, rules)
        vectors = vocabulary.vectors[best]
        held_out = x[inside[number].held_out]
        others = x[outside[number].held_out]
        rivals = vocabulary.vectors[np.union1d(best, _highest(likeness[row], _RIVALS))]
        aucs = separation(held_out @ vectors.T, others @ vectors.T)
        shares = agreement(held_out @ vectors.T - 1e-6 * -1, held_out @ rivals.T, rules.top)
        least_auc = max(rules.least_auc, 0.5 + rules.least_z * chance_spread(len(held_out), len(others)))
        least_share = rules.least_agreement_of_parent if number in parents else rules.least_agreement
        passes = (aucs >= least_auc) & (shares > least_share) & (scores[best] >= scores.max() - rules.reach)
        candidates[number] = [
            _Candidate(vocabulary.words[w], bool(p), bool(a > 0.6 and s > 0), float(s * a))
            for w, p, a, s in zip(best, passes, aucs, shares, strict=True)
        ]
    return candidates


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(scores))
    best = np.argpartition(scores, -count)[-count:]
    return best[np.argsort(-scores[best])]


def _ranked(scores: np.ndarray, vocabulary: Vocabulary, rules: Rules) -> list[int]:
    """The best words by their scores (words,), but "turtle" before "sea turtle" if they nearly tie."""
    best = _highest(scores, _CANDIDATES).tolist()
    keys = {number: loose(vocabulary.words[number]) for number in best}
    ranked = []
    for number in best:
        kind_of = vocabulary.entry(vocabulary.words[number]).kind_of
        ranked += [n for n in best if keys[n] in kind_of and scores[n] >= scores[number] - rules.near_tie]
        ranked.append(number)
    return list(dict.fromkeys(ranked))


def _share_out(
    candidates: dict[int, list[_Candidate]], in_use: Sequence[str], vocabulary: Vocabulary
) -> dict[int, str]:
    """Give siblings different names. A word goes to the one that ranks it highest, then to the one it suits best."""
    claims = []
    for number, options in candidates.items():
        passed = [option for option in options if option.passes]
        claims += [(rank, -option.agreement, number, option.word) for rank, option in enumerate(passed)]
    taken = {spelling for name in in_use for spelling in spellings(name)}
    names: dict[int, str] = {}
    for _, _, number, word in sorted(claims):
        if number not in names and taken.isdisjoint([*spellings(word), *vocabulary.entry(word).synonyms]):
            names[number] = word
            taken.update(spellings(word))
    return names


def _runners_up(options: Sequence[_Candidate], name: str | None, ancestors: Sequence[str]) -> list[str]:
    above = {spelling for ancestor in ancestors for spelling in spellings(ancestor)}
    words = [option.word for option in options if option.is_plausible]
    return [word for word in words if word != name and loose(word) not in above][:_RUNNERS_UP]
