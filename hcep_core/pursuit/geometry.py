"""Whether prototypes have the shape that the method assumes (section 3), beside a tree with shuffled leaves."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from hcep_core.linalg.vectors import mean_or_none, to_unit
from hcep_core.pursuit.dictionary import Dictionary

_MOST_GROUPS = 600
_MOST_PATHS = 100
_MOST_ATOMS = 3000
_MOST_SIBLINGS = 300


class Orthogonality(TypedDict):
    mean_cosine: float | None
    mean_absolute_cosine: float | None
    non_parent_mean_absolute_cosine: float | None


class ConeSummary(TypedDict):
    half_angle: float | None
    share_inside: float | None
    violation: float | None
    sibling_margin: float | None


class SimplexSummary(TypedDict):
    irregularity: float | None


class GeometrySummary(TypedDict):
    orthogonality: Orthogonality
    cones: ConeSummary
    simplex: SimplexSummary


class LevelAngle(TypedDict):
    level: int
    half_angle: float
    allowed: float


class Recovery(TypedDict):
    """Tropp's coefficients (paths,), as ``Geometry.recovery`` defines them."""

    flat: np.ndarray
    restricted: np.ndarray


class Coherence(TypedDict):
    largest: float
    typical: float


class Misplaced(TypedDict):
    """A node, the unrelated group that it is nearer to, and by how many degrees."""

    node: int
    nearer: int
    gap: float


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def _sample(items: np.ndarray, limit: int) -> np.ndarray:
    if len(items) <= limit:
        return items
    return np.sort(np.random.default_rng(0).choice(items, limit, replace=False))


@dataclass(frozen=True)
class Cone:
    """Equation 2 for one node, in degrees."""

    half_angle: float
    angles: np.ndarray
    """(nodes,): each node's angle from the axis."""
    outsiders: np.ndarray
    """The nodes that are neither its ancestors nor in its subtree."""

    @property
    def depths(self) -> np.ndarray:
        """(outsiders,): how far inside the cone each lies, or zero."""
        return np.maximum(self.half_angle - self.angles[self.outsiders], 0)

    @property
    def intruders(self) -> np.ndarray:
        """The outsiders that lie inside the cone, deepest first."""
        inside = self.outsiders[self.angles[self.outsiders] < self.half_angle]
        return inside[np.argsort(self.angles[inside])]


