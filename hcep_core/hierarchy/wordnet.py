"""WordNet 3.0's nouns: looking up senses, and making trees of them."""

import re
import threading
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from hcep_core.files.text import loose
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import ASSETS

PHYSICAL_ENTITY = "n00001930"
_reading = threading.RLock()  # nltk seeks in one shared file
_RUDE_USAGES = {"n06717170", "n06718862", "n07124340"}  # disparagement, ethnic slur, obscenity


@dataclass(frozen=True)
class Sense:
    wnid: str
    name: str
    definition: str
    parent: str | None
    """A physical hypernym if there is one, so that coffee is no abstraction. Then the deepest, then the lowest wnid."""


@cache
def _reader() -> Any:
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Nouns(WordNetCorpusReader):
        _FILEMAP = {"n": "noun"}  # noqa: RUF012

        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the mapping between versions, which needs a downloaded corpus."""

        def _load_exception_map(self) -> None:
            with self.open("noun.exc") as file:
                self._exception_map["n"] = {words[0]: words[1:] for words in map(str.split, file)}

        def _scan_satellites(self) -> None:
            """Only adjectives have satellites."""

    nltk.data.path.append(str(ASSETS))
    with warnings.catch_warnings(action="ignore"):  # about multilingual functions
        return Nouns(nltk.data.ZipFilePathPointer(str(ASSETS / "wordnet.zip"), "wordnet/"), None)


def _wnid_of(synset: Any) -> str:
    return f"n{synset.offset():08d}"


def is_wnid(text: str) -> bool:
    return re.fullmatch(r"n\d{8}", text) is not None


@cache
def _offsets() -> frozenset[int]:
    return frozenset(offset for entry in _reader()._lemma_pos_offset_map.values() for offset in entry.get("n", ()))


def is_known(wnid: str) -> bool:
    with _reading:
        return is_wnid(wnid) and int(wnid[1:]) in _offsets()


def _rank_as_parent(synset: Any) -> tuple[bool, int, int]:
    wnid = _wnid_of(synset)
    return PHYSICAL_ENTITY not in {wnid, *all_hypernyms(wnid)}, -synset.max_depth(), synset.offset()


@cache
def sense(wnid: str) -> Sense:
    if not is_known(wnid):
        raise HcepError(f"'{wnid}' is no noun of WordNet 3.0. Check the id.")
    with _reading:
        synset = _synset(wnid)
        above = synset.hypernyms() + synset.instance_hypernyms()
        parent = min(above, key=_rank_as_parent, default=None)
        name = synset.lemma_names()[0].replace("_", " ")
        return Sense(wnid, name, synset.definition().strip(" ;"), _wnid_of(parent) if parent else None)


@cache
def lineage(wnid: str) -> tuple[str, ...]:
    """From ``entity`` down to the sense itself."""
    parent = sense(wnid).parent
    return (*lineage(parent), wnid) if parent else (wnid,)


def senses_of(name: str) -> list[str]:
    """The wnids that a name may mean, commonest first. For ``red bell pepper``, those of ``bell pepper``."""
    if is_known(name):
        return [name]
    words = re.findall(r"[^\W\d_]+(?:'s)?", loose(re.sub(r"\(.*?\)", "", name)))
    endings = [words[start:] for start in range(len(words))]
    beginnings = [words[:end] for end in range(len(words) - 1, 0, -1)]
    with _reading:
        for phrase in [*endings, *beginnings]:
            forms = dict.fromkeys(joint.join(phrase) for joint in ("_", "-", ""))
            synsets = [synset for form in forms if len(form) > 1 for synset in _reader().synsets(form, "n")]
            if synsets:
                return list(dict.fromkeys(map(_wnid_of, synsets)))
    return []


def exact_senses(word: str) -> list[str]:
    """The wnids of a word or its singular, commonest first. Unlike ``senses_of``, it drops no part of a phrase."""
    words = loose(word).split()
    with _reading:
        synsets = [synset for joint in ("_", "-") for synset in _reader().synsets(joint.join(words), "n")]
    return list(dict.fromkeys(map(_wnid_of, synsets)))


def _synset(wnid: str) -> Any:
    return _reader().synset_from_pos_and_offset("n", int(wnid[1:]))


@cache
def synonyms(wnid: str) -> tuple[str, ...]:
    """Every word for a sense, the usual one first."""
    with _reading:
        return tuple(name.replace("_", " ") for name in _synset(wnid).lemma_names())


def hyponyms(wnid: str) -> list[str]:
    """The wnids of the kinds of a sense, one step down."""
    with _reading:
        return sorted(map(_wnid_of, _synset(wnid).hyponyms()))


def is_rude(wnid: str) -> bool:
    with _reading:
        return not _RUDE_USAGES.isdisjoint(map(_wnid_of, _synset(wnid).usage_domains()))


@cache
def all_hypernyms(wnid: str) -> frozenset[str]:
    """The wnids of all that a sense is a kind of, by every path; ``lineage`` follows one."""
    with _reading:
        parents = [_wnid_of(synset) for synset in _synset(wnid).hypernyms()]
    return frozenset(parents).union(*map(all_hypernyms, parents))


def wordnet_tree(senses: Mapping[str, str], names: Mapping[str, str] | None = None) -> Hierarchy:
    """The tree over classes, given as label to wnid. Classes that share a sense, or head others, hang below it."""
    groups = {above for wnid in senses.values() for above in lineage(wnid)[:-1]}
    groups |= {wnid for wnid, count in Counter(senses.values()).items() if count > 1}
    ids: dict[str | None, str] = {wnid: f"{wnid}/" if wnid in senses else wnid for wnid in groups}
    nodes = [Node(ids[group.wnid], group.name, ids.get(group.parent), group.definition) for group in map(sense, groups)]
    for label, wnid in senses.items():
        meaning = sense(wnid)
        name = (names or {}).get(label, meaning.name)
        if wnid in groups:
            nodes.append(Node(label, name, ids[wnid]))
        else:
            own_label = label if label and label != wnid else None
            nodes.append(Node(wnid, name, ids.get(meaning.parent), meaning.definition, label=own_label))
    return Hierarchy(sorted(nodes, key=lambda node: node.id))
