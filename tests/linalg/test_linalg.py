import numpy as np
import pytest

from hcep_core.linalg import neighbours
from hcep_core.linalg.sampling import shuffled_ranks
from hcep_core.linalg.vectors import to_unit, top_k, unit_rows
from hcep_core.linalg.whitening import Scatter, basis_of
from tests.samples import planted_embeddings

X = unit_rows(planted_embeddings()[0])


@pytest.mark.parametrize("dtype", [int, str, object])
def test_a_rank_counts_the_group_mates_dealt_before(dtype):
    groups = np.random.default_rng(0).integers(-1, 12, 60).astype(dtype)
    dealt = np.random.default_rng(3).permutation(60)
    ranks = shuffled_ranks(groups, 3)
    for turn, item in enumerate(dealt):
        assert ranks[item] == (groups[dealt[:turn]] == groups[item]).sum()


def test_neighbours_are_those_of_the_full_matrix():
    distances = 1 - X @ X.T
    np.fill_diagonal(distances, np.inf)
    found = neighbours.nearest(X, 4)
    assert np.allclose(found.distances, np.sort(distances)[:, :4], atol=1e-5)
    assert np.allclose(np.take_along_axis(distances, found.rows, 1), found.distances, atol=1e-5)


def test_cells_find_nearly_the_same_neighbours_each_once(monkeypatch):
    exact = neighbours.nearest(X, 4)
    monkeypatch.setattr(neighbours, "_MOST_EXACT", 10)
    monkeypatch.setattr(neighbours, "_CELL_SIZE", 20)
    found = neighbours.nearest(X, 4)
    assert (found.rows[:, 0] == exact.rows[:, 0]).mean() > 0.9
    assert all(len({*rows, row}) == 5 for row, rows in enumerate(found.rows))


@pytest.mark.parametrize("n_rows", [5, 40])
def test_every_form_of_whitening_inverts_the_shrunken_scatter(n_rows):
    offsets = np.random.default_rng(0).normal(size=(n_rows, 12))
    scatter = offsets.T @ offsets
    expected = np.linalg.inv(0.7 * scatter / scatter.diagonal().mean() + 0.3 * np.eye(12))
    basis = basis_of(offsets)
    in_span = Scatter(basis.T @ scatter @ basis, basis)
    for matrix in (Scatter.of(offsets).whitening(0.3), np.eye(12) @ in_span.whitening(0.3)):
        assert np.allclose(matrix @ matrix.T, expected, atol=1e-5)
    for matrix in (in_span.whitening_in_span(0.3), in_span.cholesky_whitening(0.3)):
        assert np.allclose(matrix @ matrix.T, basis.T @ expected @ basis)


def test_rounding_error_is_neither_whitened_nor_given_a_direction():
    errors = np.random.default_rng(0).normal(0, 1e-8, (5, 12))
    matrix = Scatter.of(errors).whitening(0.25)
    assert np.allclose(matrix @ matrix.T, 4 * np.eye(12), atol=1e-5)
    assert not to_unit(errors, noise=1e-6).any()


@pytest.mark.parametrize("count", [3, 1000])
def test_the_top_k_start_a_full_sort(count):
    scores = np.random.default_rng(0).normal(size=(4, 9))
    assert np.array_equal(top_k(scores, count), np.argsort(-scores)[:, :count])
