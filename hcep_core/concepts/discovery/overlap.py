"""How far sets of images coincide. Each is a row of booleans."""

import numpy as np

_ROWS_AT_ONCE = 4096


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(len(first), len(second)): how many images each pair of label rows shares."""
    right = second.T.astype(np.float32)
    starts = range(0, max(len(first), 1), _ROWS_AT_ONCE)
    return np.concatenate([first[start : start + _ROWS_AT_ONCE].astype(np.float32) @ right for start in starts])


def f1_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 2 * overlaps(first, second) / np.maximum(first.sum(1)[:, None] + second.sum(1), 1)
