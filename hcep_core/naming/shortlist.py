"""Which words to embed with a slow text encoder, for which all of them would take many minutes.

Text encoders place words much alike, up to a linear map. So a few hundred words give estimates of the rest from
another encoder's embeddings. The words that suit the images by those estimates are embedded next.
"""

from collections.abc import Callable

import numpy as np

from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import to_unit

WORDS_A_ROUND = 250
_ROUNDS = 6
_PENALTY = 0.01
_MOST_IMAGES = 3000
_SHARE_OF_MEAN = 0.5


def estimate(reference: np.ndarray, known: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """All words' unit embeddings, by ridge regression from ``reference`` (words, m) to the ``known`` ones' vectors."""
    centred = reference - reference[known].mean(0)
    kernel = centred @ centred[known].T
    weights = np.linalg.solve(kernel[known] + _PENALTY * np.eye(len(known)), vectors - vectors.mean(0))
    estimates = to_unit(vectors.mean(0) + kernel @ weights.astype(np.float32))
    estimates[known] = vectors
    return estimates


def shortlist(x: np.ndarray, reference: np.ndarray, embed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The positions of some random words, and of those that suit unit embeddings (n, d). ``embed`` takes positions."""
    queries = x[sample_of(np.arange(len(x)), _MOST_IMAGES)] - _SHARE_OF_MEAN * x.mean(0)
    known = sample_of(np.arange(len(reference)), WORDS_A_ROUND)
    for _ in range(_ROUNDS - 1):
        scores = queries @ estimate(reference, known, embed(known)).T
        votes = np.exp(2 * (scores - scores.max(1, keepdims=True)) / scores.std(1, keepdims=True)).sum(0)
        ranked = np.argsort(-votes, kind="stable")
        known = np.append(known, ranked[~np.isin(ranked, known)][:WORDS_A_ROUND])
    return known
