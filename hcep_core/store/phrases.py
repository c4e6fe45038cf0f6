"""The files of visual phrases: the bundled one, and the user's own."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np

from hcep_core.backbones.embedding import cached_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.decoding import Decoder
from hcep_core.locations import ASSETS, home
from hcep_core.naming.phrases import PhraseBank
from hcep_core.tables import clean

PHRASES = ASSETS / "phrases" / "phrases.txt"
PHRASE_EMBEDDINGS = ASSETS / "phrases" / f"{DEFAULT_BACKBONE}.npy"


def parse_phrases(text: str) -> list[str]:
    return list(dict.fromkeys(line for line in map(clean, text.splitlines()) if line and not line.startswith("#")))


@cache
def bundled_phrases() -> tuple[str, ...]:
    return tuple(parse_phrases(PHRASES.read_text(encoding="utf-8")))


def user_phrases() -> list[str]:
    path = home() / "phrases.txt"
    if not path.exists() or not path.stat().st_size:
        return []
    return parse_phrases(Decoder().text(path.read_bytes(), path.name))


def save_user_phrases(phrases: Sequence[str]) -> None:
    unfinished = home() / "phrases.partial"
    unfinished.write_text("\n".join(phrases) + "\n", encoding="utf-8")
    unfinished.replace(home() / "phrases.txt")


def phrase_bank(backbone: str) -> PhraseBank | None:
    """With the user's phrases if they are embedded; None if not even the bundled ones are. No model loads."""
    with suppress(LookupError):
        return _assemble(backbone, tuple(user_phrases()))
    with suppress(LookupError):
        return _assemble(backbone, ())
    return None


@lru_cache(4)
def _assemble(backbone: str, own: tuple[str, ...]) -> PhraseBank:
    bundled = bundled_phrases()
    parts = [np.load(PHRASE_EMBEDDINGS) if backbone == DEFAULT_BACKBONE else cached_texts(backbone, bundled)]
    if own:
        parts.append(cached_texts(backbone, own))
    return PhraseBank.of([*bundled, *own], np.concatenate(parts, dtype=np.float32))
