"""Choosing the WordNet sense that each class name means."""

from collections.abc import Callable, Sequence

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.hierarchy.wordnet import lineage, sense, senses_of

_PHYSICAL_ENTITY, _PERSON = "n00001930", "n00007846"
_NEIGHBOURS, _MOST_SENSES = 8, 8


def _relatedness(first: str, second: str) -> float:
    """Wu and Palmer's measure along the chosen lineages."""
    a, b = lineage(first), lineage(second)
    return 2 * len(set(a) & set(b)) / (len(a) + len(b))


def choose_senses(
    names: Sequence[str], means: np.ndarray, embed_texts: Callable[[list[str]], np.ndarray] | None = None
) -> tuple[list[str], dict[int, int]]:
    """A wnid for each class, and for each name that WordNet lacks, the class whose sense it borrows.

    A sense scores for being common, for being a thing that can be photographed, for lying near the senses of the
    classes that look most alike (by ``means``, classes x d), and, given a text encoder, for matching the images.
    """
    options = [senses_of(name)[:_MOST_SENSES] for name in names]
    known = [number for number, found in enumerate(options) if found]
    if not known:
        raise HcepError("WordNet knows none of the class names. Use the hierarchy 'induce', or a file.")
    centred = means - means.mean(0)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    nearest = [[known[j] for j in np.argsort(-(centred[known] @ row))[: _NEIGHBOURS + 1]] for row in centred]

    prior = {}
    for number in known:
        lines = [lineage(wnid) for wnid in options[number]]
        rank = np.arange(len(lines))
        prior[number] = np.array([(_PHYSICAL_ENTITY in line) - 0.2 * (_PERSON in line) for line in lines])
        prior[number] -= 0.15 * np.log1p(rank)
    if embed_texts and (unclear := [number for number in known if len(options[number]) > 1]):
        prompts = [f"a photo of a {names[n]}, {sense(wnid).definition}" for n in unclear for wnid in options[n]]
        texts = np.split(embed_texts(prompts), np.cumsum([len(options[n]) for n in unclear])[:-1])
        for number, vectors in zip(unclear, texts, strict=True):
            prior[number] += 8 * vectors @ means[number] / np.linalg.norm(means[number])

    chosen = {number: options[number][int(prior[number].argmax())] for number in known}
    for _ in range(3):
        for number in known:
            if others := [chosen[other] for other in nearest[number] if other != number]:
                fit = [np.mean(sorted(_relatedness(wnid, other) for other in others)[-3:]) for wnid in options[number]]
                chosen[number] = options[number][int(np.argmax(prior[number] + np.array(fit)))]
    borrowed = {number: nearest[number][0] for number in range(len(names)) if number not in chosen}
    return [chosen[borrowed.get(number, number)] for number in range(len(names))], borrowed
