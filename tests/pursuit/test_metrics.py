import json

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from hcep_core import Hierarchy
from hcep_core.pursuit import metrics
from hcep_core.pursuit.dictionary import Codes

TREE = Hierarchy.from_paths(["a/b", "a/c", "d/e", "d/f", "g"])


def test_the_breakdown_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(TREE.leaves[1:], 200)  # the first class has no image
    answers = rng.choice(TREE.leaves[:-1], 200)  # the last is never the answer
    found = json.loads(json.dumps(metrics.break_down(TREE, answers, truth), allow_nan=False))

    precision, recall, _, support = precision_recall_fscore_support(
        truth, answers, labels=TREE.leaves, zero_division=np.nan
    )
    classes = found["classes"]
    assert [row["label"] for row in classes] == TREE.classes
    assert [row["name"] for row in classes] == ["g", "b", "c", "e", "f"]
    for key, expected in {"n_images": support, "accuracy": recall, "precision": precision}.items():
        np.testing.assert_allclose(np.array([row[key] for row in classes], float), expected)

    matrix = confusion_matrix(truth, answers, labels=TREE.leaves)
    np.fill_diagonal(matrix, 0)
    expected = sorted((-matrix[i, j], TREE.classes[i], TREE.classes[j]) for i, j in np.argwhere(matrix))
    assert [(-row["n_images"], row["label"], row["answer"]) for row in found["confusions"]] == expected


def test_an_answer_above_the_leaves_is_wrong_but_no_confusion():
    answers = np.array([TREE.index["g"], TREE.index["a"], -1, -1])
    found = metrics.break_down(TREE, answers, TREE.leaves_of(["g"] * 4))
    assert found["classes"][0] == {"label": "g", "name": "g", "n_images": 4, "accuracy": 0.25, "precision": 1}
    assert found["confusions"] == []


def test_precision_recall_and_height_by_hand():
    tree = Hierarchy.from_paths(["a/b/c", "a/b/d", "a/e", "f"])
    answers = tree.leaves_of(["a/b/d", "a/e", "f"])
    truth = tree.leaves_of(["a/b/c"] * 3)
    scores = metrics.score_codes(tree, Codes.along(tree, answers), truth)
    assert np.allclose([scores["precision"], scores["recall"]], [[2 / 3, 1 / 2, 0], [2 / 3, 1 / 3, 0]])
    assert metrics.mistake_heights(tree, answers, truth).tolist() == [1, 2, 3]
    assert metrics.calibration_error(np.array([0.9, 0.9, 0.2]), np.array([1, 0, 0])) == pytest.approx(1 / 3)
    assert metrics.bootstrap_interval(np.arange(400) % 2) == pytest.approx((0.451, 0.549), abs=0.006)
