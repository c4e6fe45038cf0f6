"""What WordNet says of a word. Opening it takes seconds, so this serves to make vocabularies, not to use them."""

from collections.abc import Iterable, Iterator

from hcep_core.hierarchy import wordnet
from hcep_core.naming.vocabulary import Entry, label_phrases
from hcep_core.tables import loose

_PHYSICAL_ENTITY = "n00001930"
_COMMONEST_SENSES = 2


def _physical_senses(word: str) -> list[str]:
    return [wnid for wnid in wordnet.exact_senses(word) if _PHYSICAL_ENTITY in wordnet.all_hypernyms(wnid)]


def _names(wnids: Iterable[str]) -> set[str]:
    return {loose(name) for wnid in wnids for name in wordnet.synonyms(wnid)}


def look_up(word: str) -> Entry:
    """Any physical sense gives hypernyms. A synonym must fit every common one: a "bike" need be no "bicycle"."""
    senses = _physical_senses(word)
    hypernyms = {above for wnid in senses for above in wordnet.all_hypernyms(wnid)}
    too_broad = {_PHYSICAL_ENTITY, *wordnet.all_hypernyms(_PHYSICAL_ENTITY)}
    synonyms = _names(senses[:1]).intersection(*(_names([wnid]) for wnid in senses[:_COMMONEST_SENSES]))
    synonyms.discard(loose(word))
    return Entry(word, tuple(sorted(synonyms)), tuple(sorted(_names(hypernyms - too_broad))))


def hyponyms_of(label: str) -> Iterator[str]:
    """The usual word for each kind of what a label names, broadest kinds first."""
    level = []
    for phrases in label_phrases(label):
        senses = next(filter(None, map(_physical_senses, phrases)), [])
        level += senses[:_COMMONEST_SENSES]
    while level:
        level = list(dict.fromkeys(below for wnid in level for below in wordnet.hyponyms(wnid)))
        yield from (wordnet.synonyms(wnid)[0] for wnid in level)
