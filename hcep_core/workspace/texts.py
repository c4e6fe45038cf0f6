"""What the text encoder is used for: prototypes from class names, and the bank of visual phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hcep_core.backbones.embedding import cached_texts, embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_backbone
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.locations import ASSETS, home
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.fitting import Fit, fit_texts
from hcep_core.tables import clean, decode_text

PHRASES = ASSETS / "phrases" / "phrases.txt"
PHRASE_EMBEDDINGS = ASSETS / "phrases" / f"{DEFAULT_BACKBONE}.npy"


def fit_class_names(tree: Hierarchy, backbone: str, device: str | None = None, progress: Progress = silent) -> Fit:
    """Prototypes from four prompts a class. The last uses the definition, which tells namesakes apart."""
    prompts = []
    for node in (tree.nodes[leaf] for leaf in tree.leaves):
        prompts += [f"a photo of a {node.name}.", f"this is a photo of the {node.name}.", node.name]
        prompts.append(f"{node.name}, {node.definition.partition(';')[0]}" if node.definition else node.name)
    vectors = embed_texts(backbone, prompts, device, progress).reshape(len(tree.leaves), 4, -1)
    model = load_backbone(backbone, device, progress)
    return fit_texts(tree, vectors, model.typical_cosine, model.logit_scale)


def parse_phrases(text: str) -> list[str]:
    return list(dict.fromkeys(line for line in map(clean, text.splitlines()) if line and not line.startswith("#")))


def user_phrases() -> list[str]:
    path = home() / "phrases.txt"
    return parse_phrases(decode_text(path.read_bytes(), path.name)) if path.exists() and path.stat().st_size else []


def add_phrases(text: str, backbone: str, progress: Progress = silent) -> None:
    """Extend the bank for every workspace. They are embedded first, so that a failure changes nothing."""
    phrases = parse_phrases("\n".join([*user_phrases(), text]))
    if phrases:
        embed_texts(backbone, phrases, progress=progress)
        (draft := home() / "phrases.tmp").write_text("\n".join(phrases) + "\n", encoding="utf-8")
        draft.replace(home() / "phrases.txt")


@dataclass(frozen=True)
class PhraseBank:
    phrases: list[str]
    vectors: np.ndarray
    """Centred and of unit length: what all phrases share says nothing about a difference."""

    def nearest(self, direction: np.ndarray, count: int = 5) -> list[str]:
        """Section 5.3: the phrases that point most nearly along a difference of embeddings."""
        return [self.phrases[n] for n in np.argsort(-(self.vectors @ direction.astype(np.float32)))[:count]]


def phrase_bank(backbone: str, embed: bool = False, progress: Progress = silent) -> PhraseBank | None:
    """None if this backbone's phrases have yet to be embedded, which ``embed`` does."""
    phrases = (*parse_phrases(PHRASES.read_text(encoding="utf-8")), *user_phrases())
    missing = phrases[len(np.load(PHRASE_EMBEDDINGS, mmap_mode="r")) :] if backbone == DEFAULT_BACKBONE else phrases
    if embed and missing:
        embed_texts(backbone, missing, progress=progress)
    try:
        return _assemble(backbone, phrases, missing)
    except LookupError:
        return _assemble(backbone, phrases[: -len(missing)], ()) if backbone == DEFAULT_BACKBONE else None


@lru_cache(4)
def _assemble(backbone: str, phrases: Sequence[str], unbundled: Sequence[str]) -> PhraseBank:
    parts = [np.load(PHRASE_EMBEDDINGS).astype(np.float32)] if backbone == DEFAULT_BACKBONE else []
    vectors = np.concatenate([*parts, *([cached_texts(backbone, unbundled)] if unbundled else [])])
    vectors -= vectors.mean(0)
    return PhraseBank(list(phrases), vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
