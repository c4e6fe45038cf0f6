"""Bursts and clips among numbered files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcep_core.linalg.neighbours import Neighbours
from hcep_core.review.duplicates import Miniatures

_SHARE_OF_TENTH = 0.6
_SHARE_OF_RANDOM = 0.15
_MOST_SHIFT = 4
_LEAST_CORRELATION = 0.7
_LAG = 3
_LEAST_ORDER = 0.75
_LEAST_Z = 4.0
_CUT = 2.5
_RUNS = 5


class Links(NamedTuple):
    """Each is pairs (k, 2) of consecutive images."""

    bursts: np.ndarray
    shots: np.ndarray
    """Those of ``clips`` that cross no cut. A clip without one is cut into five runs."""
    clips: np.ndarray


def _distances(x: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 1 - np.einsum("nd,nd->n", x[first], x[second])


def _is_beyond_chance(in_order: np.ndarray) -> bool:
    """A sign test."""
    return len(in_order) > 0 and in_order.mean() >= max(_LEAST_ORDER, 0.5 + _LEAST_Z * 0.5 / len(in_order) ** 0.5)


def sequence_links(
    x: np.ndarray, neighbours: Neighbours, miniatures: Miniatures | None, series: Sequence[np.ndarray]
) -> Links:
    """For unit embeddings (n, d), and the rows of each series of files in order.

    A burst's next shot is far closer than images usually are, and its pixels line up. In a clip the next frame is
    closer than the third next, which holds half of the time for photos that are merely of one kind.
    """
    rng = np.random.default_rng(0)
    at_random = np.median(_distances(x, *rng.integers(len(x), size=(2, 1000))))
    tenth = np.nan_to_num(neighbours.distances[:, -1], posinf=0)
    steps = [_distances(x, rows[:-1], rows[1:]) for rows in series]
    orders = [
        step[: 1 - _LAG] < _distances(x, rows[:-_LAG], rows[_LAG:]) for rows, step in zip(series, steps, strict=True)
    ]
    are_mostly_clips = _is_beyond_chance(np.concatenate([[], *orders]))

    none = np.zeros((0, 2), np.int64)
    bursts, shots, clips = [none], [none], [none]
    for rows, step, in_order in zip(series, steps, orders, strict=True):
        pairs = np.column_stack([rows[:-1], rows[1:]])
        reach = np.maximum(_SHARE_OF_TENTH * tenth[pairs].max(1), _SHARE_OF_RANDOM * at_random)
        bursts.append(pairs[step <= reach])
        if _is_beyond_chance(in_order) or (are_mostly_clips and 2 * in_order.sum() >= max(len(in_order), 1)):
            is_cut = step > _CUT * np.median(step)
            if not is_cut.any():
                is_cut = np.diff(np.arange(len(rows)) * _RUNS // len(rows)) > 0
            shots.append(pairs[~is_cut])
            clips.append(pairs)
    return Links(_lining_up(np.concatenate(bursts), miniatures), np.concatenate(shots), np.concatenate(clips))


def _lining_up(pairs: np.ndarray, miniatures: Miniatures | None) -> np.ndarray:
    """The pairs whose detail correlates under some small shift. Without pictures, a burst is like any small kind."""
    from scipy.ndimage import uniform_filter

    if miniatures is None:
        return pairs[:0]
    pairs = pairs[np.isin(pairs, miniatures.rows).all(1)]
    grey = miniatures.pixels[np.searchsorted(miniatures.rows, pairs.T)].mean(-1, dtype=np.float32)
    first, second = grey - uniform_filter(grey, 9, axes=(2, 3))
    inner = first[:, _MOST_SHIFT:-_MOST_SHIFT, _MOST_SHIFT:-_MOST_SHIFT]
    shifted = np.lib.stride_tricks.sliding_window_view(second, inner.shape[1:], axis=(1, 2))
    products = np.einsum("nij,nabij->nab", inner, shifted)
    energies = np.einsum("nij,nij->n", inner, inner)[:, None, None] * np.einsum("nabij,nabij->nab", shifted, shifted)
    return pairs[(products > _LEAST_CORRELATION * np.sqrt(energies)).any((1, 2))]
