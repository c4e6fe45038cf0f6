import numpy as np
import pytest

from hcep_core import HcepError, Hierarchy
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.geometry import Geometry
from hcep_core.pursuit.synthetic import Construction, construct, recover
from tests.samples import planted_embeddings


@pytest.mark.parametrize("orientation", ["svd", "random"])
def test_the_construction_is_orthogonal_regular_and_at_its_angles(orientation):
    settings = Construction(branching=4, depth=3, dimension=7, orientation=orientation)
    tree, root, vectors = construct(settings)
    vectors = np.vstack([vectors, root])  # so that node -1 is the root
    for node, parent in enumerate(tree.parents):
        for ancestor in [-1, *tree.path(parent)]:
            assert (vectors[node] - vectors[ancestor]) @ vectors[ancestor] == pytest.approx(0, abs=1e-9)
        cosine = vectors[node] @ vectors[parent] / np.linalg.norm(vectors[node]) / np.linalg.norm(vectors[parent])
        assert np.degrees(np.arccos(cosine)) == pytest.approx(85 * 0.4 ** (tree.depths[node] - 1))
        steps = vectors[tree.children(parent)] - vectors[parent]
        assert np.allclose(steps @ steps.T / (steps[0] @ steps[0]), np.eye(4) * 4 / 3 - 1 / 3)


@pytest.mark.parametrize("orientation", ["svd", "random"])
def test_the_construction_does_not_hang_on_rounding(monkeypatch, orientation):
    settings = Construction(depth=5, orientation=orientation)
    expected = construct(settings).vectors
    rng = np.random.default_rng(0)

    def on_another_machine(decompose):
        return lambda matrix, **how: decompose(matrix + rng.normal(0, 1e-14, matrix.shape), **how)

    for name in ("qr", "svd"):
        monkeypatch.setattr(np.linalg, name, on_another_machine(getattr(np.linalg, name)))
    assert np.allclose(construct(settings).vectors, expected, atol=1e-6)


def test_the_papers_tree_has_3280_nodes_with_its_root():
    assert len(construct(Construction())[0]) + 1 == 3280


def test_impossible_settings_are_explained():
    with pytest.raises(HcepError, match="at least 10"):
        Construction(dimension=9)


def test_the_hierarchy_helps_recovery():
    recall = {row["method"]: row["recall"] for row in recover(Construction(depth=4), limit=100)}
    assert recall["exact"] == 1 >= recall["hierarchical-omp"] > recall["omp"]


def test_an_ideal_tree_measures_as_ideal_and_its_shuffle_does_not():
    tree, _, vectors = construct(Construction(depth=3, angle=40, decay=0.25, orientation="random"))
    geometry = Geometry(Dictionary(tree, vectors))
    ideal = geometry.summary()
    control = geometry.shuffled().summary()
    for view, key in (
        ("orthogonality", "mean_absolute_cosine"),
        ("cones", "share_inside"),
        ("simplex", "irregularity"),
    ):
        assert ideal[view][key] < 1e-5 < 0.02 < control[view][key]
    assert geometry.half_angles[-1] == pytest.approx(40 * 0.25**2)
    assert not geometry.worst_placed()


def test_recovery_is_tropps_coefficient():
    tree = Hierarchy.from_paths(["A/a/1", "A/a/2", "A/a/3", "A/4", "A/5", "B/6", "B/7", "B/8", "9"])
    prototypes = np.random.default_rng(0).normal(size=(len(tree), 6))
    dictionary = Dictionary(tree, prototypes)
    atoms = dictionary.atoms / np.linalg.norm(dictionary.atoms, axis=1, keepdims=True)
    found = Geometry(dictionary).recovery()
    for number, leaf in enumerate(tree.leaves):
        path = tree.path(leaf)
        others = [node for node in range(len(tree)) if node not in path]
        siblings = [other for node in path for other in tree.children(tree.parents[node]) if other != node]
        sizes = {node: np.abs(np.linalg.lstsq(atoms[path].T, atoms[node])[0]).sum() for node in others}
        assert found["flat"][number] == pytest.approx(max(sizes.values()), rel=1e-4)
        assert found["restricted"][number] == pytest.approx(max(sizes[node] for node in siblings), rel=1e-4)
    assert (found["restricted"] < found["flat"]).any()


def test_a_misfiled_class_is_the_worst_placed():
    x, _ = planted_embeddings(per_class=1, noise=0)
    tree = Hierarchy.from_paths(["A/1", "A/2", "A/3", "B/4", "B/5", "B/6", "B/7", "B/8"])
    worst = Geometry(Dictionary.from_leaves(tree, x)).worst_placed()[0]
    assert (tree.ids[worst["node"]], tree.ids[worst["nearer"]]) == ("B/4", "A")


def test_a_sibling_group_is_not_an_unrelated_one():
    tree = Hierarchy.from_paths(["A/a/1", "A/a/2", "A/b/3", "A/b/4", "A/5", "B/6", "B/7"])
    places = {"1": [1, 0, 0.1], "2": [1, 0, 0.2], "3": [1, 0.9, 0], "4": [1, 1, 0], "5": [1, 0.1, 0.1]}
    leaves = np.array([places.get(tree.names[leaf], [0, 0.1 * leaf, 1]) for leaf in tree.leaves])
    assert not Geometry(Dictionary.from_leaves(tree, leaves)).worst_placed()
