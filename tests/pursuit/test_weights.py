import numpy as np
import pytest

from hcep_core import HcepError, HierarchicalPursuit, Hierarchy
from hcep_core.linalg.vectors import unit_rows
from hcep_core.linalg.whitening import Scatter
from hcep_core.pursuit.cross_validation import calibrate
from hcep_core.pursuit.fitting import fit_images
from tests.samples import planted_embeddings

X, Y = planted_embeddings(noise=0.6)
TREE = Hierarchy.from_paths(Y)
TARGETS = np.searchsorted(TREE.leaves, TREE.leaves_of(Y))
WEIGHTS = np.random.default_rng(0).exponential(size=len(X))


def probabilities(x, y, weights=None):
    return HierarchicalPursuit().fit(x, y, sample_weight=weights).predict_proba(X)


def test_means_and_scatter_are_weighted():
    fit = fit_images(TREE, X, TARGETS, weights=WEIGHTS / WEIGHTS.mean())
    x = unit_rows(X).astype(float)
    means = np.array([np.average(x, axis=0, weights=WEIGHTS * (target == TARGETS)) for target in range(8)])
    scatter = np.cov((x - means[TARGETS]).T, aweights=WEIGHTS)
    expected = Scatter(scatter).whitening(fit.shrinkage, np.float64)
    expected /= np.linalg.norm((means - means.mean(0)) @ expected, axis=1).mean()
    assert np.allclose(fit.means, means)
    assert np.allclose(fit.whitening.matrix @ fit.whitening.matrix.T, expected @ expected.T)


def test_calibration_weighs_as_repeating_does():
    rng = np.random.default_rng(0)
    targets = rng.integers(0, 4, 1000)
    scores = rng.normal(size=(1000, 4)) + np.eye(4)[targets]
    counts = np.where(scores.argmax(1) == targets, 4, 1)
    weighted = calibrate(scores, targets, True, counts / counts.mean())
    repeated = calibrate(scores.repeat(counts, axis=0), targets.repeat(counts), True)
    assert weighted.loss == pytest.approx(repeated.loss, rel=0.01)
    assert vars(weighted.temperature) == pytest.approx(vars(repeated.temperature), abs=0.02)


def test_wrong_labels_of_little_weight_do_not_cost_confidence():
    y = Y.copy()
    y[::4] = np.roll(Y, 160)[::4]
    clean = probabilities(X, Y).max(1).mean()
    assert probabilities(X, y).max(1).mean() < clean - 0.2
    assert probabilities(X, y, np.where(y == Y, 1, 1e-4)).max(1).mean() == pytest.approx(clean, abs=0.05)


def test_a_weight_of_zero_is_no_row_even_for_a_whole_class():
    kept = (WEIGHTS > 0.3) & (TARGETS != 2)
    np.testing.assert_array_equal(probabilities(X, Y, kept), probabilities(X[kept], Y[kept]))


def test_a_whole_weight_is_as_many_copies():
    counts = WEIGHTS.round().astype(int)
    np.testing.assert_array_equal(probabilities(X, Y, counts), probabilities(X.repeat(counts, 0), Y.repeat(counts)))


def test_only_ratios_matter():
    assert np.allclose(probabilities(X, Y, WEIGHTS * 1e-9), probabilities(X, Y, WEIGHTS), atol=1e-4)
    np.testing.assert_array_equal(probabilities(X, Y, 0.1), probabilities(X, Y))


def test_without_weights_the_estimator_fits_as_a_workspace_does():
    assert HierarchicalPursuit().fit(X, Y)._pursuit.fit.temperature == fit_images(TREE, X, TARGETS).temperature


@pytest.mark.parametrize(
    ("weights", "cause"), [(-WEIGHTS, "negative"), (WEIGHTS * np.nan, "NaN"), (WEIGHTS[1:], "shape"), (0, "zero")]
)
def test_bad_weights_are_named(weights, cause):
    with pytest.raises(HcepError, match=cause):
        probabilities(X, Y, weights)
