"""Telling a kind of a thing from that thing beside something else, such as milk behind a teapot."""

import numpy as np

from hcep_core.concepts.discovery.graph.communities import centroids_of, find_communities
from hcep_core.concepts.discovery.graph.growing import FEWEST_TO_SPLIT
from hcep_core.concepts.discovery.graph.space import projections_for

_MOST_ELSEWHERE = 0.15
_PASSES = 2


def without_clutter(x: np.ndarray, elsewhere: np.ndarray, seed: int) -> np.ndarray:
    """Which of a concept's regions (n, m) are in a community that stands out by something only this concept has.

    ``elsewhere`` (images, windows, m) covers some images without the concept. Where most regions would go, its kinds
    may well be what other things have too, such as colours, so all stay unless a quarter are left.
    """
    kept = np.arange(len(x))
    if min(len(x), len(elsewhere)) < FEWEST_TO_SPLIT:
        return kept
    fewest = max(len(x) / 4, FEWEST_TO_SPLIT)
    for _ in range(_PASSES):
        is_own = _is_own(x[kept], elsewhere, seed)
        if is_own.sum() < fewest:
            break
        kept = kept[is_own]
    return kept


def _is_own(x: np.ndarray, elsewhere: np.ndarray, seed: int) -> np.ndarray:
    points = projections_for([x])[0](x)
    communities = (points @ centroids_of(points, find_communities(points, seed).labels).T).argmax(1)
    is_own = np.ones(len(x), bool)
    for community in np.unique(communities):
        members = communities == community
        difference = x[members].mean(0) - x.mean(0)
        typical = np.median(x[members] @ difference)
        is_own[members] = np.mean((elsewhere @ difference).max(1) > typical) <= _MOST_ELSEWHERE
    return is_own
