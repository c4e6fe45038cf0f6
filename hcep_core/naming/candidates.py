"""One group's best words: chosen on one half of its images, and checked on the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hcep_core.files.text import loose
from hcep_core.naming.vocabulary import Vocabulary


# MERGED Whether a word is true of images that had no part in choosing it.
def separation(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """(words,): the AUC with which scores (n, words) of a group's images exceed those (m, words) of others."""
    return (1 + np.sign(inside[:, None] - outside[None]).mean((0, 1))) / 2


def chance_spread(n_inside: int, n_outside: int) -> float:
    """The standard deviation of an AUC where the two sets are alike: sqrt((n + m + 1) / 12nm)."""
    return float(np.sqrt((n_inside + n_outside + 1) / (12 * n_inside * n_outside)))


def agreement(scores: np.ndarray, rival_scores: np.ndarray, conflicts: np.ndarray, top: int) -> np.ndarray:
    """(words,): the share of images on which fewer than ``top`` conflicting rivals outscore a word.

    The scores are (n, words) and (n, rivals), and ``conflicts`` is (words, rivals) booleans.
    """
    beaten = (rival_scores[:, None, :] > scores[:, :, None]) & conflicts
    return (beaten.sum(2) < top).mean(0)


# MERGED One group's best words: chosen on one half of its images, and checked on the other.
_MOST_IMAGES = 128
_CANDIDATES = 10
_RIVALS = 48
_PLAUSIBLE_AUC = 0.6
_PLAUSIBLE_AGREEMENT = 0.1


@dataclass(frozen=True)
class Rules:
    """Priors and margins are in standard deviations of a group's scores over all words."""

    contrast: float = 0.2
    """A word's score is its cosine with the group's mean, less this share of that with the siblings'."""
    hyponym_prior: float = 0.2
    own_prior: float = 0.4
    near_tie: float = 0.3
    """Within this margin "turtle" goes before "sea turtle", as the safer claim."""
    reach: float = 0.3
    """A name scores within this of the best word: when the best is taken, the next is often false."""
    least_auc: float = 0.75
    least_z: float = 2.5
    """How far the AUC must be above chance, in its own standard deviations."""
    top: int = 4
    least_agreement: float = 0.5
    """More than this share of the images must have the name among their ``top`` words."""
    least_agreement_of_parent: float = 0.8
    """Higher, so that a mixed group does not take the name of its largest part."""
    kinds_only: bool = False
    """Only the words with a prior pass: the label's kinds, and the user's own."""


class Halves(NamedTuple):
    """Rows of ``x``."""

    choosing: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, members: np.ndarray) -> Self:
        """Alternate members, spread evenly over a large group."""
        rows = np.flatnonzero(members)
        if len(rows) > _MOST_IMAGES:
            rows = rows[np.linspace(0, len(rows) - 1, _MOST_IMAGES).astype(int)]
        return cls(rows[::2], rows[1::2])


class Contrast(NamedTuple):
    """What are the images ``inside``, that those ``outside`` are not?"""

    inside: Halves
    outside: Halves
    prior: np.ndarray
    """(words,)"""
    has_children: bool


class Candidate(NamedTuple):
    word: str
    passes: bool
    is_plausible: bool
    """Whether it passed, or failed narrowly enough to offer."""
    strength: float


class WordRanking(NamedTuple):
    candidates: list[Candidate]
    """Best first."""
    likeness: np.ndarray
    """(words,): the mean cosine with the held-out images."""


def rank_words(
    x: np.ndarray, questions: Sequence[Contrast], vocabulary: Vocabulary, rules: Rules
) -> Iterator[WordRanking]:
    """Only means meet the whole vocabulary. Single images meet the few dozen words that their mean is nearest to."""
    if not questions:
        return
    contrasts = np.array([_contrast(x, question, rules) for question in questions]) @ vocabulary.vectors.T
    contrasts /= np.maximum(contrasts.std(1, keepdims=True), 1e-9)
    likenesses = np.array([_mean(x, question.inside.held_out) for question in questions]) @ vocabulary.vectors.T
    for question, contrast, likeness in zip(questions, contrasts, likenesses, strict=True):
        scores = contrast + question.prior
        yield WordRanking(_check(x, question, scores, likeness, vocabulary, rules), likeness)


def _mean(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return x[rows].mean(0, dtype=np.float32)


def _contrast(x: np.ndarray, question: Contrast, rules: Rules) -> np.ndarray:
    return _mean(x, question.inside.choosing) - rules.contrast * _mean(x, question.outside.choosing)


def _highest(scores: np.ndarray, count: int) -> list[int]:
    count = min(count, len(scores))
    best = np.argpartition(scores, -count)[-count:]
    return best[np.argsort(-scores[best])].tolist()


def _shortlist(scores: np.ndarray, vocabulary: Vocabulary, rules: Rules) -> list[int]:
    """The best words by their scores (words,), with a compound's last word before it if they nearly tie."""
    best = {vocabulary.words[number]: number for number in _highest(scores, _CANDIDATES)}
    ranked = []
    for word, number in best.items():
        head = best.get(word.rpartition(" ")[2], number)
        if word not in vocabulary.own and scores[head] >= scores[number] - rules.near_tie:
            ranked.append(head)
        ranked.append(number)
    return list(dict.fromkeys(ranked))


def _cover_the_best(words: Sequence[int], vocabulary: Vocabulary) -> np.ndarray:
    """(words,) booleans: the hypernyms of the first. They score less, but may be all that is true of a mixture."""
    kind_of = vocabulary.entry(vocabulary.words[words[0]]).kind_of
    return np.array([loose(vocabulary.words[word]) in kind_of for word in words])


def _check(
    x: np.ndarray, question: Contrast, scores: np.ndarray, likeness: np.ndarray, vocabulary: Vocabulary, rules: Rules
) -> list[Candidate]:
    words = _shortlist(scores, vocabulary, rules)
    rivals = list({*words, *_highest(likeness, _RIVALS)})
    vectors = vocabulary.vectors[words]
    images = x[question.inside.held_out]
    others = x[question.outside.held_out]

    aucs = separation(images @ vectors.T, others @ vectors.T)
    least_auc = max(rules.least_auc, 0.5 + rules.least_z * chance_spread(len(images), len(others)))

    images = images - rules.contrast * others.mean(0)
    conflicts = vocabulary.conflicts(words, rivals)
    shares = agreement(images @ vectors.T, images @ vocabulary.vectors[rivals].T, conflicts, rules.top)
    least_share = rules.least_agreement_of_parent if question.has_children else rules.least_agreement

    in_reach = scores[words] >= scores.max() - rules.reach
    if question.has_children:
        in_reach |= _cover_the_best(words, vocabulary)

    passes = (aucs >= least_auc) & (shares > least_share) & in_reach
    if rules.kinds_only:
        passes &= question.prior[words] > 0
    plausible = (aucs >= _PLAUSIBLE_AUC) & (shares >= _PLAUSIBLE_AGREEMENT)
    return [
        Candidate(vocabulary.words[word], bool(passes[n]), bool(plausible[n]), float(aucs[n] * shares[n]))
        for n, word in enumerate(words)
    ]
