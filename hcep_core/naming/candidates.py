"""One group's best words: chosen on one half of its images, and checked on the other.

Priors and margins are in standard deviations of a group's scores over all words.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hcep_core.files.text import loose
from hcep_core.linalg.vectors import top_k
from hcep_core.naming.vocabulary import Vocabulary

_MOST_IMAGES = 128
_CANDIDATES = 10
_RIVALS = 48
CONTRAST = 0.2  # a word's score is its cosine with the group's mean, less this share of that with the siblings'
_NEAR_TIE = 0.3  # within this margin "turtle" goes before "sea turtle", as the safer claim
_LEAST_AUC = 0.75
_LEAST_Z = 2.5  # how far the AUC must be above chance, in its own standard deviations
_LEAST_AGREEMENT = 0.5
_LEAST_AGREEMENT_OF_PARENT = 0.8  # higher, so that a mixed group does not take the name of its largest part
_PLAUSIBLE_AUC = 0.6
_PLAUSIBLE_AGREEMENT = 0.1


@dataclass(frozen=True)
class Rules:
    """What a name must pass, where that depends on what is named."""

    reach: float = 0.3
    """A name scores within this of the best word: when the best is taken, the next is often false."""
    top: int = 4
    """An image agrees with a name that is among its ``top`` words."""
    kinds_only: bool = False
    """Only the words with a prior pass: the label's kinds, and the user's own."""
    least_standing: float | None = None
    """How far a name's cosine must lie above that of other words, in their standard deviations."""


class Halves(NamedTuple):
    """A group's rows: those that choose its words, and those that check them."""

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
    """A group to name, ``inside``, and the images that its name must set it apart from, ``outside``."""

    inside: Halves
    outside: Halves
    prior: np.ndarray
    """(words,): a bonus on each word's score."""
    has_children: bool


class Candidate(NamedTuple):
    word: str
    passes: bool
    is_plausible: bool
    """Whether it passed, or failed narrowly enough to offer."""
    strength: float
    """Its AUC times its agreement."""


class WordRanking(NamedTuple):
    candidates: list[Candidate]
    """Best first."""
    similarity: np.ndarray
    """(words,): the mean cosine with the held-out images."""


def rank_words(
    x: np.ndarray, contrasts: Sequence[Contrast], vocabulary: Vocabulary, rules: Rules
) -> Iterator[WordRanking]:
    """The best words for each contrast among unit embeddings (n, d).

    Only means are compared with the whole vocabulary, and single images with the few dozen words nearest to their mean.
    """
    if not contrasts:
        return

    def means(row_sets: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([x[rows].mean(0, dtype=np.float32) for rows in row_sets])

    inside = means(contrast.inside.choosing for contrast in contrasts)
    outside = means(contrast.outside.choosing for contrast in contrasts)
    differences = (inside - CONTRAST * outside) @ vocabulary.vectors.T
    differences /= np.maximum(differences.std(1, keepdims=True), 1e-9)
    similarities = means(contrast.inside.held_out for contrast in contrasts) @ vocabulary.vectors.T
    for contrast, difference, similarity in zip(contrasts, differences, similarities, strict=True):
        scores = difference + contrast.prior
        yield WordRanking(_check(x, contrast, scores, similarity, vocabulary, rules), similarity)


def _shortlist(scores: np.ndarray, vocabulary: Vocabulary) -> list[int]:
    """The best words by their scores (words,), with a compound's last word before it if they nearly tie."""
    best = {vocabulary.words[number]: number for number in top_k(scores, _CANDIDATES).tolist()}
    ranked = []
    for word, number in best.items():
        head = best.get(word.rpartition(" ")[2], number)
        if word not in vocabulary.own and scores[head] >= scores[number] - _NEAR_TIE:
            ranked.append(head)
        ranked.append(number)
    return list(dict.fromkeys(ranked))


def _check(
    x: np.ndarray, contrast: Contrast, scores: np.ndarray, similarity: np.ndarray, vocabulary: Vocabulary, rules: Rules
) -> list[Candidate]:
    """The best words, each tested on the held-out images: it must separate the group, and suit most of its images."""
    words = _shortlist(scores, vocabulary)
    rivals = list({*words, *top_k(similarity, _RIVALS).tolist()})
    vectors = vocabulary.vectors[words]
    images = x[contrast.inside.held_out]
    others = x[contrast.outside.held_out]

    aucs = auc(images @ vectors.T, others @ vectors.T)
    least_auc = max(_LEAST_AUC, 0.5 + _LEAST_Z * null_auc_deviation(len(images), len(others)))

    images = images - CONTRAST * others.mean(0)
    conflicts = vocabulary.conflicts(words, rivals)
    shares = agreement(images @ vectors.T, images @ vocabulary.vectors[rivals].T, conflicts, rules.top)
    least_share = _LEAST_AGREEMENT_OF_PARENT if contrast.has_children else _LEAST_AGREEMENT

    in_reach = scores[words] >= scores.max() - rules.reach
    if contrast.has_children:
        # The best word's hypernyms score less, but may be all that is true of a mixture.
        kind_of = vocabulary.entry(vocabulary.words[words[0]]).kind_of
        in_reach |= [loose(vocabulary.words[word]) in kind_of for word in words]

    passes = (aucs >= least_auc) & (shares > least_share) & in_reach
    if rules.kinds_only:
        passes &= contrast.prior[words] > 0
    if rules.least_standing:
        passes &= similarity[words] >= similarity.mean() + rules.least_standing * similarity.std()
    plausible = (aucs >= _PLAUSIBLE_AUC) & (shares >= _PLAUSIBLE_AGREEMENT)
    return [
        Candidate(vocabulary.words[word], bool(passes[n]), bool(plausible[n]), float(aucs[n] * shares[n]))
        for n, word in enumerate(words)
    ]


def auc(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """(words,): the AUC with which scores (n, words) of a group's images exceed those (m, words) of others."""
    return (1 + np.sign(inside[:, None] - outside[None]).mean((0, 1))) / 2


def null_auc_deviation(n_inside: int, n_outside: int) -> float:
    """The standard deviation of an AUC where the two sets are alike: sqrt((n + m + 1) / 12nm)."""
    return float(np.sqrt((n_inside + n_outside + 1) / (12 * n_inside * n_outside)))


def agreement(scores: np.ndarray, rival_scores: np.ndarray, conflicts: np.ndarray, top: int) -> np.ndarray:
    """(words,): the share of images on which fewer than ``top`` conflicting rivals outscore a word.

    The scores are (n, words) and (n, rivals), and ``conflicts`` is (words, rivals) booleans.
    """
    beaten = (rival_scores[:, None, :] > scores[:, :, None]) & conflicts
    return (beaten.sum(2) < top).mean(0)
