"""Images that are not independent: copies, near-copies, and the frames of one burst or clip.

Shrinking a photo moves its embedding further than a second shot of the same scene does, so pixels are compared too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hcep_core.linalg.neighbours import Neighbours, nearest
from hcep_core.linalg.vectors import batches, to_unit

MINIATURE_SIZE = 32

# Copies by their embeddings, in cosine distances.
_IDENTICAL = 1e-5
_FURTHEST = 0.02
_SHARE_OF_USUAL = 0.15
_USUAL_RANK = 5

# Copies by their pixels.
_CANDIDATES = 5
_ALIKE_IN_OUTLINE = 0.01
_ALIKE_IN_DETAIL = 0.88
_MOST_COLOUR_ERROR = 10
_MOST_PIXEL_ERROR = 12
_PAIRS_AT_ONCE = 4096

# Bursts.
_SHARE_OF_TENTH = 0.6
_SHARE_OF_RANDOM = 0.15
_MOST_SHIFT = 4
_LEAST_CORRELATION = 0.7

# Clips.
_LAG = 3
_LEAST_ORDER = 0.75
_LEAST_Z = 4.0
_CUT = 2.5
_RUNS = 5


@dataclass(frozen=True)
class Miniatures:
    """Images shrunk to 32 by 32 pixels, for comparing."""

    rows: np.ndarray
    """The images that have a picture."""
    pixels: np.ndarray
    """(rows, MINIATURE_SIZE, MINIATURE_SIZE, 3) bytes."""


def miniature(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((MINIATURE_SIZE, MINIATURE_SIZE), Image.Resampling.BILINEAR))


class CopyPairs(NamedTuple):
    """Each is pairs of rows (k, 2)."""

    same: np.ndarray
    """Equal in every pixel of their miniatures, or in their whole embeddings."""
    near: np.ndarray


def copy_pairs(neighbours: Neighbours, miniatures: Miniatures | None) -> CopyPairs:
    """Near is measured against the usual distance to a fifth neighbour, as backbones differ in scale."""
    fifth = neighbours.distances[:, _USUAL_RANK - 1]
    usual = float(np.median(fifth)) if np.isfinite(fifth).all() else 0.0
    same = _pairs_within(neighbours, _IDENTICAL)
    near = _pairs_within(neighbours, float(np.clip(_SHARE_OF_USUAL * usual, _IDENTICAL, _FURTHEST)))
    if miniatures is None or not len(miniatures.rows):
        return CopyPairs(same, near)
    alike = _same_pictures(miniatures.pixels)
    first, second = miniatures.pixels[alike.T]
    is_exact = (np.maximum(first, second) - np.minimum(first, second)).max((1, 2, 3)) <= _MOST_PIXEL_ERROR
    return CopyPairs(
        np.concatenate([same, miniatures.rows[alike[is_exact]]]), np.concatenate([near, miniatures.rows[alike]])
    )


def first_copies(neighbours: Neighbours, miniatures: Miniatures | None) -> np.ndarray:
    """(n,): the first image of each one's set of copies, which for most is itself."""
    pairs = np.concatenate(copy_pairs(neighbours, miniatures))
    count = len(neighbours.rows)
    sets = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count)), directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def is_same_picture(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two miniatures show the same picture."""
    return np.array_equal(first, second) or bool(_match(*np.array([[first], [second]], np.float32))[0])


def _pairs_within(neighbours: Neighbours, reach: float) -> np.ndarray:
    """(pairs, 2): the neighbours no further apart than ``reach``."""
    rows, ranks = np.nonzero(neighbours.distances <= reach)
    return np.column_stack([rows, neighbours.rows[rows, ranks]])


def _same_pictures(pixels: np.ndarray) -> np.ndarray:
    """(pairs, 2). Those alike at 8 by 8 are compared in full, as all trousers on black are alike at that size."""
    blocks = pixels.reshape(len(pixels), 8, MINIATURE_SIZE // 8, 8, -1)
    outlines = _standardised(blocks.mean((2, 4), dtype=np.float32))
    pairs = _pairs_within(nearest(outlines, _CANDIDATES), _ALIKE_IN_OUTLINE)
    is_same = np.zeros(len(pairs), bool)
    for batch in batches(len(pairs), _PAIRS_AT_ONCE):
        is_same[batch] = _match(*pixels[pairs[batch].T].astype(np.float32))
    return pairs[is_same]


def _match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pairs,): whether the colours agree, and the fine detail too."""

    def detail(pixels: np.ndarray) -> np.ndarray:
        return _standardised(np.diff(np.diff(pixels.mean(-1), axis=1), axis=2))

    colour_error = np.sqrt(((first - second) ** 2).mean((1, 2, 3)))
    return (colour_error <= _MOST_COLOUR_ERROR) & ((detail(first) * detail(second)).sum(1) >= _ALIKE_IN_DETAIL)


def _standardised(pictures: np.ndarray) -> np.ndarray:
    """Flattened, centred and of unit length, so that the product of two is their correlation."""
    flat = pictures.reshape(len(pictures), -1)
    return to_unit(flat - flat.mean(1, keepdims=True))


class Links(NamedTuple):
    """Each is pairs (k, 2) of consecutive images."""

    bursts: np.ndarray
    shots: np.ndarray
    """Those of ``clips`` that cross no cut. A clip without one is cut into five runs."""
    clips: np.ndarray


def sequence_links(
    x: np.ndarray, neighbours: Neighbours, miniatures: Miniatures | None, series: Sequence[np.ndarray]
) -> Links:
    """Bursts and clips, from unit embeddings (n, d) and the rows of each series of numbered files, in order.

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
    are_mostly_clips = _passes_sign_test(np.concatenate([[], *orders]))

    none = np.zeros((0, 2), np.int64)
    bursts, shots, clips = [none], [none], [none]
    for rows, step, in_order in zip(series, steps, orders, strict=True):
        pairs = np.column_stack([rows[:-1], rows[1:]])
        reach = np.maximum(_SHARE_OF_TENTH * tenth[pairs].max(1), _SHARE_OF_RANDOM * at_random)
        bursts.append(pairs[step <= reach])
        if _passes_sign_test(in_order) or (are_mostly_clips and 2 * in_order.sum() >= max(len(in_order), 1)):
            is_cut = step > _CUT * np.median(step)
            if not is_cut.any():
                is_cut = np.diff(np.arange(len(rows)) * _RUNS // len(rows)) > 0
            shots.append(pairs[~is_cut])
            clips.append(pairs)
    return Links(_aligned_pairs(np.concatenate(bursts), miniatures), np.concatenate(shots), np.concatenate(clips))


def _distances(x: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 1 - np.einsum("nd,nd->n", x[first], x[second])


def _passes_sign_test(in_order: np.ndarray) -> bool:
    """Whether the booleans (n,) are mostly true, and far more often than a fair coin would be."""
    return len(in_order) > 0 and in_order.mean() >= max(_LEAST_ORDER, 0.5 + _LEAST_Z * 0.5 / len(in_order) ** 0.5)


def _aligned_pairs(pairs: np.ndarray, miniatures: Miniatures | None) -> np.ndarray:
    """The pairs whose detail correlates under some small shift. Without pictures, a burst is like any small kind."""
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
