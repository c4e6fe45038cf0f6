"""Phrases for a direction in embedding space."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_LIKENESS = 0.3


@dataclass(frozen=True)
class PhraseBank:
    phrases: list[str]
    vectors: np.ndarray
    """Centred and of unit length: what all phrases share says nothing about a difference."""

    @classmethod
    def of(cls, phrases: list[str], embeddings: np.ndarray) -> Self:
        centred = embeddings - embeddings.mean(0)
        return cls(phrases, centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9))

    def nearest(self, direction: np.ndarray, count: int = 5, like: np.ndarray | None = None) -> list[str]:
        """Section 5.3: the phrases that point most nearly along a difference of embeddings.

        A faint difference points at arbitrary phrases, so being ``like`` an embedding can count a little too.
        """
        scores = self.vectors @ direction.astype(np.float32)
        if like is not None:
            likeness = self.vectors @ like.astype(np.float32)
            scores += _LIKENESS * scores.std() / max(likeness.std(), 1e-9) * likeness
        return [self.phrases[n] for n in np.argsort(-scores)[:count]]
