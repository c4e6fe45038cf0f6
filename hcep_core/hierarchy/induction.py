"""A hierarchy from how the classes look."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hcep_core.hierarchy.senses import choose_senses
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.hierarchy.wordnet import lineage, sense, senses_of

_MOST_CHILDREN = 8
_VAGUEST_DEPTH = 5  # "entity", "physical entity", "object" and "whole" name nothing


def induce_hierarchy(labels: Sequence[str], names: Sequence[str], means: np.ndarray) -> Hierarchy:
    """Ward clustering of class means (classes x d), each group cut into the 2 to 8 parts of best silhouette."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.metrics import silhouette_score

    points = means - means.mean(0)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    lines: list[tuple[str, ...]] = [()] * len(names)
    if any(map(senses_of, names)):
        wnids, borrowed = choose_senses(names, means)
        lines = [() if number in borrowed else lineage(wnid) for number, wnid in enumerate(wnids)]

    def parts_of(members: np.ndarray) -> list[np.ndarray]:
        cuts = []
        if len(members) > 3:
            merges = linkage(points[members], "ward")
            cuts = [fcluster(merges, k, "maxclust") for k in range(2, min(_MOST_CHILDREN, len(members) - 1) + 1)]
        if not (cuts := [cut for cut in cuts if cut.max() > 1]):
            return list(members[:, None])
        best = max(cuts, key=lambda cut: silhouette_score(points[members], cut))
        return [members[best == part] for part in np.unique(best)]

    def name_of(members: np.ndarray) -> str:
        """The hypernym that best picks out these classes from all, or else the most central classes' names."""
        inside = Counter(wnid for member in members for wnid in lines[member][_VAGUEST_DEPTH - 1 :])
        f1 = {wnid: 2 * count / (len(members) + overall[wnid]) for wnid, count in inside.items() if count > 1}
        best = max(f1, key=lambda wnid: (f1[wnid], len(lineage(wnid))), default="")
        if best and f1[best] >= 0.6 and best not in used:
            used.add(best)
            return sense(best).name
        central = members[np.argsort(-points[members] @ points[members].mean(0))]
        return ", ".join(names[member] for member in central[:2]) + (" and alike" if len(members) > 2 else "")

    overall = Counter(wnid for line in lines for wnid in line)
    used: set[str] = set()
    nodes: list[Node] = []
    waiting: list[tuple[np.ndarray, str | None]] = [(np.arange(len(labels)), None)]
    for members, parent in waiting:
        for part in parts_of(members):
            if len(part) == 1:
                nodes.append(Node(labels[part[0]], names[part[0]], parent))
            else:
                nodes.append(Node(f"group {len(waiting)}/", name_of(part), parent))
                waiting.append((part, nodes[-1].id))
    return Hierarchy(nodes)