class Geometry:
    """Measurements by node, in the space of the dictionary. Past 600 groups, a seeded sample of them is measured."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dictionary
        self.tree = dictionary.tree
        self._prototypes = to_unit(dictionary.prototypes)
        self._atoms = to_unit(dictionary.atoms).astype(np.float32)

        self.children = np.flatnonzero(self.tree.parents >= 0)
        parents = self.tree.parents[self.children]
        self.parent_cosines = np.vecdot(self._atoms[self.children], self._prototypes[parents])
        self.other_cosines = self._cosines_with_others(parents)

        inner = np.flatnonzero(self.tree.n_children)
        self.groups = _sample(inner, _MOST_GROUPS)
        self.sampled = len(inner) > _MOST_GROUPS
        # From here on, each array has a row for each of the groups.
        self._cosines = self._prototypes[self.groups] @ self._prototypes.T
        cones = [self._cone(node, row) for node, row in zip(self.groups.tolist(), self._cosines, strict=True)]
        self.half_angles = np.array([cone.half_angle for cone in cones])
        self.intrusions = np.array([(cone.depths > 0).mean() for cone in cones])
        self.violations = np.array([cone.depths.mean() for cone in cones])
        self.margins = self._margins(cones)
        self.irregularities = np.array([self._irregularity(node) for node in self.groups])

    def _cosines_with_others(self, parents: np.ndarray) -> np.ndarray:
        """(children,): Figure 5's control, each atom's cosine with its parent were that a random other node."""
        drawn = np.random.default_rng(0).integers(0, max(len(self.tree) - 2, 1), len(parents))
        # Skip the parent and then the child, which always has the higher number.
        drawn[drawn >= parents] += 1
        drawn[drawn >= self.children] += 1
        prototypes = self.dictionary.prototypes
        steps = to_unit(prototypes[self.children] - prototypes[drawn])
        return np.vecdot(steps, self._prototypes[drawn])

    def cone(self, node: int) -> Cone:
        return self._cone(node, self._prototypes @ self._prototypes[node])

    def _cone(self, node: int, cosines: np.ndarray) -> Cone:
        angles = _degrees(cosines)
        related = self.tree.subtree(node)
        half_angle = float(angles[related].max()) if self.tree.n_children[node] else 0.0
        related[self.tree.path(node)] = True
        return Cone(half_angle, angles, np.flatnonzero(~related))

    def _margins(self, cones: list[Cone]) -> np.ndarray:
        """Equation 3: the gap between each group's cone and its nearest sibling's. Negative where they overlap."""
        widths = np.zeros(len(self.tree))
        widths[self.groups] = self.half_angles
        margins = []
        for node, cone in zip(self.groups, cones, strict=True):
            siblings = [other for other in self.tree.children(self.tree.parents[node]) if other != node]
            margins.append(float((cone.angles[siblings] - widths[siblings]).min() - cone.half_angle))
        return np.array(margins)

    def _irregularity(self, node: int) -> float:
        """Equation 32: the RMS gap of the children's cosines from -1/(b-1). Two children are regular by definition."""
        atoms = self._atoms[self.tree.children(node)][:_MOST_SIBLINGS]
        if len(atoms) < 3:
            return np.nan
        gaps = (atoms @ atoms.T)[np.triu_indices(len(atoms), 1)] + 1 / (self.tree.n_children[node] - 1)
        return float(np.sqrt((gaps**2).mean()))

    def shuffled(self, seed: int = 0) -> "Geometry":
        """The control: the same tree, with the classes dealt to its leaves at random."""
        leaves = np.random.default_rng(seed).permutation(self.tree.leaves)
        return Geometry(Dictionary.from_leaves(self.tree, self.dictionary.prototypes[leaves]))

    def schedule(self) -> list[LevelAngle]:
        """Mean half-angle by level, beside the most that Proposition 3.2 allows given the level above."""
        rows: list[LevelAngle] = []
        for level in np.unique(self.tree.depths[self.groups]).tolist():
            here = self.tree.depths[self.groups] == level
            above = self.tree.n_children[self.tree.parents[self.groups[here]]].mean()
            angle = float(self.half_angles[here].mean())
            allowed = rows[-1]["half_angle"] / max(float(above), 2) if rows else angle
            rows.append({"level": level, "half_angle": angle, "allowed": allowed})
        return rows

    def recovery(self) -> Recovery:
        """Tropp's coefficient (Definition B.2) for a sample of paths; under 1 guarantees recovery.

        ``flat`` ranges over all other atoms, ``restricted`` over the siblings of the path's nodes, which are all
        that hierarchical orthogonal matching pursuit compares while on the right path (Proposition 4.1).
        """
        flat = []
        restricted = []
        for leaf in _sample(self.tree.leaves, _MOST_PATHS):
            path = self.tree.path(leaf)
            sizes = np.abs(self._atoms @ np.linalg.pinv(self._atoms[path], rtol=1e-5)).sum(1)
            sizes[path] = 0
            flat.append(sizes.max())
            restricted.append(sizes[np.isin(self.tree.parents, self.tree.parents[path])].max())
        return {"flat": np.array(flat), "restricted": np.array(restricted)}

    def coherence(self) -> Coherence:
        """The largest absolute cosine of two atoms, and the mean over atoms of each one's largest."""
        atoms = self._atoms[_sample(np.arange(len(self.tree)), _MOST_ATOMS)]
        cosines = np.minimum(np.abs(atoms @ atoms.T), 1)
        np.fill_diagonal(cosines, 0)
        return {"largest": float(cosines.max()), "typical": float(cosines.max(1).mean())}

    def worst_placed(self, count: int = 15) -> list[Misplaced]:
        """Nodes that lie nearer to an unrelated group than to their siblings' mean, by the gap in degrees."""
        tree = self.tree
        nodes = self.children
        if not len(nodes):
            return []
        # A parent contains its child, which would flatter it: compare with the mean of the siblings alone.
        parents = tree.parents[nodes]
        prototypes = self.dictionary.prototypes
        siblings = to_unit(prototypes[parents] * tree.n_children[parents, None] - prototypes[nodes])
        own = _degrees(np.vecdot(siblings, self._prototypes[nodes]))
        cosines = self._cosines.copy()
        for row, group in enumerate(self.groups):
            # Neither a node's ancestors nor anything under its own parent is unrelated to it.
            cosines[row, tree.subtree(group) | np.isin(tree.parents, tree.path(group))] = -1
        rivals = cosines[:, nodes].argmax(0)
        gaps = own - _degrees(cosines[rivals, nodes])
        order = [n for n in np.argsort(-gaps)[:count] if gaps[n] > 0]
        return [{"node": int(nodes[n]), "nearer": int(self.groups[rivals[n]]), "gap": float(gaps[n])} for n in order]

    def summary(self) -> GeometrySummary:
        """Means over nodes; None where the tree has no groups to measure."""
        return {
            "orthogonality": {
                "mean_cosine": mean_or_none(self.parent_cosines),
                "mean_absolute_cosine": mean_or_none(np.abs(self.parent_cosines)),
                "non_parent_mean_absolute_cosine": mean_or_none(np.abs(self.other_cosines)),
            },
            "cones": {
                "half_angle": mean_or_none(self.half_angles),
                "share_inside": mean_or_none(self.intrusions),
                "violation": mean_or_none(self.violations),
                "sibling_margin": mean_or_none(self.margins),
            },
            "simplex": {"irregularity": mean_or_none(self.irregularities)},
        }

    def dimension_needed(self) -> int:
        """Proposition 3.3: depth plus the widest branching."""
        return self.tree.depth + int(max(self.tree.n_children.max(), self.tree.levels[0].stop))

    def directions_in_3d(self, node: int, others: list[int]) -> np.ndarray:
        """Unit vectors (others, 3) at their true angles from the node, which is the z axis.

        Bearings are in the plane that keeps most of the vectors' offsets from that axis. PCA would keep their
        offsets from their own mean instead, and give another picture.
        """
        axis = self._prototypes[node]
        vectors = self._prototypes[others]
        across = vectors - np.outer(vectors @ axis, axis)
        plane = across @ np.linalg.svd(across, full_matrices=False).Vh[:2].T
        bearings = to_unit(np.pad(plane, ((0, 0), (0, 2 - plane.shape[1]))))
        return np.column_stack([bearings * np.linalg.norm(across, axis=1, keepdims=True), vectors @ axis])
