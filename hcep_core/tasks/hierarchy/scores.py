"""What a workspace's tree adds to its answers, beside the tree before it and a shuffled one."""

from dataclasses import dataclass, replace

import numpy as np

from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.explanation import SURE
from hcep_core.pursuit.solving import Pursuit
from hcep_core.store.edits import read_tree_history
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.held_out import held_out_set


# MERGED What a tree adds to the answers, in measures that mean the same in trees of any shape.
@dataclass(frozen=True)
class TreeScores:
    right: np.ndarray
    """(n,) booleans."""
    mistake_reach: float | None
    """Classes in the smallest group that holds both a wrong answer and the truth. None if there is no mistake."""
    sure_reach: float | None
    """Classes under the last sure step, for the images whose class is not sure. None if all are."""


def score_tree(pursuit: Pursuit, x: np.ndarray, classes: list[str]) -> TreeScores:
    """On embeddings (n, d) of known ``classes``. Both reaches are geometric means, as steps divide the classes."""
    tree = pursuit.tree
    truth = tree.leaves_of(classes)
    probabilities = pursuit.leaf_probabilities(x)
    answers = tree.leaves[probabilities.argmax(1)]
    paths = tree.paths[answers]
    sizes = np.append(tree.sum_up(np.ones((len(tree.leaves), 1)))[:, 0], len(tree.leaves))  # node -1 is the root
    is_shared = paths == tree.paths[truth]
    is_sure = np.take_along_axis(tree.sum_up(probabilities.T).T, paths, axis=1) >= SURE
    shared_sizes = sizes[np.where(is_shared, paths, -1)].min(1)
    sure_sizes = sizes[np.where(is_sure, paths, -1)].min(1)
    return TreeScores(answers == truth, _typical(shared_sizes), _typical(sure_sizes))


def shuffled(tree: Hierarchy, seed: int = 0) -> Hierarchy:
    """The control: the same shape, with the classes dealt to its leaves at random."""
    dealt = dict(zip(tree.leaves.tolist(), np.random.default_rng(seed).permutation(tree.classes).tolist(), strict=True))
    return Hierarchy(replace(node, label=dealt.get(number)) for number, node in enumerate(tree.nodes))


def _typical(sizes: np.ndarray) -> float | None:
    groups = sizes[sizes > 1]
    return float(np.exp(np.log(groups).mean())) if len(groups) else None


# MERGED A workspace's tree beside the one before it and a shuffled one, on its test images.
_MOST_ROWS = 3000
_MOST_CELLS = 4_000_000


def compare_trees(workspace: Workspace) -> tuple[dict[str, TreeScores], np.ndarray]:
    """By a title for each tree; and which of the images that they were measured on are leaked."""
    tree = workspace.tree
    test = held_out_set(workspace, min(_MOST_ROWS, _MOST_CELLS // len(tree) + 1))
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    classes = [label_of[leaf] for leaf in test.truth.tolist()]
    trees = {"This tree": tree}
    if history := read_tree_history(workspace):
        earlier = Hierarchy.from_records(history[-1]["tree"])
        trees["Before the last edit"] = graft(earlier, tree.classes, workspace.images.tree)
    trees["Its classes shuffled"] = shuffled(tree)
    pursuit = workspace.pursuit
    return {
        title: score_tree(Pursuit(each, pursuit.fit, pursuit.backend), test.x, classes) for title, each in trees.items()
    }, test.leaked
