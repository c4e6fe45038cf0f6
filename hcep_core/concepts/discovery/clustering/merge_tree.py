"""Every granularity of one subset at once, as a binary tree over its HiSAE's latents."""

from dataclasses import dataclass, replace

import numpy as np

from hcep_core.concepts.discovery.clustering.communities import FEWEST_MEMBERS

HALVINGS = 2
"""The HiSAE's levels below its top one. Each splits a latent in two."""
_FINEST_EACH = 2**HALVINGS
_FEW_PIECES = 8
_CLEAR_PERSISTENCE = 0.25


@dataclass(frozen=True)
class MergeTree:
    """Node 0 is the whole subset. Step s opens the node ``opened[s]`` into the nodes 2s + 1 and 2s + 2.

    The first steps undo the merges of the communities, and the later ones halve them.
    """

    holds: np.ndarray
    """(nodes, finest latents) booleans: which latents each node holds."""
    sizes: np.ndarray
    """(nodes,): how many images each had."""
    opened: np.ndarray
    gaps: np.ndarray
    """(steps,): the mean cosine distance between the images of a step's two nodes."""

    def children(self, node: int) -> list[int]:
        return [2 * step + half for step in np.flatnonzero(self.opened == node).tolist() for half in (1, 2)]

    @property
    def n_communities(self) -> int:
        tops = self.holds.reshape(len(self.holds), -1, _FINEST_EACH)
        is_whole = (tops.all(2) == tops.any(2)).all(1)
        return (int(is_whole.sum()) + 1) // 2

    def pieces(self, count: int) -> list[int]:
        """The nodes of the cut into ``count`` pieces."""
        return np.setdiff1d(np.arange(2 * count - 1), self.opened[: count - 1]).tolist()

    def groups(self, count: int) -> list[int]:
        """A level above the cut into ``count`` pieces: the disjoint nodes of the largest sum of size * persistence.

        A node persists by how much closer its halves are to each other than it is to its sibling. Unlike a flat cut,
        this suits a parent whose kinds differ in how tight they are. Among few pieces, size alone would make one vague
        group of most of them, so a group of more than two must persist clearly.
        """
        best: dict[int, tuple[float, list[int]]] = {}
        for step in reversed(range(count - 1)):
            node = int(self.opened[step])
            halves = [2 * step + 1, 2 * step + 2]
            is_pair = best.keys().isdisjoint(halves)
            first, second = (best.get(half, (0.0, [])) for half in halves)
            best[node] = (first[0] + second[0], first[1] + second[1])
            if not node:
                break
            persistence = 1 - self.gaps[step] / max(self.gaps[(node - 1) // 2], 1e-9)
            is_vague = count <= _FEW_PIECES and not is_pair and persistence < _CLEAR_PERSISTENCE
            if not is_vague and self.sizes[node] * persistence > best[node][0]:
                best[node] = (self.sizes[node] * persistence, [node])
        return best[0][1] if best else []


@dataclass(frozen=True)
class _Branch:
    holds: np.ndarray
    size: int
    mean: np.ndarray
    halves: tuple["_Branch", ...] = ()

    @classmethod
    def joining(cls, first: "_Branch", second: "_Branch") -> "_Branch":
        size = first.size + second.size
        mean = (first.size * first.mean + second.size * second.mean) / max(size, 1)
        return cls(first.holds | second.holds, size, mean, (first, second))

    @property
    def gap(self) -> float:
        return float(1 - self.halves[0].mean @ self.halves[1].mean)


def merge_tree_of(points: np.ndarray, latents: np.ndarray, n_top: int) -> MergeTree:
    """From unit points (n, m) and their finest latents (n,)."""
    communities = _communities(points, latents, n_top)
    merges = _merge(communities)
    root = merges[-1] if merges else communities[0]
    halvings = _halvings(communities)

    nodes = [root]
    number_of = {id(root): 0}
    steps = [*reversed(merges), *halvings]
    for branch in steps:
        for half in branch.halves:
            number_of[id(half)] = len(nodes)
            nodes.append(half)
    return MergeTree(
        holds=np.array([node.holds for node in nodes]),
        sizes=np.array([node.size for node in nodes], np.int64),
        opened=np.array([number_of[id(branch)] for branch in steps], np.int64),
        gaps=np.array([branch.gap for branch in steps], np.float32),
    )


def _communities(points: np.ndarray, latents: np.ndarray, n_top: int) -> list[_Branch]:
    """A branch for each top latent that has images, with its halves where both are large enough."""
    identity = np.eye(n_top * _FINEST_EACH, dtype=bool)
    branches = []
    for latent, holds in enumerate(identity):
        own = points[latents == latent]
        branches.append(_Branch(holds, len(own), own.sum(0) / max(len(own), 1)))
    for _ in range(HALVINGS):
        joined = [_Branch.joining(*pair) for pair in zip(branches[::2], branches[1::2], strict=True)]
        branches = [b if min(h.size for h in b.halves) >= FEWEST_MEMBERS else replace(b, halves=()) for b in joined]
    return [branch for branch in branches if branch.size]


def _merge(communities: list[_Branch]) -> list[_Branch]:
    """Average linkage, in the order of merging. SciPy's cannot start from groups of unequal size."""
    active = list(communities)
    merges = []
    while len(active) > 1:
        means = np.array([branch.mean for branch in active])
        likeness = means @ means.T
        np.fill_diagonal(likeness, -np.inf)
        first, second = sorted(divmod(int(likeness.argmax()), len(active)))
        merges.append(_Branch.joining(active[first], active.pop(second)))
        active[first] = merges[-1]
    return merges


def _halvings(communities: list[_Branch]) -> list[_Branch]:
    """The branches at or below the communities that can be opened, those that part the most images furthest first."""

    def gain(branch: _Branch) -> float:
        first, second = branch.halves
        return float(first.size * second.size / branch.size * ((first.mean - second.mean) ** 2).sum())

    waiting = [branch for branch in communities if branch.halves]
    order = []
    while waiting:
        order.append(waiting.pop(int(np.argmax([gain(branch) for branch in waiting]))))
        waiting += [half for half in order[-1].halves if half.halves]
    return order
