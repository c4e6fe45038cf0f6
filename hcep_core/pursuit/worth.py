"""What a tree adds to the answers, in measures that mean the same in trees of any shape."""

from dataclasses import dataclass, replace

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.explanation import SURE
from hcep_core.pursuit.model import Pursuit


@dataclass(frozen=True)
class Worth:
    right: np.ndarray
    """(n,) booleans."""
    mistake_reach: float | None
    """Classes in the smallest group that holds both a wrong answer and the truth. None if there is no mistake."""
    sure_reach: float | None
    """Classes under the last sure step, for the images whose class is not sure. None if all are."""


def worth_of(pursuit: Pursuit, x: np.ndarray, classes: list[str]) -> Worth:
    """On embeddings (n, d) of known ``classes``. Both reaches are geometric means, as steps divide the classes."""
    tree = pursuit.tree
    truth = tree.leaves_of(classes)
    chances = pursuit.leaf_probabilities(x)
    answers = tree.leaves[chances.argmax(1)]
    paths = tree.paths[answers]
    sizes = np.append(tree.sum_up(np.ones((len(tree.leaves), 1)))[:, 0], len(tree.leaves))  # node -1 is the root
    is_shared = paths == tree.paths[truth]
    is_sure = np.take_along_axis(tree.sum_up(chances.T).T, paths, axis=1) >= SURE
    shared_sizes = sizes[np.where(is_shared, paths, -1)].min(1)
    sure_sizes = sizes[np.where(is_sure, paths, -1)].min(1)
    return Worth(answers == truth, _typical(shared_sizes), _typical(sure_sizes))


def shuffled(tree: Hierarchy, seed: int = 0) -> Hierarchy:
    """The control: the same shape, with the classes dealt to its leaves at random."""
    dealt = dict(zip(tree.leaves.tolist(), np.random.default_rng(seed).permutation(tree.classes).tolist(), strict=True))
    return Hierarchy(replace(node, label=dealt.get(number)) for number, node in enumerate(tree.nodes))


def _typical(sizes: np.ndarray) -> float | None:
    groups = sizes[sizes > 1]
    return float(np.exp(np.log(groups).mean())) if len(groups) else None
