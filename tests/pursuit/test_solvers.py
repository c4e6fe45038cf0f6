import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from sklearn.linear_model import LogisticRegression, orthogonal_mp

from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.parameters import Fit, Temperature
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.pursuit.solvers.hierarchical_omp import BeamSolver
from hcep_core.pursuit.solvers.linear_probe import fit_probe
from hcep_core.pursuit.solvers.omp import FlatSolver
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend
from tests import oracles
from tests.samples import planted_embeddings, random_tree

seeds = some.integers(0, 10**6)
backends = some.sampled_from(["cpu", "cpu:0"]).map(Backend)


def problem(seed, fewest_children=2):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, fewest_children=fewest_children)
    return Dictionary.from_leaves(tree, rng.normal(size=(len(tree.leaves), 20)) + 1), rng.normal(size=(5, 20)) + 1


def test_importing_the_solvers_loads_nothing_heavy():
    script = """
import sys, hcep_core.pursuit.comparison, hcep_core.pursuit.geometry, hcep_core.pursuit.solvers.registry
assert not {"torch", "pandas", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@given(seeds)
def test_atoms_along_a_path_sum_to_its_prototype(seed):
    dictionary, _ = problem(seed)
    for node in range(len(dictionary.tree)):
        assert np.allclose(dictionary.atoms[dictionary.tree.path(node)].sum(0), dictionary.prototypes[node])
        if children := dictionary.tree.children(node):
            assert np.allclose(dictionary.prototypes[children].mean(0), dictionary.prototypes[node])


@given(seeds, some.sampled_from([0.0, 0.1, 3.0]), some.sampled_from([1.0, 0.2]), backends)
def test_exact_scores_every_path_as_its_own_least_squares_does(seed, ridge, prior, backend):
    dictionary, x = problem(seed)
    solver = PathSolver(dictionary, ridge, prior, backend=backend)
    codes = solver.solve(x)
    for row, scores in enumerate(solver.leaf_scores(x)):
        objectives, weights = zip(*oracles.best_path(dictionary, x[row], ridge, prior), strict=True)
        assert np.allclose(x[row] @ x[row] - scores, objectives, atol=1e-3)
        winner = dictionary.tree.leaves.tolist().index(codes.answers[row])
        assert objectives[winner] <= min(objectives) + 1e-3
        assert np.allclose(codes.coefficients[row, : len(weights[winner])], weights[winner], atol=1e-3)


@given(seeds, some.integers(1, 6), some.sampled_from([0.0, 4.5, 99.0]), some.sampled_from([None, 1, 2]), backends)
def test_beam_search_is_algorithm_1(seed, beam, tolerance, steps, backend):
    dictionary, x = problem(seed, fewest_children=3)
    codes = BeamSolver(dictionary, backend).solve(x, beam, tolerance, steps)
    for row in range(len(x)):
        support, weights, _ = oracles.hierarchical_omp(dictionary, x[row], beam, tolerance, steps)
        assert codes.nodes[row][codes.nodes[row] >= 0].tolist() == support
        assert np.allclose(codes.coefficients[row, : len(support)], weights)


@given(seeds, some.integers(2, 6))
def test_beam_search_reaches_the_same_residual_where_siblings_tie(seed, beam):
    dictionary, x = problem(seed)
    rebuilt = BeamSolver(dictionary).solve(x, beam).dense(len(dictionary.tree)) @ dictionary.atoms
    assert np.allclose(
        np.linalg.norm(x - rebuilt, axis=1), [oracles.hierarchical_omp(dictionary, row, beam)[2] for row in x]
    )


def test_the_trace_shows_what_was_kept_and_pruned():
    dictionary, x = problem(3, fewest_children=4)
    solver = BeamSolver(dictionary)
    trace = solver.trace(x[0], 2)
    assert all([h.kept for h in step] == [n < 2 for n in range(len(step))] for step in trace)
    assert any(not h.kept for step in trace for h in step)
    assert trace[-1][0].node == solver.solve(x[:1], 2).answers[0]
    assert trace[-1][0].residual == pytest.approx(oracles.hierarchical_omp(dictionary, x[0], 2)[2])


@given(seeds, some.integers(1, 6), backends)
def test_flat_omp_agrees_with_algorithm_5_and_scikit_learn(seed, n_atoms, backend):
    dictionary, x = problem(seed)
    rebuilt = (
        FlatSolver(dictionary, backend, np.float64).solve(x, n_atoms).dense(len(dictionary.tree)) @ dictionary.atoms
    )
    unit = dictionary.atoms / np.linalg.norm(dictionary.atoms, axis=1, keepdims=True)
    assert np.allclose(x - rebuilt, [oracles.flat_omp(dictionary, row, n_atoms)[1] for row in x], atol=1e-4)
    assert np.allclose(rebuilt, orthogonal_mp(unit.T, x.T, n_nonzero_coefs=n_atoms).T @ unit, atol=1e-4)


@given(seeds, backends)
def test_nearest_leaf_and_nearest_child_go_by_cosine(seed, backend):
    dictionary, x = problem(seed)
    tree = dictionary.tree
    leaves = tree.leaves
    pursuit = Pursuit(tree, Fit(tree.classes, dictionary.prototypes[leaves], 0.0, Temperature(), 0.0), backend)
    cosines = x @ dictionary.prototypes[leaves].T / np.linalg.norm(dictionary.prototypes[leaves], axis=1)
    assert pursuit.solve(x, "nearest").answers.tolist() == leaves[cosines.argmax(1)].tolist()
    assert pursuit.solve(x, "hierarchical-nn").answers.tolist() == [oracles.nearest_child(dictionary, row) for row in x]


def test_the_probe_is_logistic_regression():
    x, labels = planted_embeddings(noise=1.0)
    y = np.unique(labels, return_inverse=True)[1]
    scaled = (x - x.mean(0)) / np.sqrt(x.var(0).sum())
    reference = LogisticRegression(C=10, max_iter=1000).fit(scaled, y).predict(scaled)
    assert (fit_probe(x, y, np.zeros(len(y), bool), 8)(x).argmax(1) == reference).mean() > 0.98
