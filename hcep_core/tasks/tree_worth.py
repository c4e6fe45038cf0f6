"""A workspace's tree beside the one before it and a shuffled one, on its test images."""

import numpy as np

from hcep_core.hierarchy.grafting import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.model import Pursuit
from hcep_core.pursuit.worth import Worth, shuffled, worth_of
from hcep_core.store.parts.hierarchy import history_of
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.held_out import own_test

_MOST_ROWS = 3000
_MOST_CELLS = 4_000_000


def tree_worths(workspace: Workspace) -> tuple[dict[str, Worth], np.ndarray]:
    """By a title for each tree; and which of the images that they were measured on are leaked."""
    tree = workspace.tree
    test = own_test(workspace, min(_MOST_ROWS, _MOST_CELLS // len(tree) + 1))
    label_of = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    classes = [label_of[leaf] for leaf in test.truth.tolist()]
    trees = {"This tree": tree}
    if history := history_of(workspace):
        earlier = Hierarchy.from_records(history[-1]["tree"])
        trees["Before the last edit"] = graft(earlier, tree.classes, workspace.images.tree)
    trees["Its classes shuffled"] = shuffled(tree)
    pursuit = workspace.pursuit
    return {
        title: worth_of(Pursuit(each, pursuit.fit, pursuit.backend), test.x, classes) for title, each in trees.items()
    }, test.leaked
