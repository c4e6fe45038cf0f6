"""Whether prototypes have the shape that the method assumes (section 3), beside a tree with shuffled leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hcep_core.pursuit.dictionary import Dictionary

_MOST_GROUPS, _MOST_PATHS, _MOST_ATOMS = 600, 100, 3000


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def _mean(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None


def _sample(items: np.ndarray, limit: int) -> np.ndarray:
    return items if len(items) <= limit else np.sort(np.random.default_rng(0).choice(items, limit, replace=False))


@dataclass(frozen=True)
class Cone:
    """Equation 2 for one node, in degrees."""

    half_angle: float
    angles: np.ndarray
    """(nodes,): each node's angle from the axis."""
    outsiders: np.ndarray
    """The nodes that are neither its ancestors nor in its subtree."""

    @property
    def intruders(self) -> np.ndarray:
        inside = self.outsiders[self.angles[self.outsiders] < self.half_angle]
        return inside[np.argsort(self.angles[inside])]


class Geometry:
    """Measurements by node, in the space of the dictionary. Past 600 groups, a seeded sample of them is measured."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary, self.tree = dictionary, dictionary.tree
        tree = self.tree
        self._prototypes, self._atoms = _unit(dictionary.prototypes), _unit(dictionary.atoms).astype(np.float32)
        inner = np.flatnonzero(tree.n_children)
        self.groups, self.sampled = _sample(inner, _MOST_GROUPS), len(inner) > _MOST_GROUPS

        self.children = np.flatnonzero(tree.parents >= 0)
        parents = tree.parents[self.children]
        self.parent_cosines = np.einsum("nd,nd->n", self._atoms[self.children], self._prototypes[parents])
        # Figure 5's rival: the same cosine with another node, neither the child nor its parent, as the parent.
        drawn = np.random.default_rng(0).integers(0, max(len(tree) - 2, 1), len(parents))
        drawn += drawn >= parents
        drawn += drawn >= self.children
        steps = _unit(dictionary.prototypes[self.children] - dictionary.prototypes[drawn])
        self.other_cosines = np.einsum("nd,nd->n", steps, self._prototypes[drawn])

        self._cosines = self._prototypes[self.groups] @ self._prototypes.T
        cones = [self._cone(node, row) for node, row in zip(self.groups.tolist(), self._cosines, strict=True)]
        self.half_angles = np.array([cone.half_angle for cone in cones])
        depths = [np.maximum(cone.half_angle - cone.angles[cone.outsiders], 0) for cone in cones]
        self.intrusions = np.array([(depth > 0).mean() for depth in depths])
        self.violations = np.array([depth.mean() for depth in depths])
        widths = np.zeros(len(tree))
        widths[self.groups] = self.half_angles
        self.margins = np.array([self._margin(n, c, widths) for n, c in zip(self.groups, cones, strict=True)])
        self.irregularities = np.array([self._irregularity(node) for node in self.groups])

    def cone(self, node: int) -> Cone:
        return self._cone(node, self._prototypes @ self._prototypes[node])

    def _cone(self, node: int, cosines: np.ndarray) -> Cone:
        angles, related = _degrees(cosines), self.tree.subtree(node)
        half_angle = float(angles[related].max()) if self.tree.n_children[node] else 0.0
        related[self.tree.path(node)] = True
        return Cone(half_angle, angles, np.flatnonzero(~related))

    def _margin(self, node: int, cone: Cone, widths: np.ndarray) -> float:
        """Equation 3: the gap between this cone and its nearest sibling's. Negative where they overlap."""
        siblings = [other for other in self.tree.children(self.tree.parents[node]) if other != node]
        return float((cone.angles[siblings] - widths[siblings]).min() - cone.half_angle)

    def _irregularity(self, node: int) -> float:
        """Equation 32: the RMS gap of the children's cosines from -1/(b-1). Two children are regular by definition."""
        atoms = self._atoms[self.tree.children(node)][:300]
        if len(atoms) < 3:
            return np.nan
        gaps = (atoms @ atoms.T)[np.triu_indices(len(atoms), 1)] + 1 / (self.tree.n_children[node] - 1)
        return float(np.sqrt((gaps**2).mean()))

    def shuffled(self, seed: int = 0) -> "Geometry":
        """The control: the same tree, with the classes dealt to its leaves at random."""
        leaves = np.random.default_rng(seed).permutation(self.tree.leaves)
        return Geometry(Dictionary.from_leaves(self.tree, self.dictionary.prototypes[leaves]))

    def schedule(self) -> list[dict[str, float]]:
        """Mean half-angle by level, beside the most that Proposition 3.2 allows given the level above."""
        rows: list[dict[str, float]] = []
        for level in np.unique(self.tree.depths[self.groups]).tolist():
            here = self.tree.depths[self.groups] == level
            above = self.tree.n_children[self.tree.parents[self.groups[here]]].mean()
            angle = float(self.half_angles[here].mean())
            allowed = rows[-1]["half_angle"] / max(float(above), 2) if rows else angle
            rows.append({"level": level, "half_angle": angle, "allowed": allowed})
        return rows

    def recovery(self) -> dict[str, np.ndarray]:
        """Tropp's coefficient (Definition B.2) for a sample of paths; under 1 guarantees recovery.

        ``flat`` ranges over all other atoms, ``restricted`` over the siblings of the path's nodes, which are all
        that Hierarchical OMP ever weighs while it is on the right path (Proposition 4.1).
        """
        flat, restricted = [], []
        for leaf in _sample(self.tree.leaves, _MOST_PATHS):
            path = self.tree.path(leaf)
            sizes = np.abs(self._atoms @ np.linalg.pinv(self._atoms[path], rtol=1e-5)).sum(1)
            sizes[path] = 0
            flat.append(sizes.max())
            restricted.append(sizes[np.isin(self.tree.parents, self.tree.parents[path])].max())
        return {"flat": np.array(flat), "restricted": np.array(restricted)}

    def coherence(self) -> dict[str, float]:
        """The largest absolute cosine of two atoms, and the mean over atoms of each one's largest."""
        atoms = self._atoms[_sample(np.arange(len(self.tree)), _MOST_ATOMS)]
        cosines = np.minimum(np.abs(atoms @ atoms.T), 1)
        np.fill_diagonal(cosines, 0)
        return {"largest": float(cosines.max()), "typical": float(cosines.max(1).mean())}

    def worst_placed(self, count: int = 15) -> list[dict[str, Any]]:
        """Nodes that lie nearer to an unrelated group than to their siblings' mean, by the gap in degrees."""
        tree, nodes = self.tree, self.children
        if not len(nodes):
            return []
        # A parent contains its child, which would flatter it: compare with the mean of the siblings alone.
        parents, prototypes = tree.parents[nodes], self.dictionary.prototypes
        siblings = _unit(prototypes[parents] * tree.n_children[parents, None] - prototypes[nodes])
        own = _degrees(np.einsum("nd,nd->n", siblings, self._prototypes[nodes]))
        cosines = self._cosines.copy()
        for row, group in enumerate(self.groups):
            # Neither a node's ancestors nor anything under its own parent is unrelated to it.
            cosines[row, tree.subtree(group) | np.isin(tree.parents, tree.path(group))] = -1
        rivals = cosines[:, nodes].argmax(0)
        gaps = own - _degrees(cosines[rivals, nodes])
        order = [n for n in np.argsort(-gaps)[:count] if gaps[n] > 0]
        return [{"node": int(nodes[n]), "nearer": int(self.groups[rivals[n]]), "gap": float(gaps[n])} for n in order]

    def summary(self) -> dict[str, dict[str, Any]]:
        """Means over nodes; None where the tree has no groups to measure."""
        return {
            "orthogonality": {
                "mean_cosine": _mean(self.parent_cosines),
                "mean_absolute_cosine": _mean(np.abs(self.parent_cosines)),
                "non_parent_mean_absolute_cosine": _mean(np.abs(self.other_cosines)),
            },
            "cones": {
                "half_angle": _mean(self.half_angles),
                "share_inside": _mean(self.intrusions),
                "violation": _mean(self.violations),
                "sibling_margin": _mean(self.margins),
            },
            "simplex": {"irregularity": _mean(self.irregularities)},
        }

    def dimension_needed(self) -> int:
        """Proposition 3.3: depth plus the widest branching."""
        return self.tree.depth + int(max(self.tree.n_children.max(), self.tree.levels[0].stop))

    def directions_in_3d(self, node: int, others: list[int]) -> np.ndarray:
        """Unit vectors (others, 3) at their true angles from the node, which is the z axis. Bearings are by PCA."""
        axis, vectors = self._prototypes[node], self._prototypes[others]
        across = vectors - np.outer(vectors @ axis, axis)
        plane = across @ np.linalg.svd(across, full_matrices=False)[2][:2].T
        bearings = _unit(np.pad(plane, ((0, 0), (0, 2 - plane.shape[1]))))
        return np.column_stack([bearings * np.linalg.norm(across, axis=1, keepdims=True), vectors @ axis])
