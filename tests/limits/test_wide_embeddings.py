import pickle
import tracemalloc

import numpy as np
import pytest

import hcep_core
from hcep_core.concepts.discovery.clustering.communities import projections_for
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg import projections, whitening
from hcep_core.linalg.vectors import unit_rows
from hcep_core.linalg.whitening import LowRankScaling, basis_of
from hcep_core.pursuit import fitting
from hcep_core.pursuit.solving import Pursuit
from hcep_core.review import suspects
from hcep_core.runtime.errors import HcepError
from hcep_core.store.classifier import read_fit, write_fit
from tests.samples import LABELS, planted_embeddings

TREE = Hierarchy.from_paths(LABELS)


def sample(per_class, width, noise=1.5):
    x, labels = planted_embeddings(per_class=per_class, width=width, noise=noise)
    return unit_rows(x), np.searchsorted(TREE.leaves, TREE.leaves_of(labels))


def test_a_low_rank_scaling_multiplies_as_its_matrix_does():
    rng = np.random.default_rng(0)
    axes = basis_of(rng.normal(size=(3, 7)))
    scales = np.array([0.5, 2.0, 3.0])
    matrix = axes @ np.diag(scales) @ axes.T + 4 * (np.eye(7) - axes @ axes.T)
    scaling = LowRankScaling(axes, scales, 4.0)
    x = rng.normal(size=(2, 5, 7))
    assert np.allclose(x @ (scaling / 2), x @ matrix / 2)
    assert np.allclose(scaling @ x[0].T, matrix @ x[0].T)


@pytest.mark.parametrize(("per_class", "weighted"), [(1, False), (5, False), (5, True)])
def test_a_fit_in_the_span_is_the_full_fit(monkeypatch, tmp_path, per_class, weighted):
    x, targets = sample(per_class, 100)
    weights = np.linspace(0.5, 1.5, len(x)) if weighted else None
    if per_class > 1:
        targets[::7] = -1
    fit = fitting.fit_images(TREE, x, targets, weights=weights)
    assert isinstance(fit.whitening.matrix, LowRankScaling)
    write_fit(tmp_path, fit)
    monkeypatch.setattr(fitting, "_in_their_span", lambda images, names: images)
    full = fitting.fit_images(TREE, x, targets, weights=weights)

    others, _ = sample(9, 100, noise=3)
    expected = full.whitening(others) @ full.whitening(others).T
    for found in (fit, read_fit(tmp_path), pickle.loads(pickle.dumps(fit))):
        assert (found.shrinkage, found.ridge) == (full.shrinkage, full.ridge)
        assert found.familiar == pytest.approx(full.familiar, abs=1e-5)
        assert np.allclose(found.whitening(others) @ found.whitening(others).T, expected, atol=1e-4)
        probabilities = Pursuit(TREE, found).leaf_probabilities(others)
        assert np.allclose(probabilities, Pursuit(TREE, full).leaf_probabilities(others), atol=1e-3)


def test_review_in_the_span_is_the_full_review(monkeypatch):
    x, y = sample(5, 100)
    arguments = (x, y, np.arange(len(x)) % 5, np.ones(len(x), bool))
    found = suspects.score_out_of_fold(*arguments)
    monkeypatch.setattr(suspects, "basis_of", lambda rows: np.eye(100))
    assert np.allclose(found.margins, suspects.score_out_of_fold(*arguments).margins, atol=1e-4)


@pytest.mark.parametrize(
    "view",
    [
        lambda x, y, others: others @ whitening.within_class_whitening(x, y, 0.3),
        lambda x, y, others: others @ projections.leading_axes(x - x.mean(0), 5),
        lambda x, y, others: projections_for([x[:20], x[20:]])[0](x[:20]),
    ],
)
def test_discovery_sees_the_same_angles_in_the_span(monkeypatch, view):
    x, y = sample(5, 100)
    others, _ = sample(3, 100, noise=3)
    full = view(x, y, others)
    monkeypatch.setattr(whitening, "_NARROW", 10)
    found = view(x, y, others)
    assert np.allclose(found @ found.T, full @ full.T, rtol=1e-3, atol=1e-3)


def test_no_command_makes_a_square_matrix_of_the_width(planted, brief_networks, tmp_path):
    def work(name):
        hcep_core.discover_concepts(name)
        hcep_core.review_workspace(name)
        return hcep_core.evaluate_workspace(name, methods=["exact"])

    width = 4096
    x, labels = planted_embeddings(per_class=8, width=width)
    np.savez(tmp_path / "wide.npz", embeddings=x, labels=labels)
    work(planted)  # so that imports are not counted
    tracemalloc.start()
    try:
        hcep_core.build_workspace(tmp_path / "wide.npz", "wide")
        report = work("wide")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * width**2
    assert report["methods"]["exact"]["accuracy"] > 0.9


def test_pixels_are_refused_before_they_are_read(hcep, tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", embeddings=np.ones((4, 150_528), np.uint8), labels=list("aabb"))
    monkeypatch.delattr(np.lib.format, "read_array")
    message = hcep("build", tmp_path / "a.npz", "--name", "a", status=2)
    assert "150,528 numbers an image" in message
    assert "Raw pixels" in message


def test_the_estimator_is_limited_only_where_rows_are_many_too(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_WIDTH", 50)
    hcep_core.HierarchicalPursuit().fit(*sample(5, 100))
    with pytest.raises(HcepError, match="100 numbers a row"):
        hcep_core.HierarchicalPursuit().fit(*sample(7, 100))
