"""A hierarchy from how the classes look."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hcep_core.hierarchy.senses import centred_directions, check_class_count, choose_senses
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.hierarchy.wordnet import lineage, sense, senses_of
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.silhouette import silhouette

_MOST_CHILDREN = 8
_MOST_CLUSTERED = 2000
_LEAST_F1 = 0.6
_VAGUEST_DEPTH = 5  # "entity", "physical entity", "object" and "whole" name nothing


def induce_hierarchy(labels: Sequence[str], names: Sequence[str], means: np.ndarray) -> Hierarchy:
    """Ward clustering of class means (classes x d), each group cut into the 2 to 8 parts of best silhouette."""
    check_class_count(len(labels))
    points = centred_directions(means)
    namer = _GroupNamer(names, points, _lineages(names, means))
    nodes: list[Node] = []
    waiting: list[tuple[np.ndarray, str | None]] = [(np.arange(len(labels)), None)]
    for members, parent in waiting:
        for part in _best_cut(points, members):
            if len(part) == 1:
                nodes.append(Node(labels[part[0]], names[part[0]], parent))
            else:
                group = Node(f"group {len(waiting)}/", namer.name(part), parent)
                nodes.append(group)
                waiting.append((part, group.id))
    return Hierarchy(nodes)


def _best_cut(points: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """The parts of a group of classes. Where they are too few or too alike to cut, each is a part."""
    own = points[members]
    cut = _cut_by_sample(own) if len(own) > _MOST_CLUSTERED else _ward_cut(own)
    if cut is None or len(np.unique(cut)) < 2:
        return list(members[:, None])
    return [members[cut == part] for part in np.unique(cut)]


def _ward_cut(points: np.ndarray) -> np.ndarray | None:
    """(n,): each point's part, if there is a cut."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    if len(points) <= 3:
        return None
    distances = pdist(points)
    merges = linkage(distances, "ward")
    most_parts = min(_MOST_CHILDREN, len(points) - 1)
    cuts = [fcluster(merges, n_parts, "maxclust") for n_parts in range(2, most_parts + 1)]
    square = squareform(distances)
    return max((cut for cut in cuts if cut.max() > 1), key=lambda cut: silhouette(square, cut - 1), default=None)


def _cut_by_sample(points: np.ndarray) -> np.ndarray | None:
    """Ward needs every pair's distance, so a sample is cut, and each point joins the part with the nearest mean."""
    sample = sample_of(points, _MOST_CLUSTERED)
    cut = _ward_cut(sample)
    if cut is None:
        return None
    centres = np.array([sample[cut == part].mean(0) for part in np.unique(cut)])
    return (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)


def _lineages(names: Sequence[str], means: np.ndarray) -> list[tuple[str, ...]]:
    """Each class's WordNet lineage, which is empty for a name that WordNet lacks."""
    if not any(map(senses_of, names)):
        return [() for _ in names]
    wnids, borrowed = choose_senses(names, means)
    return [() if number in borrowed else lineage(wnid) for number, wnid in enumerate(wnids)]


class _GroupNamer:
    """Names groups of classes, using no hypernym twice."""

    def __init__(self, names: Sequence[str], points: np.ndarray, lineages: list[tuple[str, ...]]) -> None:
        self._names = names
        self._points = points
        self._lineages = lineages
        self._overall = Counter(wnid for line in lineages for wnid in line)
        self._used: set[str] = set()

    def name(self, members: np.ndarray) -> str:
        """The hypernym that best picks out these classes from all, or else the most central classes' names."""
        hypernym = self._best_hypernym(members)
        if hypernym and hypernym not in self._used:
            self._used.add(hypernym)
            return sense(hypernym).name
        points = self._points[members]
        central = members[np.argsort(-points @ points.mean(0))]
        pair = ", ".join(self._names[member] for member in central[:2])
        return f"{pair} and alike" if len(members) > 2 else pair

    def _best_hypernym(self, members: np.ndarray) -> str | None:
        inside = Counter(wnid for member in members for wnid in self._lineages[member][_VAGUEST_DEPTH - 1 :])
        f1 = {wnid: 2 * count / (len(members) + self._overall[wnid]) for wnid, count in inside.items() if count > 1}
        fitting = [wnid for wnid in f1 if f1[wnid] >= _LEAST_F1]
        return max(fitting, key=lambda wnid: (f1[wnid], len(lineage(wnid))), default=None)
