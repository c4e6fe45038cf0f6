"""The phrases and images that describe a node, and the steps that a short explanation shows."""

import numpy as np

from hcep_core import Hierarchy
from hcep_core.pursuit.explanation import fork_between, forks_along, steps_worth_showing
from hcep_core.store.bundled import example_embeddings
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.hierarchy.describe import (
    contrasting_images,
    nearest_images,
    node_phrases,
    photo_phrases,
)

CAT = next(iter(example_embeddings().values()))


def test_words_show_only_for_a_photo_that_they_suit(home):
    fashion = read_workspace("fashion")
    footwear = fashion.tree.index["Footwear"]
    x = fashion.images.embeddings
    boot = x[fashion.leaves == fashion.tree.index["Footwear/Closed shoes/Ankle boot"]][-1]
    bag = x[fashion.leaves == fashion.tree.index["Dresses, trousers and bags/Bag"]][-1]
    assert any("shoe" in phrase or "boot" in phrase for phrase in photo_phrases(fashion, footwear, boot))
    assert not photo_phrases(fashion, footwear, bag)
    imagenet = read_workspace("imagenet")
    assert not photo_phrases(imagenet, imagenet.tree.index["n00001930"], CAT)


def test_the_nearest_images_are_training_images_of_the_class(planted):
    workspace = read_workspace(planted)
    images = workspace.images
    row = int(np.flatnonzero(images.split == 0)[0])
    rows = nearest_images(workspace, workspace.leaves[row], images.embeddings[row], 5)
    assert rows[0] == row
    assert set(workspace.leaves[rows]) == {workspace.leaves[row]}
    assert 2 not in images.split[rows]


def test_steps_without_a_real_rival_are_folded():
    tree = Hierarchy.from_paths([*("a/" * depth + "b" for depth in range(6)), "a/" * 5 + "a"])
    at_leaves = {"a/b": 0.3, "a/a/a/a/a/a": 0.7}
    probabilities = tree.sum_up(np.array([at_leaves.get(label, 0) for label in tree.classes]))
    path = tree.path(tree.index["a/a/a/a/a/a"])
    assert steps_worth_showing(tree, path, probabilities) == {path[1], *path[-2:]}
    closest = forks_along(tree, path, probabilities)[0]
    assert (
        closest
        == fork_between(tree, path[-1], tree.index["a/b"], probabilities)
        == (path[1], tree.index["a/b"], 0.7, 0.3)
    )


def test_a_phrase_must_hold_across_a_nodes_classes():
    workspace = read_workspace("imagenet")
    words = {name: node_phrases(workspace, node) for node, name in enumerate(workspace.tree.names)}
    assert words["mammal"] == words["carnivore"] == []
    assert "a white butterfly" not in words["English Setter"]
    assert words["musical instrument"] == ["a musical instrument"]


def test_without_a_phrase_pictures_tell_a_step_from_its_siblings():
    workspace = read_workspace("fashion")
    tree = workspace.tree
    node = tree.names.index("Sandal")
    own, others = contrasting_images(workspace, node, 4)
    assert workspace.leaves[own].tolist() == [node] * 4
    assert set(workspace.leaves[others]) == set(tree.leaves[tree.subtree(tree.parents[node])[tree.leaves]]) - {node}
