"""Write assets/vocabulary: WordNet's common nouns for things that can be seen, and their embeddings.

It needs the ``benchmarks`` extra. Words that are not in the embedding cache take 0.1 s each on two cores.
"""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

from wordfreq import zipf_frequency

from hcep_core.backbones.cache import embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.naming.vocabulary import caption
from hcep_core.runtime.paths import ASSETS
from hcep_core.store.words import write_bundled
from hcep_core.tasks.embed.words import look_up

ANIMAL = 5
ARTIFACT = 6
BODY = 8
FOOD = 13
NATURAL_OBJECT = 17
PLANT = 20
SUBSTANCE = 27
# For each of WordNet's lexicographer files, how common a word must be. Zipf 3 is once in a million words.
LEAST_ZIPF = {ANIMAL: 2.3, FOOD: 2.3, PLANT: 2.6, ARTIFACT: 2.9, NATURAL_OBJECT: 2.9, BODY: 4.0, SUBSTANCE: 4.0}
WITH_COMPOUNDS = {ANIMAL, ARTIFACT, FOOD, NATURAL_OBJECT, PLANT}
# WordNet's other words for people state a job, a faith or an origin, which no picture should be judged by.
PEOPLE = ("person", "man", "woman", "child", "boy", "girl", "baby", "crowd")
RUDE_USAGES = {"06717170", "06718862", "07124340"}  # disparagement, ethnic slur, obscenity
COMMONEST_SENSES = 2


@dataclass(frozen=True)
class Synset:
    kind: int
    lemmas: list[str]
    has_hyponyms: bool
    is_instance: bool
    is_rude: bool


def records(file: str) -> Iterator[list[str]]:
    with zipfile.ZipFile(ASSETS / "wordnet.zip") as archive:
        lines = archive.read(f"wordnet/{file}").decode().splitlines()
    return (line.partition(" | ")[0].split() for line in lines if not line.startswith(" "))


def read_synsets() -> dict[str, Synset]:
    synsets = {}
    for fields in records("data.noun"):
        lemmas = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        usages = {fields[place + 1] for place, field in enumerate(fields) if field == ";u"}
        synsets[fields[0]] = Synset(int(fields[1]), lemmas, "~" in fields, "@i" in fields, bool(usages & RUDE_USAGES))
    return synsets


def is_common_name(word: str, synset: Synset, is_tagged: bool) -> bool:
    """Word frequencies say little of a compound, so it must head a group or occur in WordNet's tagged texts."""
    if synset.kind not in LEAST_ZIPF or synset.is_instance or word not in synset.lemmas:
        return False
    if word.isalpha():
        return zipf_frequency(word, "en") >= LEAST_ZIPF[synset.kind]
    heads_a_group = synset.has_hyponyms and synset.lemmas[0] == word
    return synset.kind in WITH_COMPOUNDS and (is_tagged or heads_a_group)


def choose_words() -> list[str]:
    synsets = read_synsets()
    words = set(PEOPLE)
    for fields in records("index.noun"):
        word = fields[0]
        n_senses = int(fields[2])
        senses = [synsets[offset] for offset in fields[-n_senses:]]
        is_tagged = int(fields[-n_senses - 1]) > 0
        if len(word) < 3 or any(sense.is_rude for sense in senses[:COMMONEST_SENSES]):
            continue
        if any(is_common_name(word, sense, is_tagged) for sense in senses[:COMMONEST_SENSES]):
            words.add(word.replace("_", " "))
    return sorted(words)


def main() -> None:
    words = choose_words()
    vectors = embed_texts(DEFAULT_BACKBONE, [caption(word) for word in words])
    write_bundled([look_up(word) for word in words], vectors)


if __name__ == "__main__":
    main()
