"""What the text encoder is used for: prototypes from class names, and the bank of visual phrases."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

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


def embed_phrases(backbone: str, new: str = "", progress: Progress = silent) -> None:
    """Embed the bank for a backbone, with ``new`` lines added for all workspaces once that has succeeded."""
    own = parse_phrases("\n".join([*user_phrases(), new]))
    if unbundled := [*_bundled_phrases() * (backbone != DEFAULT_BACKBONE), *own]:
        embed_texts(backbone, unbundled, progress=progress)
    if new.strip():
        (partial := home() / "phrases.partial").write_text("\n".join(own) + "\n", encoding="utf-8")
        partial.replace(home() / "phrases.txt")


@cache
def _bundled_phrases() -> tuple[str, ...]:
    return tuple(parse_phrases(PHRASES.read_text(encoding="utf-8")))


@dataclass(frozen=True)
class PhraseBank:
    phrases: list[str]
    vectors: np.ndarray
    """Centred and of unit length: what all phrases share says nothing about a difference."""

    def nearest(self, direction: np.ndarray, count: int = 5) -> list[str]:
        """Section 5.3: the phrases that point most nearly along a difference of embeddings."""
        return [self.phrases[n] for n in np.argsort(-(self.vectors @ direction.astype(np.float32)))[:count]]


def phrase_bank(backbone: str) -> PhraseBank | None:
    """With the user's phrases if they are embedded; None if not even the bundled ones are. No model loads."""
    for own in dict.fromkeys([tuple(user_phrases()), ()]):
        with suppress(LookupError):
            return _assemble(backbone, own)
    return None


@lru_cache(4)
def _assemble(backbone: str, own: tuple[str, ...]) -> PhraseBank:
    phrases = _bundled_phrases()
    bundled = np.load(PHRASE_EMBEDDINGS) if backbone == DEFAULT_BACKBONE else cached_texts(backbone, phrases)
    vectors = np.concatenate([bundled, *([cached_texts(backbone, own)] if own else [])], dtype=np.float32)
    vectors -= vectors.mean(0)
    return PhraseBank([*phrases, *own], vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
