"""What the Hierarchy page does to a stored tree."""

import pytest

from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.evaluate import store_evaluation
from hcep_core.tasks.hierarchy import edit


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".json"])
def test_an_exported_tree_brings_back_a_group_that_a_move_dissolved(planted, suffix):
    workspace = read_workspace(planted)
    exported = edit.export_tree(workspace, suffix)
    notes = edit.apply_edit(workspace, edit.move(workspace.tree, "A/A1/A1x", None))
    assert notes[0] == "A group needs two members, so 'A1' is gone."
    assert edit.import_tree(read_workspace(planted), exported.encode(), f"tree{suffix}") == []
    assert read_workspace(planted).tree.names == workspace.tree.names


def test_only_a_change_of_shape_is_said_to_outdate_the_evaluation(planted):
    store_evaluation(planted)
    workspace = read_workspace(planted)
    assert edit.apply_edit(workspace, edit.rename(workspace.tree, "A", "Apples")) == []
    workspace = read_workspace(planted)
    assert "The stored evaluation is out of date now." in edit.apply_edit(
        workspace, edit.move(workspace.tree, "A/A1", "B")
    )
