from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hcep_core.hierarchy import edits
from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.induction import induce_hierarchy
from hcep_core.hierarchy.tree import Hierarchy

TREE = Hierarchy.from_paths(["a/x", "a/y", "a/z", "b/x", "b/y", "c"])
PATHS = st.lists(st.sampled_from("abcxy"), min_size=1, max_size=4).map("/".join)


def path_of(tree, label):
    return [tree.names[node] for node in tree.path(tree.leaves_of([label])[0])]


def test_a_new_class_joins_its_renamed_parent_and_a_vanished_one_leaves():
    edited = edits.move(edits.rename(TREE, "a", "Alpha"), "c", "a")
    tree = graft(edited, {*TREE.classes, "a/new", "d"} - {"a/x"})
    assert path_of(tree, "a/new") == ["Alpha", "new"]
    assert path_of(tree, "c") == ["Alpha", "c"]
    assert path_of(tree, "d") == ["d"]
    assert "a/x" not in tree.index


def test_a_class_that_is_split_becomes_a_group_and_comes_back():
    induced = induce_hierarchy(TREE.classes, TREE.classes, np.random.default_rng(0).normal(size=(6, 4)))
    relabelled = Hierarchy(replace(n, id="leaf", label="c") if n.id == "c" else n for n in TREE.nodes)
    for start in (TREE, induced, relabelled):
        split = graft(start, [*start.classes, "c/1", "c/2"])
        assert path_of(split, "c/1") == [*path_of(start, "c"), "1"]
        assert path_of(split, "c") == [*path_of(start, "c"), "c (other)"]
        assert graft(split, start.classes) == start


def test_a_class_whose_group_is_gone_goes_beside_its_relatives():
    regrouped = Hierarchy(
        replace(n, id=n.id.replace("a", "g") if n.id == "a" else n.id, parent=n.parent and n.parent.replace("a", "g"))
        for n in TREE.nodes
    )
    tree = graft(regrouped, [*TREE.classes, "a/new"])
    assert tree.nodes[tree.index["a/new"]].parent == "g"


@given(st.lists(st.sets(PATHS, min_size=1, max_size=8), min_size=2, max_size=5))
def test_the_leaves_are_always_the_classes(generations):
    tree = Hierarchy.from_paths(generations[0])
    for classes in generations[1:]:
        tree = graft(tree, classes)
        assert sorted(tree.classes) == sorted(classes)
