"""Whether a word is true of images that had no part in choosing it."""

import numpy as np


def separation(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """(words,): the AUC with which scores (n, words) of a group's images exceed those (m, words) of others."""
    return (1 + np.sign(inside[:, None] - outside[None]).mean((0, 1))) / 2


def chance_spread(n_inside: int, n_outside: int) -> float:
    """The standard deviation of an AUC where the two sets are alike: sqrt((n + m + 1) / 12nm)."""
    return float(np.sqrt((n_inside + n_outside + 1) / (12 * n_inside * n_outside)))


def agreement(scores: np.ndarray, rival_scores: np.ndarray, conflicts: np.ndarray, top: int) -> np.ndarray:
    """(words,): the share of images on which fewer than ``top`` conflicting rivals outscore a word.

    The scores are (n, words) and (n, rivals), and ``conflicts`` is (words, rivals) booleans.
    """
    beaten = (rival_scores[:, None, :] > scores[:, :, None]) & conflicts
    return (beaten.sum(2) < top).mean(0)
