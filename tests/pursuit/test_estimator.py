import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from hcep_core import HcepError, HierarchicalPursuit, Hierarchy
from hcep_core.pursuit.solvers.registry import untrained_methods
from tests.samples import LABELS, planted_embeddings

X, Y = planted_embeddings()


@pytest.fixture(scope="module")
def model():
    return HierarchicalPursuit().fit(X, Y)


@pytest.mark.parametrize("method", untrained_methods())
def test_a_result_does_not_depend_on_its_batch(method):
    model = HierarchicalPursuit(method=method).fit(X, Y)
    assert model.score(X, Y) > 0.7
    assert np.allclose(model.transform(X)[::40], [model.transform(row[None])[0] for row in X[::40]], atol=1e-3)


def test_explanations_are_named_paths_with_falling_probabilities():
    model = HierarchicalPursuit(Hierarchy.from_paths(LABELS)).fit(X, Y)
    explanation = model.explain(X[:1])[0]
    assert [step.name for step in explanation.steps] == ["A", "A1", "A1x"]
    probabilities = [step.probability for step in explanation.steps]
    assert probabilities == sorted(probabilities, reverse=True)
    assert explanation.confidence == pytest.approx(model.predict_proba(X[:1]).max())
    assert (explanation.alternatives[0].label, explanation.alternatives[0].shared_steps) == ("A1y", 2)
    assert 0.5 < sum(step.energy for step in explanation.steps) <= 1
    assert (explanation.unfamiliar, model.explain(-X[:1])[0].unfamiliar) == (False, True)


def test_an_explanation_is_a_table_in_a_notebook():
    labels = np.char.replace(np.char.replace(Y, "A1x", "<b>R&D"), "A1/", "<i>/")
    explanation = HierarchicalPursuit().fit(X, labels).explain(X[:1])[0]
    table = ElementTree.fromstring(explanation._repr_html_())
    assert table.find("caption").text.startswith("<b>R&D (")
    assert [row[0].text for row in table.find("tbody")] == ["A", "<i>", "<b>R&D"]
    assert table.find("tbody")[2][1].text == f"{explanation.confidence:.0%}"


def test_it_stops_where_it_is_unsure(model):
    assert model.explain(X[:80].mean(0, keepdims=True))[0].sure_steps == 2


def test_probabilities_are_calibrated_on_new_data():
    x, y = planted_embeddings(per_class=300, noise=0.9)
    model = HierarchicalPursuit().fit(x[::3], y[::3])
    assert model.predict_proba(x[1::3]).max(1).mean() == pytest.approx(model.score(x[1::3], y[1::3]), abs=0.04)


def test_it_works_with_scikit_learn_and_integer_labels():
    numbers = np.unique(Y, return_inverse=True)[1] * 5
    assert cross_val_score(HierarchicalPursuit(), X, numbers, cv=2).mean() > 0.9
    model = HierarchicalPursuit().fit(X, numbers)
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.classes_[model.predict_proba(X).argmax(1)]).all()


def test_one_image_a_class_is_enough():
    assert HierarchicalPursuit().fit(X[::40], Y[::40]).score(X, Y) > 0.7


@pytest.mark.parametrize(("x", "cause"), [(X[:2] * 0, "all zero"), (X[:2] * np.nan, "NaN"), (X[:2, :5], "features")])
def test_bad_embeddings_are_named(model, x, cause):
    with pytest.raises(ValueError, match=cause):
        model.predict(x)


def test_bad_labels_are_named():
    with pytest.raises(HcepError, match="only one class"):
        HierarchicalPursuit().fit(X[:40], Y[:40])
    with pytest.raises(HcepError, match="no class 'B/B1/B1x'"):
        HierarchicalPursuit(Hierarchy.from_paths(LABELS[:4])).fit(X, Y)
