"""The estimator as one of scikit-learn's own."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.utils import estimator_checks

from hcep_core import HcepError, HierarchicalPursuit, Hierarchy
from tests.samples import planted_embeddings

# Leaves at different depths, so that the tree's order is not the sorted one.
LABELS = ["a/b/c", "a/b/d", "a/e", "f", "g/h", "g/i"]
X, Y = planted_embeddings(LABELS, per_class=12, noise=0.8)
TREE = Hierarchy.from_paths(Y)


def numbered_tree(numbers):
    records = [{"id": str(number), "name": str(number), "parent": "ab"[i % 2]} for i, number in enumerate(numbers)]
    return Hierarchy.from_records([{"id": "a", "name": "a"}, {"id": "b", "name": "b"}, *records])


@estimator_checks.parametrize_with_checks([HierarchicalPursuit()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_named_output(check):
    check("HierarchicalPursuit", HierarchicalPursuit())


def test_columns_are_named_by_node():
    codes = HierarchicalPursuit().set_output(transform="pandas").fit(X, Y).transform(X[:12].mean(0)[None])
    assert codes.columns[codes.iloc[0] != 0].tolist() == ["a", "a/b", "a/b/c"]


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("lacking", [None, "a/b/c", "f"])
def test_cross_val_predict_is_fitting_each_fold_on_the_true_labels(lacking):
    folds = list(StratifiedKFold(3).split(X, Y))
    train, test = folds[0]
    folds[0] = (train[Y[train] != lacking], test)
    found = cross_val_predict(HierarchicalPursuit(TREE), X, Y, cv=folds, method="predict_proba")
    expected = np.zeros((len(X), len(LABELS)))
    for train, test in folds:
        model = HierarchicalPursuit(TREE).fit(X[train], Y[train])
        expected[np.ix_(test, np.searchsorted(LABELS, model.classes_))] = model.predict_proba(X[test])
    np.testing.assert_array_equal(found, expected)


def test_cross_val_predict_takes_numbers_as_labels():
    y = np.searchsorted(LABELS, Y) * 5 + 5
    found = cross_val_predict(HierarchicalPursuit(Hierarchy.from_paths(y)), X, y, cv=2, method="predict_proba")
    assert (np.unique(y)[found.argmax(1)] == y).mean() > 0.7


def test_integers_that_are_classes_are_not_places():
    model = HierarchicalPursuit(numbered_tree(range(6))).fit(X[12:48], np.repeat([1, 2, 4], 12))
    assert sorted(model.hierarchy_.classes) == ["1", "2", "4"]


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (Hierarchy.from_paths([*LABELS, "a/unused"]), "ambiguous, since they stop at 5"),
        (numbered_tree(range(7, 13)), "ambiguous: those classes sort"),
        (Hierarchy.from_paths(LABELS[1:]), "no class '0'.*Add it"),
    ],
)
def test_places_are_never_guessed(tree, cause):
    with pytest.raises(HcepError, match=cause):
        cross_val_predict(HierarchicalPursuit(tree), X, Y, method="predict_proba")


def test_a_row_of_zeros_among_integers_says_nothing():
    x = np.vstack([np.zeros(X.shape[1]), X * 20]).astype(np.int8)
    model = HierarchicalPursuit().fit(x, ["f", *Y])
    np.testing.assert_array_equal(model.predict_proba(x)[1:], HierarchicalPursuit().fit(x[1:], Y).predict_proba(x)[1:])
    assert model.predict_proba(x)[0] == pytest.approx(1 / 6)
    assert model.predict(x)[0] == model.classes_[0]
    assert not model.transform(x)[0].any()
    assert model.explain(x)[0].unfamiliar
    assert not model.explain(x)[0].steps


def test_a_row_of_zeros_among_floats_is_refused_by_its_number():
    x = X.copy()
    x[7] = 0
    with pytest.raises(HcepError, match="Embedding 7 is all zero"):
        HierarchicalPursuit().fit(x, Y, sample_weight=np.arange(len(x)))
