"""The bank of visual phrases, and steps put in words with it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from hcep_core.backbones.embedding import cached_texts, embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.locations import ASSETS, home
from hcep_core.progress import Progress, silent
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tables import clean, decode_text

PHRASES = ASSETS / "phrases" / "phrases.txt"
PHRASE_EMBEDDINGS = ASSETS / "phrases" / f"{DEFAULT_BACKBONE}.npy"
_LIKENESS = 0.3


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

    def nearest(self, direction: np.ndarray, count: int = 5, like: np.ndarray | None = None) -> list[str]:
        """Section 5.3: the phrases that point most nearly along a difference of embeddings.

        A faint difference points at arbitrary phrases, so being ``like`` an embedding can count a little too.
        """
        scores = self.vectors @ direction.astype(np.float32)
        if like is not None:
            likeness = self.vectors @ like.astype(np.float32)
            scores += _LIKENESS * scores.std() / max(likeness.std(), 1e-9) * likeness
        return [self.phrases[n] for n in np.argsort(-scores)[:count]]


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


def step_words(workspace: Workspace, node: int, count: int = 5) -> list[str]:
    """The phrases nearest to child - parent; for a top node, to its difference from the top nodes' mean."""
    bank = phrase_bank(workspace.backbone) if workspace.has_text else None
    dictionary, tree = workspace.pursuit.dictionary, workspace.tree
    if bank is None or bank.vectors.shape[1] != workspace.pursuit.width:
        return []
    return bank.nearest(
        dictionary.atoms[node] - (tree.parents[node] < 0) * dictionary.atoms[tree.levels[0]].mean(0), count
    )


def prepare_phrases(name: str, text: str = "", progress: Progress = silent) -> dict[str, Any]:
    """Add the lines of ``text`` to the phrase bank, and embed what this workspace's backbone has not yet."""
    embed_phrases(read_workspace(name).require_backbone(), text, progress)
    return {}
