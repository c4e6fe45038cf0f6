import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.metrics import silhouette_score

from hcep_core import evaluate_workspace
from hcep_core.concepts.discovery import pipeline
from hcep_core.hierarchy import induction, senses
from hcep_core.linalg.silhouette import silhouette
from hcep_core.pursuit import comparison, linear
from hcep_core.pursuit.dictionary import Codes
from hcep_core.tasks.build import build as building
from tests.samples import planted_embeddings, save_planted


def build_flat(hcep, tmp_path, n_classes, per_class):
    x, labels = planted_embeddings([f"c{number}" for number in range(n_classes)], per_class)
    np.savez(tmp_path / "flat.npz", embeddings=x, labels=labels)
    hcep("build", tmp_path / "flat.npz", "--name", "flat")


def test_a_head_on_sparse_codes_is_the_head_on_dense_ones(monkeypatch):
    monkeypatch.setattr(linear, "_BATCH", 25)
    rng = np.random.default_rng(0)
    nodes = np.column_stack([rng.integers(4, size=60), rng.choice([-1, 4, 5], 60)])
    codes = Codes(nodes, rng.normal(1, 0.2, nodes.shape) * (nodes >= 0), nodes[:, 0])
    dense = linear.fit_head(codes.dense(6), nodes[:, 0], 4, 20)
    sparse = linear.fit_head(codes.sparse(6), nodes[:, 0], 4, 20)
    assert np.allclose(sparse(codes.sparse(6)), dense(codes.dense(6)), atol=1e-3)


def test_the_head_is_announced_and_never_sees_dense_codes(planted, monkeypatch):
    monkeypatch.delattr(Codes, "dense")
    stages = []
    report = evaluate_workspace(planted, methods=["exact"], progress=lambda stage, *_: stages.append(stage))
    assert report["methods"]["exact"]["head_accuracy"] > 0.7
    assert "Training a head on the codes of exact" in stages
    assert report["notes"] == []


def test_a_large_head_learns_in_fewer_epochs(monkeypatch):
    steps = []
    error = linear._softmax_error
    monkeypatch.setattr(linear, "_softmax_error", lambda *given: steps.append(1) or error(*given))
    monkeypatch.setattr(linear, "_BATCH", 100)
    monkeypatch.setattr(linear, "_MOST_HEAD_WORK", 1)
    y = np.arange(1000) % 50
    codes = Codes(np.column_stack([50 + y % 5, y]), np.ones((1000, 2)), y).sparse(55)
    assert (linear.fit_head(codes, y, 50, 500)(codes).argmax(1) == y).all()
    assert len(steps) == 200


def test_what_evaluate_leaves_out_is_named(hcep, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "_LARGEST_HEAD", 1_000_000)
    build_flat(hcep, tmp_path, 1300, 2)
    report = hcep("evaluate", "flat")
    assert report["methods"].keys().isdisjoint({"cbm", "linear-probe"})
    assert report["methods"]["exact"]["head_accuracy"] is None
    assert "--method" in report["notes"][0]
    assert "No head" in report["notes"][1]


def test_a_named_method_is_trained_past_the_limit(hcep, planted, monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_CLASSES_TO_TRAIN", 4)
    report = hcep("evaluate", planted, "--method", "cbm")
    assert report["methods"]["cbm"]["accuracy"] > 0.7
    assert report["notes"] == []


def test_discovery_that_can_split_nothing_is_refused_before_training(hcep, tmp_path, monkeypatch):
    build_flat(hcep, tmp_path, 150, 4)
    monkeypatch.delattr(pipeline, "train_cem")
    assert "Too few images to split anything" in hcep("discover", "flat", status=2)


@pytest.mark.parametrize(("most", "per_class", "flags"), [(100, 3, []), (1, 3, ["--no-discovery"]), (1, 40, [])])
def test_other_discoveries_still_give_a_model(hcep, tmp_path, monkeypatch, most, per_class, flags):
    monkeypatch.setattr(pipeline, "_MOST_CHEAP_CONCEPTS", most)
    build_flat(hcep, tmp_path, 2, per_class)
    assert hcep("discover", "flat", *flags)["task_accuracy"] == 1


def test_the_silhouette_is_that_of_scikit_learn():
    points = np.random.default_rng(0).normal(size=(21, 3))
    parts = np.append(np.arange(20) % 3, 3)
    found = silhouette(distance.cdist(points, points), parts)
    assert found == pytest.approx(silhouette_score(points, parts))


def test_a_large_group_is_cut_by_a_sample(monkeypatch):
    sizes = []
    pdist = distance.pdist
    monkeypatch.setattr(distance, "pdist", lambda points: sizes.append(len(points)) or pdist(points))
    monkeypatch.setattr(induction, "_MOST_CLUSTERED", 40)
    means, groups = planted_embeddings(list("ABCD"), per_class=60)
    labels = [f"c{number}" for number in range(len(means))]
    tree = induction.induce_hierarchy(labels, labels, means)
    tops = tree.at_level(tree.leaves_of(labels), 1)
    assert max(sizes) == 40
    assert len(set(zip(groups, tops, strict=True))) == len(set(tops)) == 4


def test_the_nearest_classes_are_those_of_a_full_sort(monkeypatch):
    monkeypatch.setattr(senses, "_PAIRS_AT_ONCE", 100)
    means = np.random.default_rng(0).normal(size=(40, 6))
    known = np.arange(0, 40, 2)
    directions = senses.centred_directions(means)
    expected = known[np.argsort(-directions @ directions[known].T)[:, :9]]
    assert senses._nearest_known(means, known.tolist()) == expected.tolist()


@pytest.mark.parametrize("source", ["induce", "wordnet"])
def test_too_many_classes_to_arrange_are_refused_before_embedding(hcep, tmp_path, monkeypatch, source):
    monkeypatch.setattr(senses, "_MOST_CLASSES", 7)
    monkeypatch.delattr(building, "embed")
    message = hcep("build", save_planted(tmp_path / "a.npz"), "--name", "a", "--hierarchy", source, status=2)
    assert "8 classes, and at most 7" in message
