"""Choosing the WordNet sense that each class name means."""

from collections.abc import Callable, Sequence

import numpy as np

from hcep_core.hierarchy.wordnet import PHYSICAL_ENTITY, lineage, sense, senses_of
from hcep_core.linalg.vectors import batches, to_unit, top_k
from hcep_core.runtime.errors import HcepError

_PERSON = "n00007846"
_NEIGHBOURS = 8
_MOST_SENSES = 8
_ROUNDS = 3
_MOST_CLASSES = 50_000
_PAIRS_AT_ONCE = 1 << 22

EmbedTexts = Callable[[list[str]], np.ndarray]


def check_class_count(count: int) -> None:
    """For a tree that is made by comparing the classes with each other."""
    if count > _MOST_CLASSES:
        raise HcepError(
            f"There are {count:,} classes, and at most {_MOST_CLASSES:,} can be arranged by how they look. "
            "Give the hierarchy as a file, or as labels such as 'animal/bear'."
        )


def centred_directions(means: np.ndarray) -> np.ndarray:
    """(classes, d): the unit vector from the mean of all classes to each."""
    return to_unit(means - means.mean(0))


def choose_senses(
    names: Sequence[str], means: np.ndarray, embed_texts: EmbedTexts | None = None
) -> tuple[list[str], dict[int, int]]:
    """A wnid for each class, and for each name that WordNet lacks, the class whose sense it borrows.

    A sense scores for being common, for being a thing that can be photographed, for lying near the senses of the
    classes that look most alike (by ``means``, classes x d), and, given a text encoder, for matching the images.
    """
    check_class_count(len(names))
    options = [senses_of(name)[:_MOST_SENSES] for name in names]
    known = [number for number, found in enumerate(options) if found]
    if not known:
        raise HcepError("WordNet knows none of the class names. Use the hierarchy 'induce', or a file.")
    nearest = _nearest_known(means, known)
    scores = {number: _prior(options[number]) for number in known}
    unclear = {number: options[number] for number in known if len(options[number]) > 1}
    if embed_texts and unclear:
        for number, match in _match_to_images(names, unclear, means, embed_texts).items():
            scores[number] += match
    chosen = _agree_with_neighbours(options, scores, nearest)
    borrowed = {number: nearest[number][0] for number in range(len(names)) if number not in chosen}
    return [chosen[borrowed.get(number, number)] for number in range(len(names))], borrowed


def _nearest_known(means: np.ndarray, known: list[int]) -> list[list[int]]:
    """For each class, those of ``known`` that look most like it, nearest first. It may be among them itself."""
    directions = centred_directions(means)
    numbers = np.array(known)
    candidates = directions[numbers].T
    blocks = batches(len(directions), _PAIRS_AT_ONCE // len(known))
    return np.concatenate(
        [numbers[top_k(directions[block] @ candidates, _NEIGHBOURS + 1)] for block in blocks]
    ).tolist()


def _prior(wnids: list[str]) -> np.ndarray:
    """(senses,): a score for being a thing, though not a person, and for coming early in WordNet's list."""
    scores = np.zeros(len(wnids))
    for rank, wnid in enumerate(wnids):
        if PHYSICAL_ENTITY in lineage(wnid):
            scores[rank] += 1
        if _PERSON in lineage(wnid):
            scores[rank] -= 0.2
    return scores - 0.15 * np.log1p(np.arange(len(wnids)))


def _match_to_images(
    names: Sequence[str], options: dict[int, list[str]], means: np.ndarray, embed_texts: EmbedTexts
) -> dict[int, np.ndarray]:
    """For each class in ``options``, (senses,): a score for how well each definition describes its images."""
    prompts = [
        f"a photo of a {names[number]}, {sense(wnid).definition}" for number, wnids in options.items() for wnid in wnids
    ]
    ends = np.cumsum([len(wnids) for wnids in options.values()])
    texts = np.split(embed_texts(prompts), ends[:-1])
    return {
        number: 8 * vectors @ means[number] / np.linalg.norm(means[number])
        for number, vectors in zip(options, texts, strict=True)
    }


def _agree_with_neighbours(
    options: list[list[str]], scores: dict[int, np.ndarray], nearest: list[list[int]]
) -> dict[int, str]:
    """Start from each class's best score, then let each in turn move towards its neighbours' senses."""
    chosen = {number: options[number][int(score.argmax())] for number, score in scores.items()}
    for _ in range(_ROUNDS):
        for number, score in scores.items():
            others = [chosen[other] for other in nearest[number] if other != number]
            if others:
                fit = np.array([_closeness(wnid, others) for wnid in options[number]])
                chosen[number] = options[number][int(np.argmax(score + fit))]
    return chosen


def _closeness(wnid: str, others: list[str]) -> float:
    """The mean similarity to the three closest of ``others``, by Wu and Palmer's measure along the lineages."""
    own = set(lineage(wnid))
    similarities = sorted(2 * len(own.intersection(line)) / (len(own) + len(line)) for line in map(lineage, others))
    return float(np.mean(similarities[-3:]))
