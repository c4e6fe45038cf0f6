"""The test that can say no. Louvain finds communities in anything, so a parent must differ from a Gaussian first."""

from collections.abc import Sequence

import numpy as np

from hcep_core.concepts.discovery.graph.communities import fewest_members, find_communities
from hcep_core.concepts.discovery.graph.small_sets import MOST_IN_SMALL_SET, gaussian_like, has_small_kinds
from hcep_core.concepts.discovery.graph.space import projections_for

_DRAWS = 2
_AXES = 3


def has_structure(
    parents: Sequence[np.ndarray], modularities: Sequence[float], seed: int, reach: float = 0
) -> list[bool]:
    """For the embeddings (n, d) of each parent: whether it falls into many groups, or into a few.

    Modularity sees the many. It misses two or three, as a Gaussian stretched along their axes is as modular, and
    it misses kinds that are smaller than a neighbourhood.
    """
    leads = np.array(modularities) - _modularities_by_chance(parents, seed, reach)
    return [
        _has_a_gap(x) or (has_small_kinds(x, seed) if len(x) <= MOST_IN_SMALL_SET else lead > _least_lead(len(x)))
        for x, lead in zip(parents, leads, strict=True)
    ]


def _least_lead(count: int) -> float:
    """A Gaussian's own lead has a deviation of about 0.3 / √n."""
    return 0.015 + 0.95 / count**0.5


def _modularities_by_chance(parents: Sequence[np.ndarray], seed: int, reach: float) -> np.ndarray:
    """Of Gaussians with each parent's size, mean and covariance, after the same whitening and PCA."""
    rng = np.random.default_rng(seed)
    draws = []
    for _ in range(_DRAWS):
        blobs = [gaussian_like(x, rng) for x in parents]
        pairs = zip(projections_for(blobs), blobs, strict=True)
        draws.append([find_communities(project(blob), seed, reach).modularity for project, blob in pairs])
    return np.mean(draws, axis=0)


def _has_a_gap(x: np.ndarray) -> bool:
    """Whether one cut explains most of the variance along a leading axis.

    Of a Gaussian's it explains 2 / π, give or take 0.33 / √n. Scaling to unit length can flatten one towards a uniform
    spread, of which it explains 0.75.
    """
    from sklearn.utils.extmath import randomized_svd

    count = len(x)
    axes, lengths, _ = randomized_svd(x - x.mean(0), _AXES, random_state=0)
    places = np.sort(axes[:, lengths > 1e-4], axis=0)
    below = np.arange(fewest_members(count), count - fewest_members(count) + 1)
    explained = np.cumsum(places, axis=0)[below - 1] ** 2 * (count / (below * (count - below)))[:, None]
    return bool((explained > np.clip(0.67 + 1.2 / count**0.5, 0.76, 0.925)).any())
