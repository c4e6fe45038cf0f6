"""One group's best words: chosen on one half of its images, and checked on the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hcep_core.files.text import loose
from hcep_core.linalg.vectors import top_k
from hcep_core.naming.vocabulary import Vocabulary

_MOST_IMAGES = 128
_CANDIDATES = 10
_RIVALS = 48
_PLAUSIBLE_AUC = 0.6
_PLAUSIBLE_AGREEMENT = 0.1


@dataclass(frozen=True)
class Rules:
    """How words are scored, and what a name must pass.

    Priors and margins are in standard deviations of a group's scores over all words.
    """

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
    differences = np.array([_difference(x, contrast, rules) for contrast in contrasts]) @ vocabulary.vectors.T
    differences /= np.maximum(differences.std(1, keepdims=True), 1e-9)
    similarities = np.array([_mean(x, contrast.inside.held_out) for contrast in contrasts]) @ vocabulary.vectors.T
    for contrast, difference, similarity in zip(contrasts, differences, similarities, strict=True):
        scores = difference + contrast.prior
        yield WordRanking(_check(x, contrast, scores, similarity, vocabulary, rules), similarity)


def _mean(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return x[rows].mean(0, dtype=np.float32)


def _difference(x: np.ndarray, contrast: Contrast, rules: Rules) -> np.ndarray:
    return _mean(x, contrast.inside.choosing) - rules.contrast * _mean(x, contrast.outside.choosing)


def _shortlist(scores: np.ndarray, vocabulary: Vocabulary, rules: Rules) -> list[int]:
    """The best words by their scores (words,), with a compound's last word before it if they nearly tie."""
    best = {vocabulary.words[number]: number for number in top_k(scores, _CANDIDATES).tolist()}
    ranked = []
    for word, number in best.items():
        head = best.get(word.rpartition(" ")[2], number)
        if word not in vocabulary.own and scores[head] >= scores[number] - rules.near_tie:
            ranked.append(head)
        ranked.append(number)
    return list(dict.fromkeys(ranked))


def _hypernyms_of_best(words: Sequence[int], vocabulary: Vocabulary) -> np.ndarray:
    """(words,) booleans: the hypernyms of the first. They score less, but may be all that is true of a mixture."""
    kind_of = vocabulary.entry(vocabulary.words[words[0]]).kind_of
    return np.array([loose(vocabulary.words[word]) in kind_of for word in words])


def _check(
    x: np.ndarray, contrast: Contrast, scores: np.ndarray, similarity: np.ndarray, vocabulary: Vocabulary, rules: Rules
) -> list[Candidate]:
    """The best words, each tested on the held-out images: it must separate the group, and suit most of its images."""
    words = _shortlist(scores, vocabulary, rules)
    rivals = list({*words, *top_k(similarity, _RIVALS).tolist()})
    vectors = vocabulary.vectors[words]
    images = x[contrast.inside.held_out]
    others = x[contrast.outside.held_out]

    aucs = auc(images @ vectors.T, others @ vectors.T)
    least_auc = max(rules.least_auc, 0.5 + rules.least_z * null_auc_deviation(len(images), len(others)))

    images = images - rules.contrast * others.mean(0)
    conflicts = vocabulary.conflicts(words, rivals)
    shares = agreement(images @ vectors.T, images @ vocabulary.vectors[rivals].T, conflicts, rules.top)
    least_share = rules.least_agreement_of_parent if contrast.has_children else rules.least_agreement

    in_reach = scores[words] >= scores.max() - rules.reach
    if contrast.has_children:
        in_reach |= _hypernyms_of_best(words, vocabulary)

    passes = (aucs >= least_auc) & (shares > least_share) & in_reach
    if rules.kinds_only:
        passes &= contrast.prior[words] > 0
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
